"""Activation functions, and the Softmax family."""

import math
from collections.abc import Callable

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels.common import Result, along, kernel, rounds_once
from armnn.reference.kernels.elementwise import erf


@kernel("Relu")
def relu(x: Array) -> Result:
    if x.dtype == np.float32 and x.size > 10_000:  # unlike maximum, clip is fast with scalars
        return x.clip(0, np.inf)
    return np.maximum(x, x.dtype.type(0))


@kernel("LeakyRelu")
@rounds_once
def leaky_relu(x: Array, alpha: float) -> Result:
    if 0 < alpha <= 1:  # several times faster than np.where
        return np.maximum(x, x * alpha)
    return np.where(x < 0, x * alpha, x)


@kernel("PRelu")
def parametric_relu(x: Array, slope: Array) -> Result:
    return np.where(x < 0, x * slope, x)


@kernel("PRelu", since=1, before=7)
def parametric_relu_by_channel(x: Array, slope: Array) -> Result:
    return parametric_relu(x, along(slope, 1, x.ndim) if slope.ndim == 1 else slope)


@kernel("ThresholdedRelu")
@rounds_once
def thresholded_relu(x: Array, alpha: float) -> Result:
    return np.where(x > alpha, x, 0)


@kernel("Elu")
@rounds_once
def elu(x: Array, alpha: float) -> Result:
    return np.where(x < 0, alpha * np.expm1(x), x)


@kernel("Selu")
@rounds_once
def selu(x: Array, alpha: float, gamma: float) -> Result:
    return gamma * elu(x, alpha)


@kernel("Sigmoid")
@rounds_once
def sigmoid(x: Array) -> Result:
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))  # neither power can overflow


@kernel("HardSigmoid")
@rounds_once
def hard_sigmoid(x: Array, alpha: float, beta: float) -> Result:
    return np.clip(x * alpha + beta, 0, 1)


@kernel("HardSwish")
@rounds_once
def hard_swish(x: Array) -> Result:
    return x * hard_sigmoid(x, 1 / 6, 0.5)


@kernel("Softplus")
@rounds_once
def softplus(x: Array) -> Result:
    return np.logaddexp(x, 0)


@kernel("Softsign")
@rounds_once
def softsign(x: Array) -> Result:
    return x / (1 + np.abs(x))


@kernel("Mish")
@rounds_once
def mish(x: Array) -> Result:
    return x * np.tanh(softplus(x))


@kernel("Gelu")
@rounds_once
def gelu(x: Array, approximate: str) -> Result:
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


@kernel("Softmax", since=13)
@rounds_once
def softmax(x: Array, axis: int) -> Result:
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    powers /= powers.sum(axis, keepdims=True)
    return powers


@kernel("LogSoftmax", since=13)
@rounds_once
def log_softmax(x: Array, axis: int) -> Result:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    # Leaving the largest term, 1, out of the sum keeps the digits of a probability near one.
    others = np.exp(shifted) - hardmax(x, axis)
    return shifted - np.log1p(others.sum(axis, keepdims=True))


@kernel("Hardmax", since=13)
def hardmax(x: Array, axis: int) -> Result:
    marks = np.zeros(x.shape, x.dtype)
    if x.size:
        np.put_along_axis(marks, x.argmax(axis, keepdims=True), 1, axis)
    return marks


def _over_trailing_axes(function: Callable[[Array, int], Result]) -> Callable[..., Result]:
    """Return the kernel as it was before opset 13: over `axis` and all later axes."""

    def flattened(x: Array, axis: int) -> Result:
        rows = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
        return function(rows, 1).reshape(x.shape)

    return flattened


kernel("Softmax", before=13)(_over_trailing_axes(softmax))
kernel("LogSoftmax", before=13)(_over_trailing_axes(log_softmax))
kernel("Hardmax", before=13)(_over_trailing_axes(hardmax))
