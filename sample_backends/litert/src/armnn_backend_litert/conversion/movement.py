"""Operators that reshape, cut, join and pick values."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ..tflite.reading import as_list, damaged
from .builder import NoOnnxFormError, Value
from .operator import Operator, converts
from .scope import to_channels_first, to_channels_last

_TO_THE_END, _TO_THE_START = 2**63 - 1, -(2**63)


def placed_axis(op: Operator, axis: int, rank: int, channels_first: bool = False) -> int:
    """Return where one of the file's axes is in a value of this layout."""
    if not -rank <= axis < rank:
        raise damaged(f"its {op} names axis {axis} of a tensor with {rank}")
    return to_channels_last(rank)[axis] if channels_first else axis % rank


def _as_it_is(op: Operator, position: int = 0) -> tuple[Value, bool]:
    """Return an input in the layout that needs no adapter, and whether that is channels-first."""
    channels_first = op.is_channels_first(position)
    return op.real(position, channels_first), channels_first


def _by_axis(op: Operator, vector: Value, x: Value, channels_first: bool) -> Value:
    """Reorder an argument that has an entry for each of the file's axes."""
    return op.build("Gather", vector, to_channels_first(x.rank)) if channels_first else vector


@converts("RESHAPE")
def _reshape(op: Operator) -> None:
    if op.has(1) and len(op.shape(1)) == 1:
        shape = op.indices(1)
    else:
        stated = as_list(op.options("Reshape").newShape)
        shape = op.build.constant(np.array([] if stated == [0] else stated, np.int64))
    sizes = None if shape.constant is None else shape.constant.tolist()
    if op.is_channels_first(0) and set(op.shape(0)[1:-1]) == {1}:  # both layouts have one order
        x = op.real(0, channels_first=True)
        if sizes in ([x.sizes[0], x.sizes[1]], [-1, x.sizes[1]]):
            op.store(op.move("Flatten", x))
            return
    else:
        x = op.real(0)
    op.store(op.move("Reshape", x, shape, allowzero=int(sizes is None or 0 in sizes)))


@converts("SQUEEZE")
def _squeeze(op: Operator) -> None:
    x, axes = op.real(0), as_list(op.options("Squeeze").squeezeDims)
    op.store(op.move("Squeeze", x, sorted({placed_axis(op, a, x.rank) for a in axes}) or None))


@converts("EXPAND_DIMS")
def _expand_dims(op: Operator) -> None:
    op.store(op.move("Unsqueeze", op.real(0), op.integers(1)))


@converts("TRANSPOSE")
def _transpose(op: Operator) -> None:
    x, channels_first = _as_it_is(op)
    order = [placed_axis(op, axis, x.rank, channels_first) for axis in op.integers(1)]
    op.store(x if order == list(range(x.rank)) else op.move("Transpose", x, perm=order))


@converts("CONCATENATION")
def _concatenation(op: Operator) -> None:
    options, positions = op.options("Concatenation"), range(op.input_count)
    if options.fusedActivationFunction:
        raise NoOnnxFormError("LiteRT's kernels differ on a fused activation here")
    channels_first = op.is_channels_first(*positions)
    parts = [op.real(position, channels_first) for position in positions]
    axis = placed_axis(op, options.axis, parts[0].rank, channels_first)
    op.result(op.build("Concat", *parts, axis=axis), channels_first)


@converts("PACK")
def _pack(op: Operator) -> None:
    axis = op.options("Pack").axis
    parts = [op.move("Unsqueeze", op.real(position), [axis]) for position in range(op.input_count)]
    op.store(op.move("Concat", *parts, axis=axis))


@converts("UNPACK")
def _unpack(op: Operator) -> None:
    x, axis = op.real(0), op.options("Unpack").axis
    for position, part in enumerate(op.build.split(x, op.output_count, axis)):
        part = op.quantized_like(part, x.dequantized_from)
        op.store(op.move("Squeeze", part, [axis]), position=position)


@converts("SPLIT", "SPLIT_V")
def _split(op: Operator) -> None:
    is_even, build = op.name == "SPLIT", op.build
    x, channels_first = _as_it_is(op, 1 if is_even else 0)
    axis = placed_axis(op, op.integers(0 if is_even else 2)[0], x.rank, channels_first)
    if is_even:
        parts = build.split(x, op.output_count, axis)
    else:
        stated = op.integers(1)
        rest = build("Sub", build.size(x, axis), sum(size for size in stated if size >= 0))
        sizes = build.vector(*(rest if size < 0 else size for size in stated))
        parts = build.several("Split", op.output_count, x, sizes, axis=axis)
    for position, part in enumerate(parts):
        op.store(op.quantized_like(part, x.dequantized_from), channels_first, position)


@converts("SLICE")
def _slice(op: Operator) -> None:
    build, (x, channels_first) = op.build, _as_it_is(op)
    starts, sizes = op.indices(1), op.indices(2)
    ends = build("Where", build("Equal", sizes, -1), [_TO_THE_END], build("Add", starts, sizes))
    axes = to_channels_last(x.rank) if channels_first else list(range(x.rank))
    op.store(op.move("Slice", x, starts, ends, axes), channels_first)


@converts("STRIDED_SLICE")
def _strided_slice(op: Operator) -> None:
    options, build, strides = op.options("StridedSlice"), op.build, np.array(op.integers(3))
    rank = len(op.shape(0))

    def flags(mask: int) -> np.ndarray:
        return np.array([bool(mask >> entry & 1) for entry in range(len(strides))], bool)

    ellipsis = flags(options.ellipsisMask)
    new = flags(options.newAxisMask) & ~ellipsis
    cuts = ~ellipsis & ~new
    shrunk = flags(options.shrinkAxisMask) & cuts
    if not strides[cuts].all() or cuts.sum() > rank or ellipsis.sum() > 1:
        raise damaged(f"its {op} has strides or masks that do not fit its input")
    # Where each entry is among the input's axes, and among the result's.
    skipped = np.cumsum(ellipsis) * (rank - cuts.sum())
    axes = (np.cumsum(cuts) - 1 + skipped)[cuts].tolist()
    shrunk_axes = (np.cumsum(cuts) - 1 + skipped)[shrunk].tolist()
    new_axes = (np.cumsum(~ellipsis & ~shrunk) - 1 + skipped)[new].tolist()

    forward = (strides > 0) | shrunk
    starts, ends = op.indices(1), op.indices(2)
    if options.offset:
        ends = build("Add", starts, ends)
    starts = build("Where", flags(options.beginMask), np.where(forward, 0, -1), starts)
    farthest = np.where(forward, _TO_THE_END, _TO_THE_START)
    ends = build("Where", flags(options.endMask), farthest, ends)
    if shrunk.any():
        behind = build("Where", build("Equal", starts, -1), farthest, build("Add", starts, 1))
        ends = build("Where", shrunk, behind, ends)
    if not cuts.all():
        starts, ends = (build("Gather", each, np.flatnonzero(cuts)) for each in (starts, ends))

    channels_first = op.is_channels_first(0) and not shrunk_axes and not new_axes
    y = op.real(0, channels_first)
    if axes:
        axes = [placed_axis(op, axis, rank, channels_first) for axis in axes]
        y = op.move("Slice", y, starts, ends, axes, np.where(shrunk, 1, strides)[cuts])
    if shrunk_axes:
        y = op.move("Squeeze", y, shrunk_axes)
    if new_axes:
        y = op.move("Unsqueeze", y, new_axes)
    op.store(y, channels_first)


@converts("PAD", "PADV2", "MIRROR_PAD")
def _pad(op: Operator) -> None:
    build, (x, channels_first) = op.build, _as_it_is(op)
    is_mirrored = op.name == "MIRROR_PAD"
    if is_mirrored and op.options("MirrorPad").mode == schema.MirrorPadMode.SYMMETRIC:
        op.store(_pad_symmetrically(op, x, channels_first), channels_first)
        return
    pairs = _by_axis(op, op.indices(1), x, channels_first)
    pads = build("Reshape", build("Transpose", pairs, perm=[1, 0]), [-1])
    filler = None
    if op.has(2):
        filler = op.real(2)
        if (
            filler.dequantized_from
            and (integers := filler.dequantized_from[0].constant) is not None
        ):
            filler = build.constant(filler.dequantized_from[1].dequantize(integers))
        filler = build("Reshape", filler, [])
    mode = "reflect" if is_mirrored else "constant"
    op.store(op.move("Pad", x, pads, filler, mode=mode), channels_first)


def _pad_symmetrically(op: Operator, x: Value, channels_first: bool) -> Value:
    """ONNX has no mode that repeats the edge, so reversed slices are joined to each side."""
    counts = op.integers(1)
    for number, (before, after) in enumerate(zip(counts[::2], counts[1::2], strict=True)):
        axis, parts = placed_axis(op, number, x.rank, channels_first), [x]
        if before:
            parts.insert(0, op.move("Slice", x, [before - 1], [_TO_THE_START], [axis], [-1]))
        if after:
            parts.append(op.move("Slice", x, [-1], [-after - 1], [axis], [-1]))
        x = op.move("Concat", *parts, axis=axis) if before or after else x
    return x


@converts("REVERSE_V2")
def _reverse(op: Operator) -> None:
    x, channels_first = _as_it_is(op)
    axes = [placed_axis(op, axis, x.rank, channels_first) for axis in op.integers(1)]
    back = [-1] * len(axes)
    op.store(op.move("Slice", x, back, [_TO_THE_START] * len(axes), axes, back), channels_first)


@converts("REVERSE_SEQUENCE")
def _reverse_sequence(op: Operator) -> None:
    options, x = op.options("ReverseSequence"), op.real(0)
    first = [placed_axis(op, axis, x.rank) for axis in (options.batchDim, options.seqDim)]
    order = [*first, *(axis for axis in range(x.rank) if axis not in first)]
    x = op.move("Transpose", x, perm=order)
    y = op.move("ReverseSequence", x, op.indices(1), batch_axis=0, time_axis=1)
    op.store(op.move("Transpose", y, perm=np.argsort(order).tolist()))


@converts("TILE")
def _tile(op: Operator) -> None:
    x, channels_first = _as_it_is(op)
    op.store(op.move("Tile", x, _by_axis(op, op.indices(1), x, channels_first)), channels_first)


@converts("BROADCAST_TO")
def _broadcast_to(op: Operator) -> None:
    op.store(op.move("Expand", op.real(0), op.indices(1)))


@converts("GATHER")
def _gather(op: Operator) -> None:
    options, x, indices = op.options("Gather"), op.real(0), op.indices(1)
    axis = placed_axis(op, options.axis, x.rank)
    batch_axes = options.batchDims + indices.rank * (options.batchDims < 0)
    if batch_axes == 0:
        op.store(op.move("Gather", x, indices, axis=axis))
        return
    # GatherND picks along the axis that follows those of the batch.
    batch, between, rest = range(batch_axes), range(batch_axes, axis), range(axis + 1, x.rank)
    x = op.move("Transpose", x, perm=[*batch, axis, *between, *rest]) if between else x
    y = op.move("GatherND", x, op.build("Unsqueeze", indices, [-1]), batch_dims=batch_axes)
    if between:
        picked, end = range(batch_axes, indices.rank), indices.rank + len(between)
        order = [*batch, *range(indices.rank, end), *picked, *range(end, y.rank)]
        y = op.move("Transpose", y, perm=order)
    op.store(y)


@converts("GATHER_ND")
def _gather_nd(op: Operator) -> None:
    op.store(op.move("GatherND", op.real(0), op.indices(1)))


@converts("EMBEDDING_LOOKUP")
def _embedding_lookup(op: Operator) -> None:
    op.result(op.build("Gather", op.real(1), op.indices(0)))


@converts("SCATTER_ND")
def _scatter_nd(op: Operator) -> None:
    updates = op.plain(1)
    zeros = op.build("Expand", np.zeros((), updates.dtype), op.indices(2))
    op.store(op.build("ScatterND", zeros, op.indices(0), updates, reduction="add"))


@converts("DYNAMIC_UPDATE_SLICE")
def _dynamic_update_slice(op: Operator) -> None:
    build, x, update = op.build, op.plain(0), op.plain(1)
    sizes = build("Shape", update)
    room = build("Sub", build("Shape", x), sizes)
    before = build("Min", build("Max", op.indices(2), 0), room)
    pads = build.vector(before, build("Sub", room, before))
    is_updated = build("Pad", build("Expand", np.uint8(1), sizes), pads)
    op.store(build("Where", build.cast(is_updated, np.bool_), build("Pad", update, pads), x))


@converts("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def _depth_and_space(op: Operator) -> None:
    name = "DepthToSpace" if op.name == "DEPTH_TO_SPACE" else "SpaceToDepth"
    (size,) = op.positive(op.options(name).blockSize)
    op.store(op.move(name, op.real(0, channels_first=True), blocksize=size), channels_first=True)


@converts("SPACE_TO_BATCH_ND")
def _space_to_batch(op: Operator) -> None:
    build, block, pads = op.build, op.positive(*op.integers(1)), op.integers(2)
    x = op.move("Pad", op.real(0), [0, *pads[::2], 0, 0, *pads[1::2], 0])
    channels = build.size(x, -1)
    counts = [_divided(op, build.size(x, 1 + axis), size) for axis, size in enumerate(block)]
    cut = [each for pair in zip(counts, block, strict=True) for each in pair]
    y = op.move("Reshape", x, build.vector(-1, *cut, channels))
    last = 2 * len(block) + 1
    y = op.move("Transpose", y, perm=[*range(2, last, 2), 0, *range(1, last, 2), last])
    op.store(op.move("Reshape", y, build.vector(-1, *counts, channels)))


@converts("BATCH_TO_SPACE_ND")
def _batch_to_space(op: Operator) -> None:
    build, block, crops = op.build, op.positive(*op.integers(1)), op.integers(2)
    x, count = op.real(0), len(block)
    sizes, channels = [build.size(x, 1 + axis) for axis in range(count)], build.size(x, -1)
    y = op.move("Reshape", x, build.vector(*block, -1, *sizes, channels))
    paired = [each for axis in range(count) for each in (count + 1 + axis, axis)]
    y = op.move("Transpose", y, perm=[count, *paired, 2 * count + 1])
    grown = [build("Mul", size, factor) for size, factor in zip(sizes, block, strict=True)]
    y = op.move("Reshape", y, build.vector(-1, *grown, channels))
    ends = [-crop or _TO_THE_END for crop in crops[1::2]]
    op.store(op.move("Slice", y, crops[::2], ends, list(range(1, count + 1))))


def _divided(op: Operator, size: Value, divisor: int) -> Value:
    if size.constant is None:
        return op.build("Div", size, divisor)
    return op.build.constant(size.constant // divisor)
