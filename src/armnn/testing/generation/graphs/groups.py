"""Quantized groups as quantization tools write them, and near misses of those."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from armnn.ir.graph import Array
from armnn.testing.generation.graphs import movement, neural
from armnn.testing.generation.graphs.builder import RUNS, GraphBuilder, Shapes, Value, require
from armnn.testing.generation.graphs.drawn import DrawnGraph

_NEAR_MISSES = (
    "inner value is an output",
    "inner value has another reader",
    "activation that does not clip",
    "scales along the summed axis",
    "weights with a zero point",
    "weights in floats",
    "weights as an input",
    "bias with a scale of its own",
    "scale as an input",
    "input with a scale for each channel",
    "output of another type",
    "output in floats",
    "shared input",
    "16 bits",
    "symbolic batch",
)


@dataclass(frozen=True)
class _Quantized:
    """Integers, with the scale and the zero point that they are read by."""

    integers: Value
    scale: float
    zero_point: int
    size: float  # about that of a real value, by which the next scale is chosen


class _GroupWriter:
    """Writes groups on one type of integers, with at most one kind of near miss."""

    def __init__(self, g: GraphBuilder) -> None:
        self.g = g
        self.is_plain = not g.chance(0.55)  # so that a device which takes little gets cases too
        self.miss = g.choice(_NEAR_MISSES) if not self.is_plain and g.chance(0.6) else None
        g.is_symbolic = self.miss == "symbolic batch"
        g.opset = 21 if self.miss == "16 bits" else max(g.opset, 13)
        self.dtype = np.dtype(np.int16 if self.miss == "16 bits" else g.choice([np.int8, np.uint8]))

    def window(self, x: _Quantized, *, dilates: bool) -> dict[str, Any]:
        attributes = neural.window(self.g, x.integers, dilates=dilates and not self.is_plain)
        return attributes | {"auto_pad": None} if self.is_plain else attributes

    def input(self, shapes: Shapes) -> _Quantized:
        g, limits = self.g, np.iinfo(self.dtype.name)
        scale = g.choice([4.1, 7.3, 2.9]) / (limits.max - limits.min)
        zero_point = self._zero_point(self.dtype)
        arrays = [g.tensor(shape, limits.min, limits.max, dtype=self.dtype) for shape in shapes]
        size = scale * math.hypot(
            (limits.max - limits.min) / 3.5, (limits.min + limits.max) / 2 - zero_point
        )
        return _Quantized(g.input(arrays), scale, zero_point, size)

    def dequantize(self, x: _Quantized) -> Value:
        g, dtype = self.g, x.integers.dtype
        scale, zero_point = np.array(x.scale, np.float32), np.array(x.zero_point, dtype)
        if self.miss == "input with a scale for each channel":
            scales = scale * g.tensor((x.integers.size(1),), 0.5, 1.5)
            return g.layer("DequantizeLinear", x.integers, scales, np.full(len(scales), zero_point))
        given = g.input([scale] * RUNS) if self.miss == "scale as an input" else scale
        is_omitted = not x.zero_point and g.chance(0.3)
        real = g.layer("DequantizeLinear", x.integers, given, None if is_omitted else zero_point)
        if self.miss == "shared input":
            self.quantize(g.layer("Neg", real), x.size)
        return real

    def weights(self, shape: Sequence[int], axis: int, summed_axis: int) -> tuple[Value, Array]:
        """Return real weights from -1 to 1, and the scales that a bias goes by."""
        g = self.g
        scales = bias_scales = np.array(1 / 127, np.float32)
        if self.miss == "weights in floats":
            return g.constant(g.tensor(tuple(shape), -1, 1)), scales
        if self.miss == "scales along the summed axis":
            axis = summed_axis
            scales = scales * g.tensor((shape[axis],), 0.3, 1.5)
        elif g.chance(0.6):
            scales = bias_scales = scales * g.tensor((shape[axis],), 0.3, 1.5)
        zero_points = np.zeros(scales.shape, np.int8)
        if self.miss == "weights with a zero point":
            zero_points = g.tensor(scales.shape, 3, 20, dtype=np.int8)
        parameters: dict[str, Any] = {"axis": g.signed(axis, len(shape)) if scales.ndim else None}
        if self.miss == "weights as an input":
            integers = g.input([g.tensor(tuple(shape), -127, 127, dtype=np.int8)] * RUNS)
        elif g.chance(0.2):  # training tools keep them in floats
            reals = g.tensor(tuple(shape), -1, 1)
            integers = g.layer("QuantizeLinear", reals, scales, zero_points, **parameters)
        else:
            integers = g.constant(g.tensor(tuple(shape), -127, 127, dtype=np.int8))
        return g.layer("DequantizeLinear", integers, scales, zero_points, **parameters), bias_scales

    def bias(self, count: int, x: _Quantized, weight_scales: Array) -> Value | None:
        g = self.g
        form = g.choice([None, "int32", "int32", "int32", "float"])
        if form != "int32":
            return g.constant(g.tensor((count,), -1, 1)) if form else None
        scales = np.asarray(np.float32(x.scale) * weight_scales, np.float32)
        if self.miss == "bias with a scale of its own":
            scales = np.asarray(scales * 3, np.float32)
        integers = np.rint(g.tensor((count,), -1, 1) / scales).astype(np.int32)
        return g.layer("DequantizeLinear", integers, scales, axis=0 if scales.ndim else None)

    def activate(self, y: Value) -> Value:
        g = self.g
        if self.miss == "activation that does not clip":
            return g.layer(g.choice(["LeakyRelu", "Tanh", "Abs"]), y)
        op = g.choice([None, None, "Relu", "Clip"])
        if op == "Clip":
            return g.layer(op, y, g.choice([0.0, -1.0]), g.choice([6.0, 1.0]))
        return g.layer(op, y) if op else y

    def quantize(self, y: Value, size: float, like: _Quantized | None = None) -> _Quantized:
        """Quantize as `like` is, or for values of about that size. Often some saturate."""
        g, dtype = self.g, self.dtype
        if self.miss in ("inner value is an output", "output in floats"):
            g.exposed.add(y.name)
        elif self.miss == "inner value has another reader":
            g.layer("Neg", y)
        if self.miss == "output of another type":
            dtype, like = np.dtype(np.uint8 if dtype == np.int8 else np.int8), None
        limits = np.iinfo(dtype.name)
        # No round number, so that ties are as rare as in a real model.
        scale = size * g.choice([1.0137, 6.0731, 3.1093]) / (limits.max - limits.min)
        scale, zero_point = (
            (like.scale, like.zero_point) if like else (scale, self._zero_point(dtype))
        )
        if self.miss == "output in floats":
            return _Quantized(y, 1, 0, size)
        integers = g.layer("QuantizeLinear", y, scale, np.array(zero_point, dtype))
        return _Quantized(integers, scale, zero_point, size)

    def _zero_point(self, dtype: np.dtype[Any]) -> int:
        limits = np.iinfo(dtype.name)
        middle = (limits.min + limits.max + 1) // 2
        return self.g.choice([middle, middle + 11, middle - 37, middle + 60, limits.min])


_Write: TypeAlias = Callable[[_GroupWriter, str, _Quantized], _Quantized]
_GROUPS: dict[str, tuple[_Write, Sequence[int]]] = {}


def _group(operators: str, *ranks: int) -> Callable[[_Write], _Write]:
    """Register a function that writes a group of any of these operators, on one of these ranks."""

    def register(write: _Write) -> _Write:
        _GROUPS.update(dict.fromkeys(operators.split(), (write, ranks or (4, 2, 4, 3))))
        return write

    return register


@_group("Conv ConvTranspose", 4, 4, 3)
def _convolution(w: _GroupWriter, op: str, x: _Quantized) -> _Quantized:
    g, channels = w.g, x.integers.size(1)
    attributes = w.window(x, dilates=True)
    features = g.choice([channels, g.length()])
    if op == "Conv":
        groups = attributes["group"] = (
            1 if w.is_plain else g.choice([1, channels, 2 - channels % 2])
        )
        features = features if groups == 1 else g.choice([channels, 2 * groups])
        shape, axes = [features, channels // groups, *attributes["kernel_shape"]], (0, 1)
    else:
        attributes["auto_pad"] = None
        shape, axes = [channels, features, *attributes["kernel_shape"]], (1, 0)
    real = w.dequantize(x)
    weights, scales = w.weights(shape, *axes)
    y = g.layer(op, real, weights, w.bias(features, x, scales), **attributes)
    return w.quantize(w.activate(y), x.size * math.sqrt(math.prod(shape) / features / 3))


@_group("Gemm", 2)
@_group("MatMul", 2, 3)
def _product(w: _GroupWriter, op: str, x: _Quantized) -> _Quantized:
    g, inner = w.g, x.integers.size(-1)
    features, real = g.choice([inner, g.length()]), w.dequantize(x)
    is_transposed = op == "Gemm" and g.chance()
    if is_transposed:
        weights, scales = w.weights([features, inner], 0, 1)
    else:
        weights, scales = w.weights([inner, features], 1, 0)
    if op == "Gemm":
        bias = w.bias(features, x, scales)
        alpha, beta = (0.5 if not w.is_plain and g.chance(0.2) else None for _ in range(2))
        y = g.layer(op, real, weights, bias, transB=int(is_transposed), alpha=alpha, beta=beta)
    else:
        y = g.layer(op, real, weights)
    return w.quantize(w.activate(y), x.size * math.sqrt(inner / 3))


@_group("Add Sub Mul Concat")
def _pair(w: _GroupWriter, op: str, x: _Quantized) -> _Quantized:
    g, shapes = w.g, x.integers.shapes
    if op != "Concat" and g.chance(0.15):
        shapes = tuple((*shape[:-1], 1) for shape in shapes)
    other = x if g.chance(0.1) else w.input(shapes)
    if op == "Concat" and g.chance():
        other = replace(other, scale=x.scale, zero_point=x.zero_point)
    operands = g.permutation([w.dequantize(x), w.dequantize(other)])
    if op == "Concat":
        y = g.layer(op, *operands, axis=g.choice([1, -1, 0]))
        return w.quantize(y, x.size, x if g.chance(0.7) else None)
    size = x.size * other.size if op == "Mul" else math.hypot(x.size, other.size)
    return w.quantize(w.activate(g.layer(op, *operands)), size)


@_group("MaxPool AveragePool GlobalAveragePool GlobalMaxPool ReduceMean", 4, 4, 3)
def _pool(w: _GroupWriter, op: str, x: _Quantized) -> _Quantized:
    g = w.g
    attributes: dict[str, Any] = {}
    if op == "ReduceMean":
        attributes = {"axes": list(range(2, x.integers.rank)), "keepdims": g.optional(0)}
    elif not op.startswith("Global"):
        attributes = w.window(x, dilates=op == "MaxPool")
    if op == "AveragePool":
        attributes["count_include_pad"] = g.optional(1)
    y = g.layer(op, w.dequantize(x), **attributes)
    return w.quantize(y, x.size, None if g.chance(0.4) else x)


@_group("Relu LeakyRelu Sigmoid Tanh HardSigmoid Softmax")
def _function(w: _GroupWriter, op: str, x: _Quantized) -> _Quantized:
    y = w.g.layer(op, w.dequantize(x), alpha=w.g.optional(0.25) if op == "LeakyRelu" else None)
    return w.quantize(y, x.size if "Relu" in op else 0.5)


@_group("Flatten Reshape Transpose Slice Pad Resize")
def _move(w: _GroupWriter, op: str, x: _Quantized) -> _Quantized:
    g = w.g
    if op == "Flatten" and x.integers.name in g.feeds and g.chance():  # as behind a global pool
        x = w.input(tuple((*shape[:2], 1, 1) for shape in x.integers.shapes))
    real = w.dequantize(x)
    blocks = {
        "Reshape": movement.reshape,
        "Transpose": movement.transpose,
        "Slice": movement.slice_,
        "Pad": movement.pad,
        "Resize": neural.resize,
    }
    y = blocks[op](g, real) if op in blocks else g.layer(op, real)
    return w.quantize(y, x.size, None if g.chance(0.25) else x)


GROUP_OPERATORS = tuple(_GROUPS)


@dataclass(frozen=True)
class RandomGroup(DrawnGraph):
    """A quantized group of `op`, at times behind a group of one of the `favoured` operators."""

    op: str
    favoured: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"generated_quantized_{self.op}_{self.number}"

    def write(self, g: GraphBuilder) -> None:
        w = _GroupWriter(g)
        write, ranks = _GROUPS[self.op]
        rank = ranks[0] if w.is_plain else g.choice(ranks)
        sizes = [g.choice([1, 2, 1, 3]), *(g.length() for _ in range(rank - 1))]
        batches = [sizes[0], 3, 1] if g.is_symbolic else [sizes[0]] * RUNS
        x = w.input(tuple((batch, *sizes[1:]) for batch in batches))
        if self.favoured and g.chance(0.3):
            # A tie that the first rounds the other way would spread, so it must have none.
            before = g.choice(self.favoured)
            require(len(sizes) in _GROUPS[before][1] and w.miss != "output in floats")
            first = _GROUPS[before][0](w, before, x)
            require(first.scale != x.scale or before == "MaxPool" or _GROUPS[before][0] is _move)
            require(first.integers.rank in ranks and before != "Resize")
            x = first
        write(w, self.op, x)
