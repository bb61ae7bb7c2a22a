"""The records behind the views: plain data, which can be saved and read without onnx.

Nothing here points back at its owner. So a graph and its weights are freed as soon as the last
view goes, with no wait for the cycle collector, and rewritten graphs can share nodes.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from armnn.ir.graph.tensor import Array, TensorInfo


class Schema(NamedTuple):
    """What ONNX's definition of an operator says, as far as it is needed for each layer."""

    since_version: int
    attribute_names: frozenset[str]
    defaults: Mapping[str, Any]
    optional_outputs: frozenset[int]
    infers_types: bool
    deprecated: bool
    changed_in: int | None  # an opset that sets this meaning apart from that of opset 17


class EncodedAttribute(bytes):
    """A serialized `AttributeProto` whose value has no plain form, such as a type."""


@dataclass(frozen=True, slots=True, eq=False)
class LayerSource:
    """What a parser made a layer from, for a backend that runs the parser's format itself.

    The layers that were made from one operator of the file have the same `details`.
    """

    format: str
    """The id of the parser."""
    operator: str
    """The operator's name in the parser's format. Empty for a layer that the parser added."""
    details: str
    """Any text for the backend. The core only stores and compares it."""
    file: Array
    """Bytes that all layers of the model share, such as the whole file. They are stored once."""
    input_error: float = 0.0
    """The error with which the format lets an engine read the layer's first input.

    It is a share of that input's largest magnitude: an engine that rounds the input to 8 bits
    has 1 / 254. For a `QuantizeLinear`, the magnitude counts as 128 steps or more. The check
    against `CpuRef` allows for the error.
    """


@dataclass(slots=True, eq=False)
class Node:
    """One use of an operator."""

    name: str
    op: str
    domain: str
    opset: int
    inputs: tuple[TensorInfo | None, ...]
    outputs: tuple[TensorInfo | None, ...]
    captured: tuple[TensorInfo, ...]  # outer values, not constant, that its bodies read
    reads: tuple[TensorInfo, ...]  # each value that it or its bodies read, once
    bodies: Mapping[str, "Graph"]
    attributes: Mapping[str, Any]  # over the schema's defaults, and without the bodies
    schema: Schema | None  # None for a custom operator
    encoded: bytes  # the serialized NodeProto, from which the node is exported
    source: LayerSource | None = None  # None in an ONNX model

    def __str__(self) -> str:
        operator = f"{self.domain}.{self.op}" if self.domain else self.op
        return f"layer {self.name!r} ({operator})"


@dataclass(eq=False)
class Graph:
    """Nodes in an order in which they can run."""

    nodes: Sequence[Node]
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    constants: Mapping[str, Array]
    opsets: Mapping[str, int]
    ir_version: int
    pinned: frozenset[str] = frozenset()  # values that must be made, as if they had a reader

    def __post_init__(self) -> None:
        self.live_layers: WeakValueDictionary[Node, Any] = WeakValueDictionary()

    @cached_property
    def positions(self) -> dict[Node, int]:
        return {node: position for position, node in enumerate(self.nodes)}

    @cached_property
    def producers(self) -> dict[str, Node]:
        return {output.name: node for node in self.nodes for output in node.outputs if output}

    @cached_property
    def consumers(self) -> dict[str, list[Node]]:
        consumers: dict[str, list[Node]] = {}
        for node in self.nodes:
            for tensor in node.reads:
                consumers.setdefault(tensor.name, []).append(node)
        return consumers

    @cached_property
    def output_names(self) -> frozenset[str]:
        return frozenset(output.name for output in self.outputs)

    def constants_among(self, tensors: Iterable[TensorInfo]) -> dict[str, Array]:
        constants = self.constants
        return {t.name: constants[t.name] for t in tensors if t.name in constants}

    def of_one_layer(self, node: Node) -> "Graph":
        """Return a graph that has only this node, and the constants that the node reads."""
        constants = self.constants_among(node.reads)
        inputs = tuple(tensor for tensor in node.reads if tensor.name not in constants)
        outputs = tuple(filter(None, node.outputs))
        return replace(self, nodes=[node], inputs=inputs, outputs=outputs, constants=constants)

    def inputs_of(self, nodes: Sequence[Node]) -> tuple[TensorInfo, ...]:
        """Return the values, not constant, that these nodes read and do not make."""
        inside = set(nodes)
        found = {
            tensor.name: tensor
            for node in nodes
            for tensor in node.reads
            if self.producers.get(tensor.name) not in inside and tensor.name not in self.constants
        }
        return tuple(found.values())

    def needed_for(self, names: Iterable[str]) -> list[Node]:
        """Return the nodes on which these values depend."""
        needed, found = set(names), []
        for node in reversed(self.nodes):
            if any(output.name in needed for output in node.outputs if output):
                found.append(node)
                needed.update(tensor.name for tensor in node.reads)
        return found[::-1]

    def outputs_of(self, nodes: Sequence[Node]) -> tuple[TensorInfo, ...]:
        """Return the values that these nodes make for the rest of the graph."""
        inside = set(nodes)
        found = []
        for node in nodes:
            made = [output for output in node.outputs if output]
            leaving = [
                output
                for output in made
                if output.name in self.output_names
                or output.name in self.pinned
                or not inside.issuperset(self.consumers.get(output.name, ()))
            ]
            # Engines refuse a graph without outputs, so a layer that nobody reads keeps one.
            is_read = leaving or any(output.name in self.consumers for output in made)
            found += leaving if is_read else made[:1]
        return tuple(found)


def with_inner_graphs(graph: Graph) -> list[Graph]:
    """Return the graph, and then its bodies at any depth."""
    return [graph, *(b for node in with_inner_nodes(graph.nodes) for b in node.bodies.values())]


def with_inner_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    """Yield each node, and behind it those of its bodies, at any depth."""
    for node in nodes:
        yield node
        for body in node.bodies.values():
            yield from with_inner_nodes(body.nodes)
