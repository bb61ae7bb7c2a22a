"""Operators that combine or rank the values along some axes."""

import numpy as np

from .movement import placed_axis
from .operator import Operator, converts
from .scope import to_channels_last

_REDUCTIONS = {
    "MEAN": "ReduceMean",
    "SUM": "ReduceSum",
    "REDUCE_MAX": "ReduceMax",
    "REDUCE_MIN": "ReduceMin",
    "REDUCE_PROD": "ReduceProd",
    "REDUCE_ANY": "ReduceMax",
    "REDUCE_ALL": "ReduceMin",
}


@converts(*_REDUCTIONS)
def _reduce(op: Operator) -> None:
    build, keeps_axes, rank = op.build, op.options("Reducer").keepDims, len(op.shape(0))
    axes = sorted({placed_axis(op, axis, rank) for axis in op.integers(1)}) if rank else []
    left = [axis for axis in range(rank) if axis not in axes]
    order = to_channels_last(rank)
    channels_first = op.is_channels_first(0) and (
        keeps_axes or left == sorted(left, key=order.__getitem__)
    )
    x = op.real(0, channels_first)
    if not axes:
        op.result(x, channels_first)
    elif op.name == "MEAN" and channels_first and left == [0, rank - 1] and x.dtype.kind == "f":
        pooled = op.rounded(build("GlobalAveragePool", x))  # more backends have this operator
        op.store(pooled if keeps_axes else op.move("Flatten", pooled), keeps_axes)
    else:
        axes = sorted(placed_axis(op, axis, rank, channels_first) for axis in axes)
        numbers = build.cast(x, np.int32) if x.dtype == np.bool_ else x
        y = build.reduce(_REDUCTIONS[op.name], numbers, axes, keeps_axes)
        op.result(build.cast(y, x.dtype), channels_first and keeps_axes)


@converts("ARG_MAX", "ARG_MIN")
def _arg_extreme(op: Operator) -> None:
    rank = len(op.shape(0))
    axis = placed_axis(op, op.integers(1)[0], rank)
    channels_first = op.is_channels_first(0) and axis == rank - 1
    x = op.real(0, channels_first)
    x = op.build.cast(x, np.int32) if x.dtype == np.bool_ else x
    name = "ArgMax" if op.name == "ARG_MAX" else "ArgMin"
    y = op.build(name, x, axis=1 if channels_first else axis, keepdims=0)
    op.store(op.build.cast(y, op.output().dtype))


@converts("TOPK_V2")
def _top_k(op: Operator) -> None:
    x = op.real(0)
    values, indices = op.build.several("TopK", 2, x, op.build("Reshape", op.indices(1), [1]))
    op.store(op.quantized_like(values, x.dequantized_from))
    op.store(op.build.cast(indices, op.output(1).dtype), position=1)


@converts("CUMSUM")
def _cumsum(op: Operator) -> None:
    options, axis = op.options("Cumsum"), op.build("Reshape", op.indices(1), [])
    flags = {"exclusive": int(options.exclusive), "reverse": int(options.reverse)}
    op.result(op.build("CumSum", op.real(0), axis, **flags))
