"""Spells out the layers that OpenVINO computes otherwise than ONNX defines them."""

import math
from functools import partial
from random import SystemRandom

import numpy as np
import onnx
from onnx import helper

import armnn

from .analysis import magnified
from .conditions import input_of, shape_of
from .editor import RANDOM_SHIFT, Editor
from .quantized import IntegerKernels
from .ranges import FINITE, Range
from .signs import Signs


class Repairs:
    """Adds the layers of one graph or body to an editor."""

    def __init__(
        self, graph: armnn.SubgraphView, editor: Editor, signs: Signs, kernels: IntegerKernels
    ) -> None:
        self._kernels = kernels
        self._editor = editor
        self._signs = signs
        self._magnified = magnified(graph)

    def add(self, layer: armnn.Layer, node: onnx.NodeProto) -> None:
        """Add the node, or others that give the same results under the same names."""
        if layer.op == "DynamicQuantizeLinear":
            self._spell_out_dynamic_quantization(node)
            return
        if layer.op == "QuantizeLinear" and not self._kernels.fuses(layer):
            self._spell_out_quantization(layer, node)
            return
        if layer.op in ("RandomNormalLike", "RandomUniformLike"):
            self._spell_out_draw(layer, node)
            return
        self._fix_inputs(layer, node)
        editor, result = self._editor, node.output[0]
        editor.nodes.append(node)
        if not _is_float32(layer.outputs[0]):  # other floats are claimed as inexact
            return
        match layer.op:
            case "ReduceMax" | "ReduceMin":
                editor.redefine(result, partial(self._with_infinities, node))
            case "Softplus" | "Mish" if result in self._magnified:
                editor.redefine(result, partial(self._with_exact_tail, node))
            case "DequantizeLinear" if result in self._magnified and _has_offset_in_each_run(layer):
                editor.redefine(result, partial(self._with_exact_zero, node))
            case "Erf" if result in self._magnified:
                editor.redefine(result, partial(self._with_exact_centre, node))

    def _fix_inputs(self, layer: armnn.Layer, node: onnx.NodeProto) -> None:
        editor = self._editor
        match layer.op:
            case "Range":  # OpenVINO ignores the sign of the distance from start to limit
                is_rising = self._signs.is_never_negative(layer.inputs[2])
                counts_up = is_rising and layer.constant(0) == 0
                if not (counts_up and self._signs.is_never_negative(layer.inputs[1])):
                    node.input[1] = editor.add("Max" if is_rising else "Min", *node.input[:2])
            case "GatherElements" if axes := _axes_that_may_differ(layer):
                # OpenVINO needs the data and the indices to have equal sizes along these axes.
                starts, ends = editor.constant([0] * len(axes)), editor.sizes(node.input[1], axes)
                data = editor.add("Slice", node.input[0], starts, ends, editor.constant(axes))
                node.input[0] = editor.fence(data, next(filter(None, layer.outputs)).dtype)
            case "MatMul" if stack := _stack_to_broadcast_to(layer):
                # OpenVINO would take the stack for one matrix.
                node.input[0] = editor.add("Expand", node.input[0], editor.constant([*stack, 1, 1]))
            case "Clip" if _is_float32(layer.inputs[0]):  # OpenVINO's default bounds are finite
                node.input.extend([""] * (3 - len(node.input)))
                node.input[1] = node.input[1] or editor.number(-np.inf)
                node.input[2] = node.input[2] or editor.number(np.inf)

    def _spell_out_draw(self, layer: armnn.Layer, node: onnx.NodeProto) -> None:
        """OpenVINO merges two draws unless their seeds differ, and a saved model keeps its seeds.

        So each run shifts the numbers by a random amount of its own.
        """
        editor, attributes = self._editor, layer.attributes

        def uniform(index: int) -> str:
            seed, dtype = SystemRandom().uniform(1, 1e9), onnx.TensorProto.FLOAT
            draws = editor.add("RandomUniformLike", node.input[0], seed=seed, dtype=dtype)
            shift = editor.add("Gather", RANDOM_SHIFT, editor.constant(index))
            shifted = editor.add("Add", draws, shift)
            return editor.add("Sub", shifted, editor.add("Floor", shifted))

        if layer.op == "RandomUniformLike":
            start, scale = attributes["low"], attributes["high"] - attributes["low"]
            draws = uniform(0)
        else:  # by Box and Muller's transform
            start, scale = attributes["mean"], attributes["scale"] * math.sqrt(2)
            logarithm = editor.add("Log", editor.add("Sub", editor.number(1), uniform(0)))
            angle = editor.add("Mul", uniform(1), editor.number(math.tau))
            radius = editor.add("Sqrt", editor.add("Abs", logarithm))
            draws = editor.add("Mul", radius, editor.add("Cos", angle))
        scaled = editor.add("Mul", draws, editor.number(scale))
        (result,) = filter(None, layer.outputs)
        value = editor.cast(editor.add("Add", scaled, editor.number(start)), result.dtype)
        editor.nodes.append(helper.make_node("Identity", [value], node.output))

    def _spell_out_quantization(self, layer: armnn.Layer, node: onnx.NodeProto) -> None:
        """OpenVINO's own kernel does not divide by the scale, and so rounds some ties wrongly."""
        editor, (result,) = self._editor, filter(None, layer.outputs)
        x, scale, *zero_point = filter(None, node.input)
        if shape_of(layer, 1) != ():
            rank = len(shape_of(layer, 0) or ())
            is_per_axis = shape_of(layer, 1) != (1,)
            sizes = [-1] + [1] * (~layer.attributes["axis"] % rank) if is_per_axis else []
            scale, *zero_point = (
                editor.add("Reshape", name, editor.constant(sizes)) for name in (scale, *zero_point)
            )
        x, scale = editor.cast(x, np.float32), editor.cast(scale, np.float32)
        steps = editor.add("Round", editor.add("Div", editor.fence(x), editor.fence(scale)))
        for offset in zero_point:
            steps = editor.add("Add", steps, editor.cast(offset, np.float32))
        limits = np.iinfo(np.dtype(result.dtype).name)
        steps = editor.add("Clip", steps, editor.number(limits.min), editor.number(limits.max))
        editor.nodes.append(
            helper.make_node("Identity", [editor.cast(steps, result.dtype)], node.output)
        )

    def _spell_out_dynamic_quantization(self, node: onnx.NodeProto) -> None:
        editor, x = self._editor, node.input[0]
        zero, top = editor.number(0), editor.number(255)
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

    def _with_infinities(self, node: onnx.NodeProto, result: str) -> str:
        """OpenVINO starts from the last finite float, which a row of infinities does not beat."""
        editor = self._editor
        start = editor.number(-np.inf if node.op_type == "ReduceMax" else np.inf)
        is_start = editor.cast(editor.add("Equal", node.input[0], start), np.float32)
        all_start = editor.add_like(node, is_start, *node.input[1:], op="ReduceMin")
        return editor.add("Where", editor.cast(all_start, np.bool_), start, result)

    def _with_exact_tail(self, node: onnx.NodeProto, result: str) -> str:
        """OpenVINO takes log(1 + exp(x)) literally, which is 0 from x = -17 down."""
        editor, x = self._editor, node.input[0]
        tail = self._series(editor.add("Exp", x), 1, -1 / 2, 1 / 3)
        if node.op_type == "Mish":
            tail = editor.add("Mul", x, editor.add("Tanh", tail))
        return editor.add("Where", editor.add("Less", x, editor.number(-4)), tail, result)

    def _with_exact_centre(self, node: onnx.NodeProto, result: str) -> str:
        """OpenVINO's Erf has an error of up to 1e-7, which near 0 is as large as the result."""
        editor, x = self._editor, node.input[0]
        slope = 2 / math.sqrt(math.pi)
        is_near = editor.add("Less", editor.add("Mul", x, x), editor.number(0.06**2))
        return editor.add("Where", is_near, self._series(x, slope, 0, -slope / 3), result)

    def _with_exact_zero(self, node: onnx.NodeProto, result: str) -> str:
        """OpenVINO scales the zero point before it subtracts it, which leaves a remainder."""
        editor, (x, scale, zero_point) = self._editor, node.input
        ones = editor.add("Expand", editor.number(1), editor.add("Shape", scale))
        is_zero = editor.add("Equal", editor.add_like(node, x, ones, zero_point), editor.number(0))
        return editor.add("Where", is_zero, editor.number(0), result)

    def _series(self, x: str, *coefficients: float) -> str:
        """Return the polynomial with these coefficients of x, of its square, and so on."""
        editor = self._editor
        value = editor.add("Mul", x, editor.number(coefficients[-1]))
        for coefficient in reversed(coefficients[:-1]):
            value = editor.add("Mul", x, editor.add("Add", value, editor.number(coefficient)))
        return value


def _axes_that_may_differ(gather: armnn.Layer) -> list[int]:
    sizes = list(zip(shape_of(gather, 0) or (), shape_of(gather, 1) or (), strict=False))
    own = gather.attributes["axis"] % max(len(sizes), 1)
    return [axis for axis, (a, b) in enumerate(sizes) if axis != own and (a is None or a != b)]


def _stack_to_broadcast_to(product: armnn.Layer) -> tuple[int, ...]:
    """Return the sizes of a stack of constant matrices, if it meets one of unknown size."""
    weights, shape = product.constant(1), shape_of(product, 0) or ()
    if weights is None or all(isinstance(size, int) for size in shape[:-2]):
        return ()
    return weights.shape[:-2] if math.prod(weights.shape[:-2]) > 1 else ()


def _has_offset_in_each_run(dequantize: armnn.Layer) -> bool:
    zero_point = dequantize.constant(2)
    has_offset = input_of(dequantize, 2) is not None and (zero_point is None or zero_point.any())
    return bool(has_offset) and dequantize.constant(0) is None


def _is_float32(tensor: armnn.TensorInfo | None) -> bool:
    return tensor is not None and tensor.dtype == np.float32
