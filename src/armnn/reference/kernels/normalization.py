"""Normalizations."""

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels.common import (
    Ints,
    Result,
    along,
    kernel,
    numpy_type,
    rounds_once,
    widened,
)
from armnn.reference.kernels.reductions import mean_over
from armnn.reference.kernels.shapes import padded


def _standardize(x: Array, axes: Ints, epsilon: float) -> tuple[Array, Array, Array]:
    """Return `x` with mean 0 and variance 1 over these axes, its mean, and the factor used."""
    mean = mean_over(x, axes).astype(x.dtype)
    centred = x - mean
    factor = (1 / np.sqrt(mean_over(centred * centred, axes) + epsilon)).astype(x.dtype)
    centred *= factor
    return centred, mean, factor


@kernel("BatchNormalization")
@rounds_once
def batch_normalization(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    epsilon: float,
    momentum: float,
    spatial: int = 1,
) -> Result:
    factor = scale / np.sqrt(variance + epsilon)
    if spatial and x.ndim > 1:
        mean, factor, bias = (along(values, 1, x.ndim) for values in (mean, factor, bias))
    y = x - mean
    y *= factor
    y += bias
    return y


@kernel("InstanceNormalization")
@rounds_once
def instance_normalization(x: Array, scale: Array, bias: Array, epsilon: float) -> Result:
    standard, _, _ = _standardize(x, tuple(range(2, x.ndim)), epsilon)
    return standard * along(scale, 1, x.ndim) + along(bias, 1, x.ndim)


@kernel("GroupNormalization")
@rounds_once
def group_normalization(
    x: Array, scale: Array, bias: Array, epsilon: float, num_groups: int, stash_type: int = 1
) -> Result:
    groups = x.reshape(len(x), num_groups, x.shape[1] // num_groups, *x.shape[2:])
    standard, _, _ = _standardize(groups, tuple(range(2, groups.ndim)), epsilon)
    # There is a scale for each channel, or before opset 21 for each group.
    shape = (num_groups, -1, *(1,) * (x.ndim - 2))
    return (standard * scale.reshape(shape) + bias.reshape(shape)).reshape(x.shape)


@kernel("LayerNormalization", optional_outputs=True)
def layer_normalization(
    x: Array, scale: Array, bias: Array | None = None, *, axis: int, epsilon: float, stash_type: int
) -> Result:
    standard, mean, factor = _standardize(widened(x), tuple(range(x.ndim))[axis:], epsilon)
    y = standard * widened(scale)
    if bias is not None:
        y += widened(bias)
    stashed = numpy_type(stash_type)
    return y.astype(x.dtype, copy=False), mean.astype(stashed), factor.astype(stashed)


def normalize_by_rms(x: Array, scale: Array, axis: int, epsilon: float) -> tuple[Array, Array]:
    """Divide by the root mean square of the axes from `axis` on. Return the factor too."""
    x = widened(x)
    squares = mean_over(x * x, tuple(range(x.ndim))[axis:])
    factor = (1 / np.sqrt(squares + epsilon)).astype(x.dtype)
    return x * factor * widened(scale), factor


@kernel("RMSNormalization")
def rms_normalization(
    x: Array, scale: Array, *, axis: int, epsilon: float, stash_type: int
) -> Result:
    return normalize_by_rms(x, scale, axis, epsilon)[0].astype(scale.dtype, copy=False)


@kernel("MeanVarianceNormalization")
@rounds_once
def mean_variance_normalization(x: Array, axes: Ints, epsilon: float = 1e-9) -> Result:
    axes = axes or tuple(range(x.ndim))
    centred = x - mean_over(x, axes)
    return centred / (np.sqrt(mean_over(centred * centred, axes)) + epsilon)


@kernel("LRN")
@rounds_once
def local_response_normalization(
    x: Array, alpha: float, beta: float, bias: float, size: int
) -> Result:
    widths = [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)]
    squares = padded(x * x, widths, 0)
    total = sum(squares[:, offset : offset + x.shape[1]] for offset in range(size))
    return x / (bias + alpha / size * total) ** beta
