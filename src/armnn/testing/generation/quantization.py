"""Recipes for the operators that quantize, or compute on quantized tensors."""

from typing import Any

import numpy as np

from armnn.ir.graph import Array
from armnn.testing.generation.draw import Shape
from armnn.testing.generation.neural import convolution
from armnn.testing.generation.recipes import recipe
from armnn.testing.generation.sketch import Sketch


def _quantized(draw: Sketch, shape: Shape, dtype: Any, bound: int = 255) -> Array:
    limits = np.iinfo(dtype)
    return draw.tensor(shape, max(-bound, limits.min), min(bound, limits.max), dtype=dtype)


def _scale(draw: Sketch, shape: Shape = ()) -> Array:
    """Return powers of two, by which division is exact, so that the rounding of ties shows."""
    return np.asarray(2.0 ** draw.tensor(shape, -4, 1, dtype=np.int64), np.float32)


def _granularity(draw: Sketch, shape: Shape) -> tuple[dict[str, Any], Shape]:
    """Return the attributes for one scale, one for each channel or block, and the scales' shape."""
    if not (shape and draw.offers("axis") and draw.chance()):
        return {}, ()
    axis = draw.axis(len(shape))
    if draw.offers("block_size") and len(shape) > 1 and shape[axis] > 2 and draw.chance():
        blocks = list(shape)
        blocks[axis] = (shape[axis] + 1) // 2
        return {"axis": axis, "block_size": 2}, tuple(blocks)
    return {"axis": axis}, (shape[axis],)


@recipe("QuantizeLinear")
def _quantize(draw: Sketch) -> None:
    shape = draw.shape(0, 4, may_be_empty=False)
    attributes, scales = _granularity(draw, shape)
    dtype = draw.optional(np.uint8, np.int8, *[np.int16, np.uint16] * (draw.opset >= 21))
    zero_point = None if dtype is None else _quantized(draw, scales, dtype, 20)
    x = draw.tensor(shape, -20, 20, dtype=np.float32, extremes=[1e4, -1e4, 300])
    draw.layer(x, _scale(draw, scales), zero_point, **attributes)


@recipe("DequantizeLinear")
def _dequantize(draw: Sketch) -> None:
    shape = draw.shape(0, 4, may_be_empty=False)
    attributes, scales = _granularity(draw, shape)
    has_zero_point = draw.dtype.itemsize < 4 and draw.chance(0.7)
    zero_point = _quantized(draw, scales, draw.dtype) if has_zero_point else None
    scale = draw.tensor(scales, 0.1, 2, dtype=np.float32)
    draw.layer(_quantized(draw, shape, draw.dtype), scale, zero_point, **attributes)


@recipe("DynamicQuantizeLinear")
def _dynamic_quantize(draw: Sketch) -> None:
    draw.style = "uniform"  # halves would land on ties, after a division that is not exact
    bounds = draw.choice([(-3, 3), (1, 5), (-5, -1), (0, 0)])
    draw.layer(draw.tensor(draw.shape(1, 4, may_be_empty=False), *bounds), outputs=3)


@recipe("MatMulInteger ConvInteger QLinearMatMul QLinearConv")
def _integer_product(draw: Sketch) -> None:
    draw.style = "uniform"  # the scales are below one half
    attributes: dict[str, Any] = {}
    if "Conv" in draw.op:
        left, right, attributes = convolution(draw)
    else:
        inner = 400 if draw.chance(0.1) else draw.size()  # a long sum outgrows float32
        left, right = (*draw.choice([(), (2,)]), draw.size(), inner), (inner, draw.size())
    dtypes = draw.dtype, draw.choice([draw.dtype, np.dtype(np.int8)])
    x, w = _quantized(draw, left, dtypes[0]), _quantized(draw, right, dtypes[1])
    x_zero, w_zero = (_quantized(draw, (), dtype, 20) for dtype in dtypes)
    if draw.op.endswith("Integer"):
        draw.layer(x, w, *[x_zero, w_zero][: draw.integer(0, 2)], **attributes)
        return
    features = (right[0 if "Conv" in draw.op else 1],) if draw.chance(0.3) else ()
    x_scale, w_scale = (draw.tensor(each, 0.01, 0.03, dtype=np.float32) for each in ((), features))
    w_zero = np.full(features, w_zero)
    y_scale, y_zero = np.array(0.37, np.float32), _quantized(draw, (), draw.dtype, 100)
    data = [x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero]
    if draw.offers("B") and draw.chance():
        data.append(draw.tensor(right[:1], -5000, 5000, dtype=np.int32))
    draw.layer(*data, **attributes)
