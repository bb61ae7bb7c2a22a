"""`Layer` and `SubgraphView`: read-only windows on a graph."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

from armnn.errors import InvalidArgumentError
from armnn.ir.graph.structure import EncodedAttribute, Graph, LayerSource, Node
from armnn.ir.graph.tensor import Array, TensorInfo

if TYPE_CHECKING:
    import onnx


class Layer:
    """One node of a model: an operator with its inputs, outputs and attributes.

    A layer keeps the model's weights alive. So a workload should keep only what it needs.
    """

    def __init__(self, graph: Graph, node: Node) -> None:
        self._graph = graph
        self._node = node
        self.name: str = node.name
        """The layer's name, which is unique in the model."""
        self.op: str = node.op
        """The operator, such as `Conv`."""
        self.domain: str = node.domain
        """The operator set that `op` belongs to. It is empty for ONNX's own operators."""
        self.opset: int = node.opset
        """The version of `domain` that the model uses."""
        self.inputs: tuple[TensorInfo | None, ...] = node.inputs
        """The type of each input, or `None` for an omitted one."""
        self.outputs: tuple[TensorInfo | None, ...] = node.outputs
        """The type of each output, or `None` for an omitted one."""
        self.captured: tuple[TensorInfo, ...] = node.captured
        """The outer values that the layer's bodies read. A workload gets them after `inputs`."""

    @property
    def since_version(self) -> int | None:
        """The opset that brought this definition of the operator; `None` for a custom one."""
        schema = self._node.schema
        return schema.since_version if schema else None

    @property
    def source(self) -> LayerSource | None:
        """What a parser made this layer from, or `None` if the model is an ONNX file."""
        return self._node.source

    @cached_property
    def attributes(self) -> Mapping[str, Any]:
        """The attributes, with the schema's defaults filled in. A body is a `SubgraphView`."""
        attributes = {**self._node.attributes, **self.bodies}
        for name, value in attributes.items():
            if isinstance(value, EncodedAttribute):
                from armnn.ir.protobuf.schemas import decode_attribute

                attributes[name] = decode_attribute(value)
        return MappingProxyType(attributes)

    @cached_property
    def bodies(self) -> Mapping[str, "SubgraphView"]:
        """The graphs among the attributes. Each takes its own inputs, then `captured`."""
        return {name: _BodyView(body, body.nodes) for name, body in self._node.bodies.items()}

    def constant(self, index: int) -> Array | None:
        """Return the read-only value of an input if it is a constant, else `None`."""
        tensor = self.inputs[index] if index < len(self.inputs) else None
        return self._graph.constants.get(tensor.name) if tensor else None

    def is_model_output(self, index: int = 0) -> bool:
        """Tell whether the caller gets this output. In a body, whether the body returns it."""
        tensor = self.outputs[index] if index < len(self.outputs) else None
        return tensor is not None and tensor.name in self._graph.output_names

    @property
    def producers(self) -> tuple["Layer | None", ...]:
        """For each input, the layer that makes it, or `None` if no layer does."""
        nodes = (self._graph.producers.get(t.name) if t else None for t in self.inputs)
        return tuple(layer_of(self._graph, node) if node else None for node in nodes)

    @property
    def consumers(self) -> tuple["Layer", ...]:
        """The layers that read any of the outputs, each once."""
        readers = self._graph.consumers
        nodes = (node for t in self.outputs if t for node in readers.get(t.name, ()))
        return tuple(layer_of(self._graph, node) for node in dict.fromkeys(nodes))

    def to_subgraph(self) -> "SubgraphView":
        """Return a view of this layer alone."""
        return SubgraphView(self._graph, [self._node])

    def __repr__(self) -> str:
        return f"<{self._node}>"


# The core's own way from a view to the records behind it. Backends see only the views.


def node_of(layer: Layer) -> Node:
    return layer._node


def nodes_in(subgraph: "SubgraphView") -> Sequence[Node]:
    return subgraph._nodes


def graph_of(view: "Layer | SubgraphView") -> Graph:
    return view._graph


def layer_of(graph: Graph, node: Node) -> Layer:
    """Return the one `Layer` of a node, so that backends can compare layers by identity."""
    layer: Layer | None = graph.live_layers.get(node)
    if layer is None:
        layer = graph.live_layers[node] = Layer(graph, node)
    return layer


class SubgraphView:
    """Some layers of a model, in an order in which they can run."""

    def __init__(self, graph: Graph, nodes: Sequence[Node]) -> None:
        self._graph = graph
        self._nodes = nodes

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """The layers, in running order. The view itself supports `for`, `in` and `len`."""
        return tuple(layer_of(self._graph, node) for node in self._nodes)

    @cached_property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """The values that come from outside at each run. Constants are not among them."""
        return self._graph.inputs_of(self._nodes)

    @cached_property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """The values that the rest of the model, or the caller, needs."""
        return self._graph.outputs_of(self._nodes)

    @cached_property
    def constants(self) -> Mapping[str, Array]:
        """The read-only constants that the layers read, by name."""
        read = [tensor for node in self._nodes for tensor in node.reads]
        return MappingProxyType(self._graph.constants_among([*read, *self.outputs]))

    def select(self, layers: Iterable[Layer]) -> "SubgraphView":
        """Return a view of some of these layers, given in any order."""
        chosen = set()
        for layer in layers:
            if layer not in self:
                raise InvalidArgumentError(
                    f"{layer!r} is not in this subgraph; a neighbour may be on another backend, "
                    "so test `layer in subgraph` first"
                )
            chosen.add(layer._node)
        return SubgraphView(self._graph, sorted(chosen, key=self._graph.positions.__getitem__))

    def to_onnx(
        self, *, weights: Literal["inline", "external", "inputs"] = "inline"
    ) -> "onnx.ModelProto":
        """Return a new ONNX model with the same inputs and outputs.

        "inline" copies the weights into the model, which then holds 2 GiB at most. The other two
        copy no large weight: it becomes an initializer marked as external data, or one more
        input after the others, and its value is in `constants` under the same name.
        """
        from armnn.ir.protobuf.export import export_model

        return export_model(self._graph, self._nodes, self.inputs, self.outputs, weights)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX file of any size, with the large weights beside it in `<path>.data`."""
        from armnn.ir.protobuf.export import save_model

        save_model(self.to_onnx(weights="external"), self.constants, path)

    @cached_property
    def _members(self) -> frozenset[Node]:
        return frozenset(self._nodes)

    def __contains__(self, layer: object) -> bool:
        return isinstance(layer, Layer) and layer._node in self._members

    def __iter__(self) -> Iterator[Layer]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self._nodes)

    def __repr__(self) -> str:
        return f"<subgraph of {len(self)} layers>"


class _BodyView(SubgraphView):
    """A whole body, whose inputs and outputs are matched by position."""

    @cached_property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._graph.inputs

    @cached_property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._graph.outputs
