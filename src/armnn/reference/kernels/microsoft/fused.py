"""Normalizations, GELUs and a matrix product, each fused from several ONNX operators."""

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels.activations import gelu, sigmoid
from armnn.reference.kernels.common import Result, kernel, numpy_type, rounds_once, widened
from armnn.reference.kernels.matrices import matmul
from armnn.reference.kernels.microsoft.common import look_up, microsoft_kernel
from armnn.reference.kernels.normalization import layer_normalization, normalize_by_rms

_FLOAT32 = 1  # in ONNX's `TensorProto.DataType`


@microsoft_kernel("Gelu")
@microsoft_kernel("BiasGelu")
@rounds_once
def exact_gelu(x: Array, bias: Array | None = None) -> Result:
    return gelu(x if bias is None else x + bias, "none")


@microsoft_kernel("FastGelu")
@rounds_once
def tanh_gelu(x: Array, bias: Array | None = None) -> Result:
    return gelu(x if bias is None else x + bias, "tanh")


@microsoft_kernel("QuickGelu")
@rounds_once
def sigmoid_gelu(x: Array, *, alpha: float = 1.702) -> Result:
    return x * sigmoid(alpha * x)


# ONNX Runtime defines this one in ONNX's own domain.
@kernel("SimplifiedLayerNormalization", since=1, optional_outputs=True)
@microsoft_kernel("SimplifiedLayerNormalization", outputs=2)
def simplified_layer_normalization(
    x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = _FLOAT32
) -> Result:
    y, factor = normalize_by_rms(x, scale, axis, epsilon)
    return y.astype(scale.dtype, copy=False), factor.astype(numpy_type(stash_type))


def _sum_of(x: Array, *others: Array | None) -> Result:
    return sum((widened(each) for each in others if each is not None), widened(x))


@microsoft_kernel("SkipLayerNormalization", outputs=4)
def skip_layer_normalization(
    x: Array,
    skip: Array,
    scale: Array,
    offset: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float = 1e-12,
) -> Result:
    total = _sum_of(x, skip, bias)
    y, mean, factor = layer_normalization(
        total, scale, offset, axis=-1, epsilon=epsilon, stash_type=_FLOAT32
    )
    return y.astype(x.dtype, copy=False), mean, factor, total.astype(x.dtype, copy=False)


@microsoft_kernel("SkipSimplifiedLayerNormalization", outputs=4)
def skip_simplified_layer_normalization(
    x: Array, skip: Array, scale: Array, bias: Array | None = None, *, epsilon: float = 1e-12
) -> Result:
    total = _sum_of(x, skip, bias)
    y, factor = normalize_by_rms(total, scale, -1, epsilon)
    mean, factor = np.zeros(factor.shape, np.float32), factor.astype(np.float32)
    return y.astype(x.dtype, copy=False), mean, factor, total.astype(x.dtype, copy=False)


@microsoft_kernel("EmbedLayerNormalization", outputs=3)
def embed_layer_normalization(
    tokens: Array,
    segments: Array | None,
    token_table: Array,
    position_table: Array,
    segment_table: Array | None,
    scale: Array,
    offset: Array,
    mask: Array | None = None,
    positions: Array | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,  # it only guides shape inference
) -> Result:
    if positions is None:
        positions = np.arange(tokens.shape[1])
    lookups = [(token_table, tokens), (position_table, positions), (segment_table, segments)]
    total = _sum_of(
        *(look_up(table, ids) for table, ids in lookups if table is not None and ids is not None)
    )
    y = layer_normalization(total, scale, offset, axis=-1, epsilon=epsilon, stash_type=_FLOAT32)[0]
    lengths = np.zeros(len(tokens)) if mask is None else (mask == 1).sum(1)
    return y.astype(scale.dtype), lengths.astype(np.int32), total.astype(scale.dtype)


@microsoft_kernel("FusedMatMul")
@rounds_once
def fused_matmul(
    a: Array,
    b: Array,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Result:
    def arranged(x: Array, transposes: int, batch_is_inside: int) -> Array:
        x = np.moveaxis(x, 0, -2) if batch_is_inside else x
        return x.swapaxes(-1, -2) if transposes and x.ndim > 1 else x

    return alpha * matmul(arranged(a, transA, transBatchA), arranged(b, transB, transBatchB))
