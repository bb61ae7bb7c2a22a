"""Operators that make shapes, ranges and indices."""

import numpy as np

from .builder import Value
from .operator import Operator, converts
from .scope import to_channels_last


def _shape_of_input(op: Operator) -> Value:
    """Return the shape in the file's order, from whichever form of the input is at hand."""
    form = op.scope.home_form(op.input(0).index)
    x = op.plain(0, form)
    shape = op.build("Shape", x)
    return op.build("Gather", shape, to_channels_last(x.rank)) if form.channels_first else shape


@converts("SHAPE")
def _shape(op: Operator) -> None:
    op.store(op.build.cast(_shape_of_input(op), op.output().dtype))


@converts("RANK")
def _rank(op: Operator) -> None:
    op.store(op.build.cast(op.build("Size", _shape_of_input(op)), op.output().dtype))


@converts("ZEROS_LIKE")
def _zeros_like(op: Operator) -> None:
    op.store(op.build("Expand", np.zeros((), op.output().dtype), _shape_of_input(op)))


@converts("FILL")
def _fill(op: Operator) -> None:
    op.store(op.build("Expand", op.plain(1), op.indices(0)))


@converts("RANGE")
def _range(op: Operator) -> None:
    op.store(op.build("Range", *(op.build("Reshape", op.plain(n), []) for n in range(3))))


@converts("BROADCAST_ARGS")
def _broadcast_args(op: Operator) -> None:
    build = op.build
    # Padding on the left makes both shapes as long as the result.
    (count,) = op.output().stored_shape
    a, b = (
        build("Slice", build.vector(*[1] * count, op.indices(n)), [-count], [2**31]) for n in (0, 1)
    )
    op.store(build.cast(build("Where", build("Equal", a, 1), b, a), op.output().dtype))


@converts("ONE_HOT")
def _one_hot(op: Operator) -> None:
    """ONNX's `OneHot` counts a negative index from the end, where LiteRT sets nothing."""
    build, indices = op.build, op.indices(0)
    axis = op.options("OneHot").axis % (indices.rank + 1)
    depth = build("Reshape", op.indices(1), [])
    classes = build("Range", np.int64(0), depth, np.int64(1))
    classes = build("Reshape", classes, [-1, *[1] * (indices.rank - axis)])
    is_on = build("Equal", build("Unsqueeze", indices, [axis]), classes)
    op.store(build("Where", is_on, op.plain(2), op.plain(3)))


@converts("WHERE")
def _where(op: Operator) -> None:
    op.store(op.build("Transpose", op.build("NonZero", op.plain(0)), perm=[1, 0]))
