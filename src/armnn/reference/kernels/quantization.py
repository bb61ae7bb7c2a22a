"""Quantized operators. Integer products are computed exactly in floats, to use BLAS."""

from typing import Any

import numpy as np

from armnn.ir.graph import Array, Layer
from armnn.reference.kernels.common import Result, along, kernel, numpy_type
from armnn.reference.kernels.convolution import convolve
from armnn.reference.kernels.matrices import matmul

_EXACT_IN_FLOAT32 = 2**24


def _broadcastable(parameter: Array, x: Array, axis: int, block_size: int = 0) -> Array:
    """Shape a per-tensor, per-axis or per-block scale or zero point to broadcast to `x`."""
    if parameter.size == 1:
        return parameter.reshape(())
    if block_size:
        return parameter.take(np.arange(x.shape[axis]) // block_size, axis)
    return along(parameter, axis, x.ndim)


def _saturated(values: Array, zero_point: Array) -> Result:
    limits = np.iinfo(zero_point.dtype)
    rounded = np.rint(values, dtype=np.promote_types(values.dtype, np.float32)) + zero_point
    return np.fmin(np.fmax(rounded, limits.min), limits.max).astype(zero_point.dtype)


def _makes_plain_integers(layer: Layer) -> str | None:
    dtype = layer.outputs[0].dtype if layer.outputs[0] else None
    if layer.opset < 19 or (dtype is not None and dtype.kind in "iu"):
        return None
    return "its kernel makes only integers of 8 and 16 bits"


@kernel("QuantizeLinear", supports=_makes_plain_integers)
def quantize(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # only float8 results use this
) -> Result:
    if zero_point is None:
        zero_point = np.zeros((), numpy_type(output_dtype) if output_dtype else np.uint8)
    divisor = _broadcastable(scale, x, axis, block_size)
    if precision:
        x, divisor = x.astype(numpy_type(precision)), divisor.astype(numpy_type(precision))
    return _saturated(x / divisor, _broadcastable(zero_point, x, axis, block_size))


@kernel("DequantizeLinear")
def dequantize(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Result:
    y = x.astype(np.float32)
    if zero_point is not None:
        y -= _broadcastable(zero_point, x, axis, block_size).astype(np.float32)
    y *= _broadcastable(scale, x, axis, block_size).astype(np.float32)
    return y.astype(numpy_type(output_dtype) if output_dtype else scale.dtype, copy=False)


@kernel("DynamicQuantizeLinear")
def quantize_dynamically(x: Array) -> Result:
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.float32(1) if low == high else (high - low) / np.float32(255)
    zero_point = _saturated(-low / scale, np.zeros((), np.uint8))
    return _saturated(x / scale, zero_point), scale, zero_point


def _centred(x: Array, zero_point: Array | None, terms: int) -> Array:
    """Subtract the zero point, in a type that holds any sum of this many 8-bit products."""
    centred: Array = x.astype(np.float32 if terms * 255 * 255 <= _EXACT_IN_FLOAT32 else np.float64)
    if zero_point is not None:
        centred -= zero_point.astype(centred.dtype)
    return centred


def _as_int32(sums: Array) -> Array:
    return sums.astype(np.int64).astype(np.int32)  # wraps around, as a sum in int32 would


def _for_rows(parameter: Array) -> Array:
    return parameter[:, None] if parameter.ndim == 1 and parameter.size > 1 else parameter


@kernel("MatMulInteger")
def matmul_integer(
    a: Array, b: Array, a_zero_point: Array | None = None, b_zero_point: Array | None = None
) -> Result:
    terms = a.shape[-1]
    row_zero_points = None if a_zero_point is None else _for_rows(a_zero_point)
    return _as_int32(matmul(_centred(a, row_zero_points, terms), _centred(b, b_zero_point, terms)))


def _takes_integers(layer: Layer) -> str | None:
    operands = [tensor.dtype for tensor in layer.inputs[2::3] + layer.inputs[7:] if tensor]
    if layer.opset < 21 or all(dtype is not None and dtype.kind in "iu" for dtype in operands):
        return None
    return "its kernel takes only integers"


@kernel("QLinearMatMul", supports=_takes_integers)
def quantized_matmul(
    a: Array,
    a_scale: Array,
    a_zero_point: Array,
    b: Array,
    b_scale: Array,
    b_zero_point: Array,
    y_scale: Array,
    y_zero_point: Array,
) -> Result:
    factor = (_for_rows(a_scale) * b_scale / _for_rows(y_scale)).astype(np.float32)
    sums = matmul_integer(a, b, a_zero_point, b_zero_point)
    return _saturated(sums.astype(np.float32) * factor, _for_rows(y_zero_point))


@kernel("ConvInteger")
def convolve_integer(
    x: Array,
    weights: Array,
    x_zero_point: Array | None = None,
    weight_zero_point: Array | None = None,
    **attributes: Any,
) -> Result:
    terms = weights[0].size
    if weight_zero_point is not None:
        weight_zero_point = _broadcastable(weight_zero_point, weights, 0)
    centred = _centred(x, x_zero_point, terms), _centred(weights, weight_zero_point, terms)
    return _as_int32(convolve(*centred, **attributes))


@kernel("QLinearConv")
def quantized_convolve(
    x: Array,
    x_scale: Array,
    x_zero_point: Array,
    weights: Array,
    weight_scale: Array,
    weight_zero_point: Array,
    y_scale: Array,
    y_zero_point: Array,
    bias: Array | None = None,
    **attributes: Any,
) -> Result:
    sums = convolve_integer(x, weights, x_zero_point, weight_zero_point, **attributes)
    if bias is not None:
        sums += along(bias, 1, sums.ndim)
    factor = _broadcastable(x_scale * weight_scale / y_scale, sums, 1)
    return _saturated(sums.astype(np.float32) * factor, y_zero_point)
