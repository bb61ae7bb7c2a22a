"""Describes broadcasting to the kernels."""

import math

import armnn

from .commands import Shape

MAX_RANK = 8  # the lanes of an int8


def broadcast_strides(shape: Shape, *operands: Shape) -> list[list[int]]:
    """Return the `int8` arguments of `locate`: the sizes of `shape`, and each operand's strides.

    The innermost axis comes first. Neighbours that all operands walk alike become one axis, so
    that equal shapes cost no division.
    """
    axes: list[list[int]] = []  # each is a size, and a stride for each operand
    for back, size in enumerate(reversed(shape), start=1):
        if size == 1:
            continue
        strides = [_stride(operand, len(operand) - back) for operand in operands]
        if axes and strides == [axes[-1][0] * stride for stride in axes[-1][1:]]:
            axes[-1][0] *= size
        else:
            axes.append([size, *strides])
    if len(axes) > MAX_RANK:
        raise armnn.RunDeclinedError(
            f"it broadcasts over {MAX_RANK} dimensions at most, not {shape}"
        )
    axes += [[1] + [0] * len(operands)] * (MAX_RANK - len(axes))
    return [list(column) for column in zip(*axes, strict=True)]


def check_broadcasts_to(shape: Shape, operand: Shape, name: str) -> None:
    """Raise unless the operand stretches to `shape` without enlarging it."""
    pairs = zip(reversed(operand), reversed(shape), strict=False)
    if len(operand) > len(shape) or any(size not in (1, wanted) for size, wanted in pairs):
        raise armnn.ExecutionError(f"{name} of shape {operand} does not broadcast to {shape}")


def _stride(shape: Shape, axis: int) -> int:
    return 0 if axis < 0 or shape[axis] == 1 else math.prod(shape[axis + 1 :])
