"""Operators that make tensors, or rearrange them. Most return views."""

import math
from itertools import accumulate
from typing import Any

import numpy as np

from armnn.ir.graph import Array, Layer
from armnn.reference.kernels.common import Ints, Result, as_ints, is_integer, kernel, widened


def _never_drops(layer: Layer) -> str | None:
    training = layer.constant(2) if len(layer.inputs) > 2 else False
    return "its kernel has no training mode" if training is None or training else None


@kernel("Dropout", since=10, supports=_never_drops, optional_outputs=True)
def dropout(x: Array, ratio: object = None, training: object = None, seed: int = 0) -> Result:
    return x, np.broadcast_to(True, x.shape)


@kernel("Dropout", before=10, optional_outputs=True)
def dropout_with_numeric_mask(x: Array, ratio: float) -> Result:
    return x, np.broadcast_to(x.dtype.type(1), x.shape)


@kernel("Shape")
def shape_of(x: Array, start: int = 0, end: int | None = None) -> Result:
    return np.array(x.shape[start:end], np.int64)


@kernel("Size")
def size_of(x: Array) -> Result:
    return np.array(x.size, np.int64)


@kernel("ConstantOfShape")
def constant_of_shape(shape: Array, value: Array | None = None) -> Result:
    return np.full(as_ints(shape), np.float32(0) if value is None else value.reshape(()))


@kernel("Range")
def arange(start: Array, limit: Array, delta: Array) -> Result:
    if is_integer(start):
        count = len(range(start.item(), limit.item(), delta.item()))
        return start.reshape(()) + np.arange(count).astype(start.dtype) * delta.reshape(())
    first, last, step = (widened(value).reshape(()) for value in (start, limit, delta))
    count = math.ceil(float(last - first) / float(step))
    return (first + np.arange(count, dtype=np.float64) * step).astype(start.dtype)


@kernel("Reshape")
def reshape(x: Array, shape: Array, allowzero: int = 0) -> Result:
    sizes = as_ints(shape)
    if not allowzero and 0 in sizes:
        sizes = tuple(size or x.shape[axis] for axis, size in enumerate(sizes))
    return x.reshape(sizes)


@kernel("Flatten")
def flatten(x: Array, axis: int) -> Result:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@kernel("Squeeze")
def squeeze(x: Array, axes: Array | Ints | None = None) -> Result:
    return x.squeeze(None if axes is None else as_ints(axes))


@kernel("Unsqueeze")
def unsqueeze(x: Array, axes: Array | Ints) -> Result:
    return np.expand_dims(x, as_ints(axes))


@kernel("Transpose")
def transpose(x: Array, perm: Ints | None = None) -> Result:
    return x.transpose(perm)


@kernel("Expand")
def expand(x: Array, shape: Array) -> Result:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, as_ints(shape)))


@kernel("Tile")
def tile(x: Array, repeats: Array) -> Result:
    return np.tile(x, as_ints(repeats))


@kernel("Concat")
def concatenate(*inputs: Array, axis: int) -> Result:
    return np.concatenate(inputs, axis)


@kernel("Split", before=18)
def split_as_listed(
    x: Array, split: Array | Ints | None = None, *, axis: int, layer: Layer
) -> Result:
    return split_tensor(x, split, axis=axis, num_outputs=len(layer.outputs))


@kernel("Split", since=18)
def split_tensor(
    x: Array, split: Array | Ints | None = None, *, axis: int, num_outputs: int = 1
) -> Result:
    if split is None:
        size = -(-x.shape[axis] // num_outputs)
        return tuple(np.split(x, [size * index for index in range(1, num_outputs)], axis))
    *cuts, end = accumulate(as_ints(split))
    if end != x.shape[axis]:
        raise ValueError(
            f"the sizes of the pieces add up to {end}, and axis {axis} has {x.shape[axis]}"
        )
    return tuple(np.split(x, cuts, axis))


@kernel("Slice")
def take_slice(
    x: Array,
    starts: Array | Ints,
    ends: Array | Ints,
    axes: Array | Ints | None = None,
    steps: Array | None = None,
) -> Result:
    firsts = as_ints(starts)
    chosen = range(len(firsts)) if axes is None else as_ints(axes)
    strides = (1,) * len(firsts) if steps is None else as_ints(steps)
    slices: list[Any] = [slice(None)] * x.ndim
    for axis, start, end, step in zip(chosen, firsts, as_ints(ends), strides, strict=True):
        # Going backwards from before the first element, Python takes nothing and ONNX takes it.
        slices[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[*slices, ...]


@kernel("Pad", before=11)
def pad_by_attributes(x: Array, *, pads: Ints, value: float, mode: str) -> Result:
    return pad(x, pads, np.array(value, x.dtype), mode=mode)


@kernel("Pad", since=11)
def pad(
    x: Array,
    pads: Array | Ints,
    value: Array | None = None,
    axes: Array | None = None,
    *,
    mode: Any,
) -> Result:
    amounts = as_ints(pads)
    chosen = range(x.ndim) if axes is None else as_ints(axes)
    kept: list[Any] = [slice(None)] * x.ndim
    widths = [(0, 0)] * x.ndim
    sides = zip(chosen, amounts[: len(chosen)], amounts[len(chosen) :], strict=True)
    for axis, before, after in sides:
        size = x.shape[axis]
        new_size = before + size + after
        kept[axis] = slice(max(-before, 0), max(size + min(after, 0), 0))
        # A crop of more than the data goes on into the padding on the other side.
        widths[axis] = (min(max(before, 0), new_size), min(max(after, 0), new_size))
    cropped = x[*kept, ...]
    if mode != "constant":
        return np.pad(cropped, widths, mode) if x.ndim else x
    if value is not None and value.size:
        return padded(cropped, widths, value.reshape(()))
    return padded(cropped, widths, "" if x.dtype.hasobject else 0)


def padded(x: Array, widths: list[tuple[int, int]], fill: Any) -> Array:
    """Return `x` with a constant around it. For small arrays, `np.pad` is ten times slower."""
    if not any(before or after for before, after in widths):
        return x
    sides = list(zip(x.shape, widths, strict=True))
    result = np.full([before + size + after for size, (before, after) in sides], fill, x.dtype)
    result[tuple(slice(before, before + size) for size, (before, _) in sides)] = x
    return result
