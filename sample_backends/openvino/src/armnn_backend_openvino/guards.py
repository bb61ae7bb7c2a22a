"""Adds checks to a graph, which tell in each run whether OpenVINO's results can be trusted."""

import numpy as np
import onnx

import armnn

from .analysis import float_demands, makes_something_of_nothing, open_sizes, shape_arithmetic
from .conditions import shape_of
from .editor import Editor
from .ranges import EXACT_INTEGERS, INT32, Range, exact_range, is_float, is_integer
from .signs import Signs

_POSITIVE = Range(1, INT32.high)
_NOT_NEGATIVE = Range(0, INT32.high)
_NOT_ZERO = Range(1e-37, np.inf)


class Guards:
    """Guards the layers of one graph or body."""

    def __init__(
        self, graph: armnn.SubgraphView, editor: Editor, signs: Signs, at_outputs: Range | None
    ) -> None:
        self._editor = editor
        self._signs = signs
        self._demands = float_demands(graph, at_outputs)
        self._shape_arithmetic = shape_arithmetic(graph)
        self._open_sizes = open_sizes(graph)
        self._reshaped: dict[str, str] = {}  # each result's sizes, and those that were asked for

    def before(self, layer: armnn.Layer, node: onnx.NodeProto) -> None:
        """Check the inputs, and replace those that would crash OpenVINO."""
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
            case "Div" | "Reciprocal" if is_float(data) and self._may_divide_by_minus_zero(layer):
                # OpenVINO often makes 0 of -0, and with that gives the other infinity.
                size = editor.cast(editor.magnitude(node.input[-1]), np.float32)
                editor.require(size, np.float32, _NOT_ZERO)
            case "Pad" if not self._signs.is_never_negative(layer.inputs[1]):
                editor.require(node.input[1], np.int64, _NOT_NEGATIVE, is_flat=True)
                node.input[1] = editor.add("Max", node.input[1], editor.constant(0))

    def after(self, layer: armnn.Layer, node: onnx.NodeProto) -> None:
        editor, result = self._editor, layer.outputs[0]
        if result and result.dtype is not None and is_integer(result.dtype):
            self._check_integers(layer, node, result.dtype, result.name in self._shape_arithmetic)
        elif result and result.name in self._demands:
            demand = self._demands[result.name]
            if self._signs.may_leave_domain(layer) or not _brings_only(demand, layer):
                editor.require(editor.cast(result.name, np.float32), np.float32, demand)
        match layer.op:
            case "Gather":
                self._check_indices(layer, node)
            case "ScatterND" if any(t and t.fixed_shape is None for t in layer.inputs):
                self._check_updates(layer, node)
            case "Reshape" if self._has_sizes_of_other_inputs(layer):
                self._reshaped[editor.add("Shape", node.output[0])] = node.input[1]

    def after_all(self) -> None:
        """OpenVINO writes -1 for a size that it cannot foresee, and so accepts a wrong one."""
        if self._reshaped:
            editor = self._editor
            actual = editor.add("Concat", *self._reshaped, axis=0)
            asked = editor.add("Concat", *self._reshaped.values(), axis=0)
            is_stated = editor.add("Sign", editor.add("Max", asked, editor.constant(0)))
            excess = editor.add("Mul", editor.add("Sub", actual, asked), is_stated)
            editor.require(excess, np.int64, Range(0, 0), is_flat=True)

    def _may_divide_by_minus_zero(self, layer: armnn.Layer) -> bool:
        may_be_negative = not self._signs.is_never_negative(layer.inputs[-1])
        return may_be_negative and self._signs.may_leave_domain(layer)

    def _has_sizes_of_other_inputs(self, reshape: armnn.Layer) -> bool:
        data, sizes = (self._open_sizes.get(t.name) for t in filter(None, reshape.inputs))
        return sizes is not None and (sizes != data or reshape.producers[1] is None)

    def _check_integers(
        self, layer: armnn.Layer, node: onnx.NodeProto, dtype: np.dtype[np.generic], is_size: bool
    ) -> None:
        """Keep the integers where OpenVINO is exact. An overflow shows in a copy made of floats."""
        editor, limits = self._editor, exact_range(dtype)

        def floats(index: int) -> str:
            return editor.cast(node.input[index], np.float32)

        match layer.op:
            case "Add" | "Sub" | "Mul" if not (is_size and dtype == np.int64):
                editor.require(editor.add_like(node, floats(0), floats(1)), np.float32, limits)
            case "CumSum" | "ReduceProd" | "ReduceSum":
                magnitudes = editor.magnitude(floats(0))
                editor.require(
                    editor.add_like(node, magnitudes, *node.input[1:]), np.float32, limits
                )
            case "Div":  # the least number, divided by -1, overflows
                editor.require(editor.magnitude(floats(0)), np.float32, limits)
            case "Clip" | "Mod" | "ReduceMax" | "ReduceMin":  # a size may be past the range
                editor.require(floats(0), np.float32, EXACT_INTEGERS)
            case "Cast" | "CastLike":
                source = layer.inputs[0]
                if source and source.dtype is not None and not np.can_cast(source.dtype, dtype):
                    editor.require(floats(0), np.float32, limits)

    def _check_updates(self, layer: armnn.Layer, node: onnx.NodeProto) -> None:
        """For updates of a wrong shape, ScatterND gives an answer and no error."""
        editor, data, indices = self._editor, shape_of(layer, 0), shape_of(layer, 1)
        if data and indices and isinstance(depth := indices[-1], int):
            axes = {1: range(len(indices) - 1), 0: range(depth, len(data))}
            if sizes := [
                editor.sizes(node.input[n], list(each)) for n, each in axes.items() if each
            ]:
                wanted = editor.add("Concat", *sizes, axis=0)
                excess = editor.add("Sub", editor.add("Shape", node.input[2]), wanted)
                editor.require(excess, np.int64, Range(0, 0), is_flat=True)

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


def _brings_only(limits: Range, layer: armnn.Layer) -> bool:
    """Tell whether the layer's own floats, such as the fill of a mask, lie within the limits."""
    values = [*map(layer.constant, range(len(layer.inputs))), layer.attributes.get("value")]
    return all(limits.holds(v) for v in values if v is not None and v.dtype.kind == "f")
