"""Recipes for the operators that move, pick or count elements."""

import math

import numpy as np
from onnx import TensorProto, numpy_helper

from armnn.ir.graph import Array
from armnn.testing.generation.draw import Shape
from armnn.testing.generation.recipes import NUMBERS, recipe
from armnn.testing.generation.sketch import Sketch

_INT64 = np.iinfo(np.int64)


def _replaced(shape: Shape, axis: int, size: int) -> Shape:
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)


def _indices(draw: Sketch, shape: Shape, size: int, *, any_width: bool = True) -> Array:
    dtype = draw.choice([np.int64, np.int32]) if any_width else np.int64
    low = -size if draw.opset >= 11 and draw.chance() else 0
    return draw.tensor(shape, low, size - 1, dtype=dtype)


def _within(draw: Sketch, shape: Shape) -> Shape:
    """Return the shape, or a smaller one."""
    return tuple(draw.integer(1, size) for size in shape) if draw.chance(0.3) else shape


@recipe("Size")
def _size(draw: Sketch) -> None:
    draw.layer(draw.tensor(draw.shape()))


@recipe("Shape")
def _shape(draw: Sketch) -> None:
    x = draw.tensor(draw.shape())
    draw.layer(x, start=draw.optional(1, -2, -9), end=draw.optional(2, -1, 9))


@recipe("NonZero")
def _non_zero(draw: Sketch) -> None:
    if draw.dtype.hasobject:
        draw.dtype = np.dtype(np.float32)
    draw.layer(draw.tensor(draw.shape(1, 4), -1, 1))


@recipe("Reshape")
def _reshape(draw: Sketch) -> None:
    shape = draw.shape(may_be_empty=draw.offers("allowzero"))
    target = draw.permutation(shape)
    if len(target) > 1 and draw.chance():
        target[:2] = [target[0] * target[1]]
    if draw.chance(0.3):
        target.append(1)
    allow_zero = 1 if 0 in shape else draw.optional(1)
    if target and 0 not in shape:
        if not allow_zero and shape[:1] == (target[0],) and draw.chance():
            target[0] = 0
        if draw.chance():
            target[draw.integer(0, len(target) - 1)] = -1
    draw.layer(draw.anything(shape), shape=target, allowzero=allow_zero)


@recipe("Flatten")
def _flatten(draw: Sketch) -> None:
    shape = draw.shape(1)
    axis = len(shape) if draw.chance(0.1) else draw.axis(len(shape))
    draw.layer(draw.anything(shape), axis=axis if draw.chance(0.8) else None)


@recipe("Transpose")
def _transpose(draw: Sketch) -> None:
    shape = draw.shape(1)
    order = draw.permutation(range(len(shape))) if draw.chance(0.8) else None
    draw.layer(draw.anything(shape), perm=order)


@recipe("Squeeze")
def _squeeze(draw: Sketch) -> None:
    shape = draw.shape(1)
    axes = draw.axes(len(shape))
    for axis in axes:
        shape = _replaced(shape, axis, 1)
    draw.layer(draw.anything(shape), axes=axes if draw.chance(0.8) else None)


@recipe("Unsqueeze")
def _unsqueeze(draw: Sketch) -> None:
    shape, added = draw.shape(0, 3), draw.integer(1, 2)
    draw.layer(draw.anything(shape), axes=draw.axes(len(shape) + added, added)[:added])


@recipe("Concat")
def _concat(draw: Sketch) -> None:
    shape = draw.shape(1, 4)
    axis = draw.axis(len(shape))
    sizes = [draw.size(may_be_empty=True, most=9) for _ in range(draw.choice([2, 1, 2, 3]))]
    draw.layer(*(draw.anything(_replaced(shape, axis, size)) for size in sizes), axis=axis)


@recipe("Split")
def _split(draw: Sketch) -> None:
    shape = draw.shape(1, 4, may_be_empty=False)
    axis = draw.axis(len(shape)) if draw.chance(0.8) else None
    count, is_listed = draw.choice([2, 1, 3]), draw.chance()
    if is_listed:
        sizes = [draw.size(may_be_empty=True, most=9) for _ in range(count)]
    else:
        sizes = [draw.size(2, most=9)] * count
        if count > 1 and draw.offers("num_outputs") and draw.chance():
            sizes[-1] -= 1
    x = draw.anything(_replaced(shape, axis or 0, sum(sizes)))
    split, num_outputs = (sizes, None) if is_listed else (None, count)
    draw.layer(x, split=split, num_outputs=num_outputs, axis=axis, outputs=count)


@recipe("Slice")
def _slice(draw: Sketch) -> None:
    shape = draw.shape(1, 4, may_be_empty=False)
    axes = draw.axes(len(shape)) if draw.chance(0.8) else None
    has_steps = draw.offers("steps") and draw.chance(0.7)
    starts, ends, steps = [], [], []
    for size in shape if axes is None else [shape[axis] for axis in axes]:
        step = draw.choice([1, 2, -1, 3, -2]) if has_steps else 1
        # ONNX's versions differ on where a backward slice starts that begins before the axis.
        start = draw.integer(-2 * size if step > 0 else 0, size + 1) if draw.chance(0.2) else None
        start = draw.integer(0, size - 1) if start is None else start
        starts.append(start - size if draw.chance(0.3) else start)
        open_end = int(_INT64.max if step > 0 else _INT64.min)
        ends.append(draw.choice([open_end, draw.integer(0, size + 2), -draw.integer(1, size + 2)]))
        steps.append(step)
    x = draw.anything(shape)
    draw.layer(x, starts=starts, ends=ends, axes=axes, steps=steps if has_steps else None)


@recipe("Pad")
def _pad(draw: Sketch) -> None:
    shape = draw.shape(1, 4, may_be_empty=False)
    mode = draw.optional("constant", "edge", "reflect", *["wrap"] * (draw.opset >= 19))
    is_constant = mode in (None, "constant")
    axes = draw.axes(len(shape)) if draw.offers("axes") and draw.chance() else None
    sizes = shape if axes is None else [shape[axis] for axis in axes]
    most = [2 if is_constant or mode == "edge" else min(2, size - 1) for size in sizes]
    pads = [draw.integer(0, limit) for limit in most * 2]
    if sizes[-1] > (1 if is_constant else 3) and draw.chance(0.2):
        pads[draw.choice([-1, len(sizes) - 1])] = -1
    has_value = draw.dtype.hasobject or (is_constant and draw.chance())
    value = np.array("-" if draw.dtype.hasobject else 7, draw.dtype) if has_value else None
    x = draw.anything(shape)
    draw.layer(x, pads=pads, constant_value=value, value=value, axes=axes, mode=mode)


@recipe("Expand")
def _expand(draw: Sketch) -> None:
    shape = draw.shape()
    draw.layer(draw.anything(draw.broadcastable_to(shape)), shape=draw.broadcastable_to(shape))


@recipe("Tile")
def _tile(draw: Sketch) -> None:
    shape = draw.shape(1, 4)
    draw.layer(draw.anything(shape), repeats=[draw.choice([1, 2, 3, 1, 2, 0]) for _ in shape])


@recipe("Gather")
def _gather(draw: Sketch) -> None:
    shape = draw.shape(1, 4, may_be_empty=False)
    axis = draw.axis(len(shape)) if draw.chance(0.8) else None
    picks = tuple(min(size, 5) for size in draw.shape(0, 2))
    draw.layer(draw.anything(shape), _indices(draw, picks, shape[axis or 0]), axis=axis)


@recipe("GatherElements")
def _gather_elements(draw: Sketch) -> None:
    shape = draw.shape(1, 4, may_be_empty=False)
    axis = draw.axis(len(shape))
    indices = _indices(draw, _replaced(_within(draw, shape), axis, draw.size(most=9)), shape[axis])
    draw.layer(draw.anything(shape), indices, axis=axis)


@recipe("GatherND")
def _gather_nd(draw: Sketch) -> None:
    shape = draw.shape(1, 4, may_be_empty=False)
    batch = draw.integer(0, len(shape) - 1) if draw.offers("batch_dims") else 0
    depth = draw.integer(1, len(shape) - batch)
    picks = (*shape[:batch], draw.size(most=9), depth)
    indices = _indices(draw, picks, min(shape[batch : batch + depth]), any_width=False)
    draw.layer(draw.anything(shape), indices, batch_dims=batch or None)


def _reduction(draw: Sketch) -> str | None:
    if not draw.offers("reduction") or draw.dtype.kind in "Ob":
        return None
    return draw.optional("add", "mul", *["max", "min"] * (draw.opset >= 18))


@recipe("Scatter ScatterElements")
def _scatter_elements(draw: Sketch) -> None:
    shape = draw.shape(1, 4, may_be_empty=False)
    axis = draw.axis(len(shape))
    picks = _replaced(_within(draw, shape), axis, draw.integer(1, min(3, shape[axis])))
    reduction = _reduction(draw)
    if reduction:
        indices = _indices(draw, picks, shape[axis])
    else:
        indices = draw.distinct_indices(picks, shape[axis], axis % len(shape))
    draw.layer(draw.tensor(shape), indices, draw.tensor(picks), axis=axis, reduction=reduction)


@recipe("ScatterND")
def _scatter_nd(draw: Sketch) -> None:
    shape = draw.shape(1, 4, may_be_empty=False)
    depth = draw.integer(1, len(shape))
    places = math.prod(shape[:depth])
    reduction = _reduction(draw)
    if reduction:  # without one, two updates of one element have no defined order
        flat = draw.tensor(draw.choice([(3,), (), (2, 2), (0,)]), 0, places - 1, dtype=np.int64)
    else:
        flat = draw.distinct_indices((draw.integer(1, min(5, places)),), places, 0)
    indices = np.stack(np.unravel_index(flat, shape[:depth]), axis=-1).astype(np.int64)
    if draw.chance(0.3):
        indices -= shape[:depth]
    updates = draw.tensor((*flat.shape, *shape[depth:]))
    draw.layer(draw.tensor(shape), indices, updates, reduction=reduction)


@recipe("DepthToSpace SpaceToDepth")
def _blocks(draw: Sketch) -> None:
    block = draw.choice([2, 3])
    batch, channels, height, width = (draw.size(most=5) for _ in range(4))
    if draw.op == "DepthToSpace":
        shape = (batch, channels * block**2, height, width)
    else:
        shape = (batch, channels, height * block, width * block)
    draw.layer(draw.anything(shape), blocksize=block, mode=draw.optional("CRD", "DCR"))


@recipe("Trilu")
def _trilu(draw: Sketch) -> None:
    if draw.dtype.hasobject:
        draw.dtype = np.dtype(np.float32)
    x = draw.anything(draw.shape(2, 4))
    draw.layer(x, k=draw.optional(0, 1, -1, 7, -7), upper=draw.optional(0))


@recipe("ConstantOfShape")
def _constant_of_shape(draw: Sketch) -> None:
    dtype = draw.optional(np.float32, np.int64, np.int32, np.float16, np.float64, np.uint8, bool)
    value = None if dtype is None else numpy_helper.from_array(np.array([3], dtype))
    draw.layer(input=draw.shape(), value=value)


@recipe("Range")
def _range(draw: Sketch) -> None:
    start, limit = draw.choice([0, 3, -4]), draw.choice([5, 0, 12, -7])
    delta = draw.choice([1, 2, -1, -3, *[0.75] * (draw.dtype.kind == "f")])
    bounds = {"start": start, "limit": limit, "delta": delta}
    draw.layer(outputs=1, **{name: np.array(value, draw.dtype) for name, value in bounds.items()})


@recipe("OneHot", typed_input=2)
def _one_hot(draw: Sketch) -> None:
    shape, depth = draw.shape(1, 3, may_be_empty=False), draw.size(most=9)
    axis = draw.axis(len(shape) + 1) if draw.chance() else None
    values = np.array(["off", "on"] if draw.dtype.hasobject else [0, 5], draw.dtype)
    indices = _indices(draw, shape, depth + 2 * (draw.opset >= 11 and draw.chance(0.3)))
    draw.layer(indices, depth=depth, values=values, axis=axis)


@recipe("Unique", types=NUMBERS)
def _unique(draw: Sketch) -> None:
    shape = tuple(min(size, 4) for size in draw.shape(1, 3, may_be_empty=False))
    x = draw.tensor(shape, 0, 2, dtype=np.int8).astype(draw.dtype)
    axis = draw.axis(len(shape)) if draw.chance() else None
    draw.layer(x, axis=axis, sorted=draw.optional(0), outputs=draw.integer(1, 4))


@recipe("Compress")
def _compress(draw: Sketch) -> None:
    shape = draw.shape(1, 4, may_be_empty=False)
    axis = draw.axis(len(shape)) if draw.chance() else None
    condition = draw.tensor((draw.integer(1, shape[axis or 0]),), dtype=bool)
    draw.layer(draw.anything(shape), condition, axis=axis)


@recipe("EyeLike", types=NUMBERS)
def _eye_like(draw: Sketch) -> None:
    dtype = draw.optional(TensorProto.FLOAT, TensorProto.INT64)
    draw.layer(draw.tensor(draw.shape(2, 2)), k=draw.optional(1, -1, 3, -3), dtype=dtype)


@recipe("ReverseSequence")
def _reverse_sequence(draw: Sketch) -> None:
    shape, time = draw.shape(2, 4, may_be_empty=False), draw.integer(0, 1)
    lengths = draw.tensor((shape[1 - time],), 1, shape[time], dtype=np.int64)
    draw.layer(draw.anything(shape), lengths, time_axis=time, batch_axis=1 - time)


@recipe("CenterCropPad", types=NUMBERS)
def _center_crop_pad(draw: Sketch) -> None:
    shape = draw.shape(1, 4, may_be_empty=False)
    axes = draw.axes(len(shape)) if draw.chance() else None
    draw.layer(draw.anything(shape), shape=[draw.integer(1, 6) for _ in axes or shape], axes=axes)


@recipe("SplitToSequence")
def _split_to_sequence(draw: Sketch) -> None:
    split = draw.optional(np.array(3, np.int64), np.array([1, 3], np.int64))
    keepdims = draw.optional(0) if split is None else None
    draw.layer(draw.anything((4, 4)), split=split, axis=draw.axis(2), keepdims=keepdims)


@recipe("TensorScatter", types=NUMBERS)
def _tensor_scatter(draw: Sketch) -> None:
    shape = draw.shape(3, 4, may_be_empty=False)
    axis, mode = draw.optional(1, -2), draw.optional("circular")
    room = shape[axis or -2]
    length = draw.integer(1, room)
    starts = draw.tensor(shape[:1], 0, room - (1 if mode else length), dtype=np.int64)
    data = [draw.tensor(shape), draw.tensor(_replaced(shape, axis or -2, length))]
    draw.layer(*data, draw.optional(starts), axis=axis, mode=mode)
