"""Works out before any run what does not depend on the inputs' values: shapes and constants.

ONNX's inference follows only the simplest arithmetic on shapes. Here CpuRef computes the rest, in
one pass over the layers, and inference is asked again about each layer that learns something.
"""

import math
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from armnn.backend import Workload
from armnn.compile.optimizer.sizes import Sizes
from armnn.ir.graph import Array, Graph, Node, TensorInfo
from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.graph.tensor import Shape, common_shape, merged_shape
from armnn.ir.graph.views import layer_of

if TYPE_CHECKING:
    from armnn.compile.formats import Model

InferCustom: TypeAlias = Callable[[Graph, Node], Iterable[TensorInfo]]
"""Returns what is known of the results of a custom layer."""

_SMALL_BYTES = 16_384  # results up to this size are computed even if they are not folded
_NEVER_COMPUTED = frozenset(
    {
        *("Bernoulli", "Dropout", "Multinomial"),
        *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
        # A backend must see these, to find the integers behind them.
        *("DequantizeLinear", "DequantizePacked", "DynamicQuantizeLinear", "QuantizeLinear"),
        *("ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul"),
    }
)
_SIZED_BY_VALUES = ("Compress", "NonZero", "Unique")  # their results grow only with their input


def shaped_graph_of(model: "Model", dims: Mapping[str, int]) -> Graph:
    """Return the model's graph. Where sizes are fixed, so is every shape that follows from them."""
    from armnn.compile.formats.model import graph_of

    graph = graph_of(model, dims)
    results = (t for node in with_inner_nodes(graph.nodes) for t in node.outputs if t)
    is_worth_it = (dims or _are_fixed(graph.inputs)) and not _are_fixed(results)
    return fold_constants(graph, 0) if is_worth_it else graph


def _are_fixed(tensors: Iterable[TensorInfo]) -> bool:
    return all(tensor.kind != "tensor" or tensor.fixed_shape is not None for tensor in tensors)


def fold_constants(graph: Graph, most_bytes: int, infer_custom: InferCustom | None = None) -> Graph:
    """Replace each layer whose results are known, and take at most this much, by constants."""
    return _Folder(graph, most_bytes, infer_custom).run(graph)


class _Folder:
    """No two values of a model share a name, so one set of tables serves all of its graphs."""

    def __init__(self, graph: Graph, most_bytes: int, infer_custom: InferCustom | None) -> None:
        from armnn.compile.formats.refinement import Refiner  # these take long to import
        from armnn.reference import CpuRefBackend

        self._most_bytes = most_bytes
        self._infer_custom = infer_custom
        self._refiner = Refiner(graph)
        self._cpu_ref = CpuRefBackend().get_layer_support()
        self._refined: dict[str, TensorInfo] = {}
        self._constants: dict[str, Array] = {}
        self._computed: dict[str, Array] = {}  # whether or not their layers are folded
        self._values = ChainMap(self._computed, self._constants)
        self._sizes = Sizes(self._values)
        self._readers: Counter[str] = Counter()

    def run(self, graph: Graph) -> Graph:
        self._constants.update(graph.constants)
        self._readers.update(tensor.name for node in graph.nodes for tensor in node.reads)
        self._readers.update(tensor.name for tensor in graph.outputs)
        kept = [new for node in graph.nodes if (new := self._visit(graph, node))]
        nodes = [node for node in reversed(kept) if not self._drops_idle(graph, node)][::-1]
        read = (*(tensor for node in nodes for tensor in node.reads), *graph.outputs)
        return replace(
            graph,
            nodes=nodes,
            inputs=self._current(graph.inputs),
            outputs=self._current(graph.outputs),
            constants={t.name: self._constants[t.name] for t in read if t.name in self._constants},
        )

    def _visit(self, graph: Graph, node: Node) -> Node | None:
        """Return the node with what is now known of its values, or `None` if it is folded."""
        node = self._updated(node)
        custom_types = []
        if node.schema is None and self._infer_custom:
            custom_types = list(self._infer_custom(replace(graph, constants=self._values), node))
        for tensor, found in zip(filter(None, node.outputs), custom_types, strict=False):
            self._learn(tensor, found.shape, found.dtype)
        if node.schema is not None or (self._infer_custom and not custom_types):
            self._infer(node)  # which knows some of ONNX Runtime's custom operators too
        if node.bodies:
            return self._updated(self._with_folded_bodies(node))
        results = self._compute(graph, self._updated(node))
        for name, value in results.items():
            self._computed[name] = value
            self._refined[name] = TensorInfo(name, value.dtype, value.shape)
        size = sum(value.nbytes for value in results.values())
        if not results or not self._most_bytes or size > self._most_bytes:
            return self._updated(node)
        self._constants.update(results)
        self._release(node)
        return None

    def _infer(self, node: Node) -> None:
        is_open = node.bodies or any(
            t and (t.dtype is None or t.fixed_shape is None) for t in node.outputs
        )
        has_news = any(t.name in self._refined or t.name in self._sizes for t in node.reads)
        if is_open and has_news:
            found = self._refiner.infer(node, self._values)
            inner = (t for n in with_inner_nodes([node]) for t in (*n.reads, *n.outputs) if t)
            for tensor in inner if node.bodies else filter(None, node.outputs):
                if tensor.name in found:
                    self._learn(tensor, found[tensor.name].shape, found[tensor.name].dtype)
            if node.outputs and (result := node.outputs[0]):
                self._learn(result, self._sizes.shape_of_result(node))

    def _learn(self, tensor: TensorInfo, shape: Shape, dtype: np.dtype[Any] | None = None) -> None:
        (old,) = self._current([tensor])
        dtype = dtype if old.dtype is None else old.dtype
        new = TensorInfo(old.name, dtype, merged_shape(old.shape, shape))
        if old.kind == "tensor" and (new.shape != old.shape or new.dtype is not old.dtype):
            self._refined[old.name] = new

    def _with_folded_bodies(self, node: Node) -> Node:
        """The encoded node keeps its bodies whole, and so the node still reads all that it did."""
        captured = tuple([t for t in node.captured if t.name not in self._constants])
        bodies = {}
        for name, body in node.bodies.items():
            # Inference does not look at the outer graph's constants, so they are news.
            self._refined |= {n: TensorInfo(n, c.dtype, c.shape) for n, c in body.constants.items()}
            own_inputs = body.inputs[: len(body.inputs) - len(node.captured)]
            bodies[name] = self.run(replace(body, inputs=own_inputs + captured))
        if node.op == "If" and not node.domain and (condition := node.inputs[0]):
            value = self._values.get(condition.name)
            ruled_out = None if value is None else "else_branch" if value.all() else "then_branch"
            branches = [body.outputs for name, body in bodies.items() if name != ruled_out]
            for result, *choices in zip(node.outputs, *branches, strict=False):
                if result:
                    shape = common_shape(choice.shape for choice in choices)
                    self._learn(result, shape, choices[0].dtype)
        elif self._infer_custom and node.op in ("Loop", "Scan") and not node.domain:
            # A Loop's body returns its condition first.
            for result, inner in zip(node.outputs, bodies["body"].outputs[node.op == "Loop" :]):  # noqa: B905
                if result:
                    self._learn(result, None, inner.dtype)
        return replace(node, captured=captured, bodies=bodies)

    def _compute(self, graph: Graph, node: Node) -> dict[str, Array]:
        """Return the node's results, or nothing if they are unknown or too large."""
        if node.schema is None or node.op in _NEVER_COMPUTED:
            return {}
        inputs = [self._values.get(tensor.name) if tensor else None for tensor in node.inputs]
        is_known = all(tensor.name in self._values for tensor in node.reads)
        if not (is_known or self._sizes.follows(node)) or not self._is_small(node, inputs):
            return {}
        try:
            layer = layer_of(graph, node)
            if not self._cpu_ref.is_layer_supported(layer):
                return {}
            workload: Workload = self._cpu_ref.create_workload(layer)
            with np.errstate(all="ignore"):
                result = workload(*inputs) if is_known else self._sizes.compute(node, workload)
        except Exception:  # a run will report it, if one ever reaches this layer
            return {}
        if result is None:
            return {}
        results = zip(node.outputs, result if isinstance(result, tuple) else (result,), strict=True)
        return {tensor.name: _as_constant(value) for tensor, value in results if tensor}

    def _is_small(self, node: Node, inputs: Sequence[Array | None]) -> bool:
        if node.op in _SIZED_BY_VALUES:
            return all(value is None or value.nbytes <= _SMALL_BYTES for value in inputs)
        size = 0
        for tensor in filter(None, node.outputs):
            if tensor.dtype is None or tensor.fixed_shape is None:
                return False
            size += math.prod(tensor.fixed_shape) * tensor.dtype.itemsize
        return size <= max(self._most_bytes, _SMALL_BYTES)

    def _drops_idle(self, graph: Graph, node: Node) -> bool:
        """Drop the node if it had readers, and all of them are gone."""
        names = [tensor.name for tensor in node.outputs if tensor]
        if any(self._readers[name] for name in names) or graph.consumers.keys().isdisjoint(names):
            return False
        self._release(node)
        return True

    def _release(self, node: Node) -> None:
        """Forget what only this node read, so that a long chain holds one result at a time."""
        for tensor in node.reads:
            self._readers[tensor.name] -= 1
            if not self._readers[tensor.name]:
                self._computed.pop(tensor.name, None)
                self._constants.pop(tensor.name, None)

    def _current(self, tensors: Iterable[TensorInfo]) -> tuple[TensorInfo, ...]:
        return tuple([self._refined.get(tensor.name, tensor) for tensor in tensors])

    def _updated(self, node: Node) -> Node:
        refined = self._refined
        if all(t is None or refined.get(t.name, t) is t for t in (*node.reads, *node.outputs)):
            return node
        return replace(
            node,
            inputs=tuple([t and refined.get(t.name, t) for t in node.inputs]),
            outputs=tuple([t and refined.get(t.name, t) for t in node.outputs]),
            captured=self._current(node.captured),
            reads=self._current(node.reads),
        )


def _as_constant(value: Array) -> Array:
    constant = np.asarray(value, order="C").view()
    constant.flags.writeable = False
    return constant
