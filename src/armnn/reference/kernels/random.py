"""Random operators. With a seed, every run draws the same numbers."""

from typing import Any

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels.common import Ints, Result, kernel, numpy_type, widened


def _generator(seed: float | None) -> "np.random.Generator":  # np.random is slow to import
    return np.random.default_rng(None if seed is None else np.float32(seed).view(np.uint32))


def _result_type(dtype: int, like: Array) -> np.dtype[Any]:
    return numpy_type(dtype) if dtype else like.dtype


@kernel("RandomNormal")
def normal(shape: Ints, dtype: int, mean: float, scale: float, seed: float | None = None) -> Result:
    return _generator(seed).normal(mean, scale, shape).astype(numpy_type(dtype))


@kernel("RandomNormalLike")
def normal_like(
    x: Array, mean: float, scale: float, dtype: int = 0, seed: float | None = None
) -> Result:
    return np.asarray(_generator(seed).normal(mean, scale, x.shape), _result_type(dtype, x))


@kernel("RandomUniform")
def uniform(shape: Ints, dtype: int, low: float, high: float, seed: float | None = None) -> Result:
    return _generator(seed).uniform(low, high, shape).astype(numpy_type(dtype))


@kernel("RandomUniformLike")
def uniform_like(
    x: Array, low: float, high: float, dtype: int = 0, seed: float | None = None
) -> Result:
    return np.asarray(_generator(seed).uniform(low, high, x.shape), _result_type(dtype, x))


@kernel("Multinomial")
def multinomial(x: Array, dtype: int, sample_size: int, seed: float | None = None) -> Result:
    # The largest of the log-probabilities plus Gumbel noise has just that distribution.
    noise = _generator(seed).gumbel(size=(len(x), sample_size, x.shape[1]))
    return (widened(x)[:, None] + noise).argmax(axis=2).astype(numpy_type(dtype))
