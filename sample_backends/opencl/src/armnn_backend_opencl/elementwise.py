"""Operators that make each element from the matching ones. elementwise.cl has their formulas."""

import math
from functools import partial

import numpy as np

import armnn

from .claims import Owner, claim
from .commands import Commands, Tensor
from .strides import broadcast_strides, check_broadcasts_to

_UNARY = (
    "Abs Ceil Elu Erf Exp Floor HardSigmoid HardSwish Identity LeakyRelu Log Neg Reciprocal Relu "
    "Sigmoid Softplus Sqrt Tanh"
)
_FOLDED = "Add Div Max Min Mul Pow Sub Sum"


def unary(
    op: str,
    x: Tensor,
    *,
    backend: Owner,
    allocate: armnn.Allocate,
    alpha: float = 0.0,
    beta: float = 0.0,
) -> Tensor:
    y: Tensor = allocate(x.shape, np.float32)
    backend.commands.launch(op, y.size, x, y, alpha, beta)
    return y


def fold(op: str, *operands: Tensor, backend: Owner, allocate: armnn.Allocate) -> Tensor:
    """Combine the operands from left to right, with broadcasting."""
    y: Tensor = allocate(np.broadcast_shapes(*(x.shape for x in operands)), np.float32)
    result, *others = operands
    if not others:
        _copy(backend.commands, result, y)
    for operand in others:
        strides = broadcast_strides(y.shape, result.shape, operand.shape)
        backend.commands.launch(op, y.size, result, operand, y, *strides)
        result = y
    return y


for _op in _UNARY.split():
    claim(_op)(partial(unary, _op))
for _op in _FOLDED.split():
    claim(_op)(partial(fold, _op))


@claim("PRelu")
def prelu(x: Tensor, slope: Tensor, *, backend: Owner, allocate: armnn.Allocate) -> Tensor:
    check_broadcasts_to(x.shape, slope.shape, "the slope")
    return fold("PRelu", x, slope, backend=backend, allocate=allocate)


@claim("Clip")
def clip(
    x: Tensor,
    low: Tensor | None = None,
    high: Tensor | None = None,
    *,
    backend: Owner,
    allocate: armnn.Allocate,
) -> Tensor:
    for bound in filter(None, (low, high)):
        if bound.size != 1:
            raise armnn.ExecutionError(f"a bound is one number, not a tensor of {bound.shape}")
    y: Tensor = allocate(x.shape, np.float32)
    backend.commands.launch("Clip", y.size, x, low, high, y)
    return y


@claim("BatchNormalization")
def batch_normalization(
    x: Tensor,
    *statistics: Tensor,
    backend: Owner,
    allocate: armnn.Allocate,
    epsilon: float,
    momentum: float,  # for training only, which is declined
) -> Tensor:
    channels = x.shape[1] if len(x.shape) > 1 else 1
    for tensor in statistics:
        if tensor.shape != (channels,):
            raise armnn.ExecutionError(
                f"statistics of {tensor.shape} do not fit {channels} channels"
            )
    y: Tensor = allocate(x.shape, np.float32)
    plane = math.prod(x.shape[2:])
    backend.commands.launch(
        "BatchNormalization", y.size, x, *statistics, y, channels, plane, epsilon
    )
    return y


@claim("Flatten")
def flatten(x: Tensor, *, backend: Owner, allocate: armnn.Allocate, axis: int) -> Tensor:
    if abs(axis) > len(x.shape):
        raise armnn.ExecutionError(f"a tensor of {x.shape} has no axis {axis}")
    y: Tensor = allocate((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])), np.float32)
    _copy(backend.commands, x, y)
    return y


def _copy(commands: Commands, x: Tensor, y: Tensor) -> None:
    commands.launch("Identity", y.size, x, y, 0.0, 0.0)
