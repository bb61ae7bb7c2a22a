"""Reductions. Floats are summed in float64, so that no digits are lost."""

import math
from collections.abc import Callable

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels.common import (
    Ints,
    Result,
    as_ints,
    axis_of,
    highest,
    is_integer,
    kernel,
    lowest,
    rounds_once,
)
from armnn.reference.kernels.elementwise import divide

_Fold = Callable[[Array, Ints], Result]
"""Reduces an array over these axes, and keeps them with the size 1."""


def _reduction(op: str) -> Callable[[_Fold], _Fold]:
    def register(fold: _Fold) -> _Fold:
        @kernel(op)
        @rounds_once
        def reduce(
            x: Array, axes: Array | Ints = (), *, keepdims: int, noop_with_empty_axes: int = 0
        ) -> Result:
            chosen = tuple({axis_of(x, axis) for axis in as_ints(axes)})
            if not chosen and not noop_with_empty_axes:
                chosen = tuple(range(x.ndim))
            folded = fold(x, chosen)
            return folded if keepdims else folded.squeeze(chosen)

        return fold

    return register


def _accumulator_type(x: Array) -> type[np.generic]:
    """Return the type in which to accumulate."""
    return {"i": np.int64, "u": np.uint64}.get(x.dtype.kind, np.float64)


@_reduction("ReduceSum")
def _sum(x: Array, axes: Ints) -> Result:
    return np.add.reduce(x, axes, _accumulator_type(x), keepdims=True)


@_reduction("ReduceProd")
def _product(x: Array, axes: Ints) -> Result:
    return np.multiply.reduce(x, axes, _accumulator_type(x), keepdims=True)


@_reduction("ReduceMax")
def _maximum(x: Array, axes: Ints) -> Result:
    return x.max(axes, keepdims=True, initial=lowest(x.dtype))


@_reduction("ReduceMin")
def _minimum(x: Array, axes: Ints) -> Result:
    return x.min(axes, keepdims=True, initial=highest(x.dtype))


@_reduction("ReduceMean")
def mean_over(x: Array, axes: Ints) -> Result:
    count = math.prod(x.shape[axis] for axis in axes)
    if x.dtype == np.float64:  # there is no wider type for the sum to fit in
        scale = _power_of_two_near_peak(x, axes)
        return _sum(x / scale, axes) / count * scale
    total = _sum(x, axes)
    return divide(total, total.dtype.type(count))


@_reduction("ReduceL1")
def _l1_norm(x: Array, axes: Ints) -> Result:
    return _sum(np.abs(x), axes)


@_reduction("ReduceSumSquare")
def _sum_of_squares(x: Array, axes: Ints) -> Result:
    return _sum(np.square(x, dtype=_accumulator_type(x)), axes)


@_reduction("ReduceL2")
def _l2_norm(x: Array, axes: Ints) -> Result:
    scale = _power_of_two_near_peak(x, axes) if x.dtype == np.float64 else np.float64(1)
    return np.sqrt(_sum_of_squares(x / scale, axes)) * scale


@_reduction("ReduceLogSum")
def _log_sum(x: Array, axes: Ints) -> Result:
    return np.log(_sum(x, axes))


@_reduction("ReduceLogSumExp")
def _log_sum_exp(x: Array, axes: Ints) -> Result:
    if is_integer(x):
        x = x.astype(np.float64)
    peak = np.nan_to_num(_maximum(x, axes), posinf=0, neginf=0)
    return _log_sum(np.exp(x - peak), axes) + peak


def _power_of_two_near_peak(x: Array, axes: Ints) -> Result:
    """Return a divisor that rounds nothing, and after which sums and squares stay in range."""
    return np.ldexp(0.5, np.frexp(_maximum(np.abs(x), axes))[1])


@kernel("ArgMax")
def arg_max(x: Array, axis: int, keepdims: int, select_last_index: int = 0) -> Result:
    return _position(np.argmax, x, axis, bool(keepdims), select_last_index)


@kernel("ArgMin")
def arg_min(x: Array, axis: int, keepdims: int, select_last_index: int = 0) -> Result:
    return _position(np.argmin, x, axis, bool(keepdims), select_last_index)


def _position(find: Callable[..., Array], x: Array, axis: int, keepdims: bool, last: int) -> Result:
    found = find(np.flip(x, axis) if last else x, axis, keepdims=keepdims).astype(np.int64)
    return x.shape[axis] - 1 - found if last else found


@kernel("CumSum")
@rounds_once
def cumulative_sum(x: Array, axis: Array, exclusive: int, reverse: int) -> Result:
    direction = -1 if reverse else 1
    rows = np.moveaxis(x, axis.item(), 0)[::direction]
    sums = np.zeros((len(rows) + 1, *rows.shape[1:]), _accumulator_type(x))
    np.cumsum(rows, 0, sums.dtype, out=sums[1:])
    return np.moveaxis((sums[:-1] if exclusive else sums[1:])[::direction], 0, axis.item())
