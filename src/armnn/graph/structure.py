"""The records behind the views.

Nothing here points back at its owner. So a graph and its weights are freed as soon as the last
view goes, with no wait for the cycle collector, and rewritten graphs can share nodes.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from armnn.graph.tensor import Array, TensorInfo

if TYPE_CHECKING:
    import onnx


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
    proto: "onnx.NodeProto"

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
                or not inside.issuperset(self.consumers.get(output.name, ()))
            ]
            # Engines refuse a graph without outputs, so a layer that nobody reads keeps one.
            is_read = leaving or any(output.name in self.consumers for output in made)
            found += leaving if is_read else made[:1]
        return tuple(found)
