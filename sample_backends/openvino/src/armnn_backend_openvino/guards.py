"""Rewrites a model so that it survives any values, and tells whether its results can be trusted."""

from collections.abc import Iterator
from itertools import count
from random import SystemRandom

import numpy as np
import onnx
from onnx import helper

import armnn

from .analysis import Signs, float_demands, makes_something_of_nothing, mere_sizes
from .conditions import input_of, shape_of
from .editor import Editor
from .ranges import EXACT_INTEGERS, FINITE, INT32, Range, exact_range, is_float, is_integer

_POSITIVE = Range(1, INT32.high)
_NOT_NEGATIVE = Range(0, INT32.high)


def add_guards(model: onnx.ModelProto, part: armnn.SubgraphView) -> bool:
    """Edit the part's model. Return whether it has gained a last output: `Editor.verdict`."""
    names = (f"armnn.openvino/{number}" for number in count())
    editor = _Guard(part, names, None).rewrite(model.graph)
    if editor.has_checks:
        model.graph.output.append(_verdict_info(editor.verdict()))
    _store(editor, model.graph)
    return editor.has_checks


class _Guard:
    """Guards the layers of one graph or body."""

    def __init__(
        self, graph: armnn.SubgraphView, names: Iterator[str], at_outputs: Range | None
    ) -> None:
        self._graph = graph
        self._editor = Editor(names)
        self._demands = float_demands(graph, at_outputs)
        self._mere_sizes = mere_sizes(graph)
        self._signs = Signs(graph)

    def rewrite(self, proto: onnx.GraphProto) -> Editor:
        layers = {layer.name: layer for layer in self._graph}
        for node in proto.node:
            if node.op_type == "Constant":
                self._editor.nodes.append(node)
                continue
            layer = layers[node.name]
            if layer.op == "DynamicQuantizeLinear":
                self._spell_out_quantization(node)
                continue
            self._before(layer, node)
            self._editor.nodes.append(node)
            self._after(layer, node)
        return self._editor

    def _before(self, layer: armnn.Layer, node: onnx.NodeProto) -> None:
        """Replace the inputs that would crash, hang or mislead OpenVINO."""
        editor, data = self._editor, layer.inputs[0]
        if data and data.fixed_shape is None and makes_something_of_nothing(layer):
            editor.require(editor.add("Shape", data.name), np.int64, _POSITIVE, is_flat=True)
        match layer.op:
            case "Div" | "Mod" if data and is_integer(data.dtype) and layer.constant(1) is None:
                divisor = node.input[1]
                is_usable = editor.cast(divisor, np.bool_)
                editor.require(editor.cast(is_usable, np.int64), np.int64, _POSITIVE)
                one = editor.add("CastLike", editor.constant(1), divisor)
                node.input[1] = editor.add("Where", is_usable, divisor, one)
            case "Pad" if not self._signs.is_never_negative(layer.inputs[1]):
                editor.require(node.input[1], np.int64, _NOT_NEGATIVE, is_flat=True)
                node.input[1] = editor.add("Max", node.input[1], editor.constant(0))
            case "Range":  # it takes the distance from start to limit, whatever its sign
                is_rising = self._signs.is_never_negative(layer.inputs[2])
                counts_up = is_rising and layer.constant(0) == 0
                if not (counts_up and self._signs.is_never_negative(layer.inputs[1])):
                    node.input[1] = editor.add("Max" if is_rising else "Min", *node.input[:2])
            case "Clip" if is_float(data):  # its own bounds are finite
                node.input.extend([""] * (3 - len(node.input)))
                node.input[1] = node.input[1] or editor.constant(-np.inf, np.float32)
                node.input[2] = node.input[2] or editor.constant(np.inf, np.float32)
            case "RandomNormalLike" | "RandomUniformLike":  # it merges two that look alike
                node.attribute.append(helper.make_attribute("seed", SystemRandom().uniform(1, 1e9)))
            case "If":
                self._guard_branches(layer, node)
            case "Loop":
                if node.input[0]:  # to OpenVINO a negative count means no limit
                    node.input[0] = editor.add("Max", node.input[0], editor.constant(0))
                self._guard_iterations(layer, node)
            case "Scan":
                self._guard_iterations(layer, node)

    def _after(self, layer: armnn.Layer, node: onnx.NodeProto) -> None:
        editor, result = self._editor, layer.outputs[0]
        if result and result.dtype is not None and is_integer(result.dtype):
            self._check_integers(layer, node, result.dtype)
        elif result and result.name in self._demands:
            demand = self._demands[result.name]
            if self._signs.may_leave_domain(layer) or not _brings_only(demand, layer):
                editor.require(result.name, np.float32, demand)
        match layer.op:
            case "ReduceMax" | "ReduceMin" if is_float(result):
                self._restore_infinity(node)
            case "Gather":
                self._check_indices(layer, node)
            case "Loop":  # with no iteration, stacked outputs lose their other sizes
                for tensor in filter(None, layer.outputs[len(layer.inputs[2:]) :]):
                    editor.require(
                        editor.sizes(tensor.name, [0]), np.int64, _POSITIVE, is_flat=True
                    )

    def _spell_out_quantization(self, node: onnx.NodeProto) -> None:
        """OpenVINO's own does not divide by the scale, and so tips ties to the other side."""
        editor, x = self._editor, node.input[0]
        zero, top = (editor.constant(bound, np.float32) for bound in (0, 255))
        low = editor.add("Min", editor.add("ReduceMin", x, keepdims=0), zero)
        high = editor.add("Max", editor.add("ReduceMax", x, keepdims=0), zero)
        scale = editor.add("Div", editor.add("Sub", high, low), top)
        editor.require(scale, np.float32, Range(1e-37, FINITE.high))  # zeros give a scale of 0
        zero_point = editor.add("Round", editor.add("Div", editor.add("Neg", low), scale))
        steps = editor.add("Add", editor.add("Round", editor.add("Div", x, scale)), zero_point)
        y, y_zero_point = (
            editor.cast(editor.add("Clip", value, zero, top), np.uint8)
            for value in (steps, zero_point)
        )
        for value, name in zip((y, scale, y_zero_point), node.output, strict=True):
            editor.nodes.append(helper.make_node("Identity", [value], [name]))

    def _restore_infinity(self, node: onnx.NodeProto) -> None:
        """OpenVINO starts from the last finite float, which a row of infinities does not beat."""
        editor, result = self._editor, node.output[0]
        start = editor.constant(-np.inf if node.op_type == "ReduceMax" else np.inf, np.float32)
        node.output[0] = next(editor.names)
        is_start = editor.cast(editor.add("Equal", node.input[0], start), np.float32)
        all_start = editor.add_like(node, is_start, *node.input[1:], op="ReduceMin")
        inputs = [editor.cast(all_start, np.bool_), start, node.output[0]]
        editor.nodes.append(helper.make_node("Where", inputs, [result]))

    def _check_integers(
        self, layer: armnn.Layer, node: onnx.NodeProto, dtype: np.dtype[np.generic]
    ) -> None:
        """Keep the integers where OpenVINO is exact. An overflow shows in a copy made of floats."""
        editor, limits = self._editor, exact_range(dtype)
        is_size = dtype == np.int64 and node.output[0] in self._mere_sizes

        def floats(index: int) -> str:
            return editor.cast(node.input[index], np.float32)

        match layer.op:
            case "Add" | "Sub" | "Mul" if not is_size:
                editor.require(editor.add_like(node, floats(0), floats(1)), np.float32, limits)
            case "CumSum" | "ReduceProd" | "ReduceSum":
                magnitudes = editor.add("Abs", floats(0))
                editor.require(
                    editor.add_like(node, magnitudes, *node.input[1:]), np.float32, limits
                )
            case "Div":  # the least number, divided by -1, overflows
                editor.require(editor.add("Abs", floats(0)), np.float32, limits)
            case "Clip" | "Mod" | "ReduceMax" | "ReduceMin":  # a size may be past the range
                editor.require(floats(0), np.float32, EXACT_INTEGERS)
            case "Cast" | "CastLike":
                source = layer.inputs[0]
                if source and source.dtype is not None and not np.can_cast(source.dtype, dtype):
                    editor.require(floats(0), np.float32, limits)

    def _check_indices(self, layer: armnn.Layer, node: onnx.NodeProto) -> None:
        """For an index that is out of bounds, Gather gives zeros and no error."""
        editor, axis = self._editor, layer.attributes["axis"]
        shape, indices = shape_of(layer, 0), layer.constant(1)
        size = shape[axis] if shape and -len(shape) <= axis < len(shape) else None
        if indices is not None:
            needed = max(int(indices.max()) + 1, -int(indices.min()))
            if not isinstance(size, int) or size < needed:
                sizes = editor.sizes(node.input[0], [axis])
                editor.require(sizes, np.int64, Range(needed, INT32.high), is_flat=True)
            return
        flat = editor.flatten(editor.cast(node.input[1], np.int64))
        if isinstance(size, int):
            editor.require(flat, np.int64, Range(-size, size - 1), is_flat=True)
            return
        sizes = editor.sizes(node.input[0], [axis])
        editor.require(editor.add("Sub", sizes, flat), np.int64, _POSITIVE, is_flat=True)
        if not self._signs.is_never_negative(layer.inputs[1]):
            editor.require(editor.add("Add", sizes, flat), np.int64, _NOT_NEGATIVE, is_flat=True)

    def _guard_branches(self, layer: armnn.Layer, node: onnx.NodeProto) -> None:
        branches = [(self._rewrite_body(layer, a), a.g) for a in node.attribute]
        is_checked = any(editor.has_checks for editor, _ in branches)
        for editor, branch in branches:
            if is_checked:
                branch.output.append(_verdict_info(editor.verdict()))
            _store(editor, branch)
        if is_checked:
            node.output.append(next(self._editor.names))
            self._editor.require_verdict(node.output[-1])

    def _guard_iterations(self, layer: armnn.Layer, node: onnx.NodeProto) -> None:
        """Carry the body's verdict from one iteration to the next, as the first state."""
        outer = self._editor
        (attribute,) = (a for a in node.attribute if a.name == "body")
        editor, body = self._rewrite_body(layer, attribute), attribute.g
        if editor.has_checks:
            is_loop = layer.op == "Loop"
            so_far, final = next(outer.names), next(outer.names)
            editor.require_verdict(so_far)
            verdict = editor.verdict()
            if is_loop and input_of(layer, 1):  # with wrong values it might never end
                is_good = editor.cast(editor.add("Squeeze", verdict), np.bool_)
                body.output[0].name = editor.add("And", body.output[0].name, is_good)
            first_state = 2 if is_loop else 0
            node.input.extend([""] * (first_state - len(node.input)))
            node.input.insert(first_state, outer.constant([1], np.float32))
            node.output.insert(0, final)
            body.input.insert(first_state, _verdict_info(so_far))
            body.output.insert(1 if is_loop else 0, _verdict_info(verdict))
            outer.require_verdict(final)
        _store(editor, body)

    def _rewrite_body(self, layer: armnn.Layer, attribute: onnx.AttributeProto) -> Editor:
        body = layer.bodies[attribute.name]
        return _Guard(body, self._editor.names, FINITE).rewrite(attribute.g)


def _brings_only(limits: Range, layer: armnn.Layer) -> bool:
    """Tell whether the layer's own floats, such as the fill of a mask, lie within the limits."""
    values = [*map(layer.constant, range(len(layer.inputs))), layer.attributes.get("value")]
    return all(limits.holds(v) for v in values if v is not None and v.dtype.kind == "f")


def _verdict_info(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1])


def _store(editor: Editor, proto: onnx.GraphProto) -> None:
    edited = onnx.GraphProto(node=editor.nodes)
    del proto.node[:]
    proto.node.extend(edited.node)
