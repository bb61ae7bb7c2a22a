"""Blocks that move or pick elements, or compute with shapes."""

import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from armnn.testing.generation.graphs.builder import FLOAT, GraphBuilder, Value, block, require

_INT64 = np.iinfo(np.int64)


@block(4)
def transpose(g: GraphBuilder, x: Value) -> Value:
    require(x.rank > 1)
    swapped = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    return g.layer("Transpose", x, perm=g.choice([swapped, g.permutation(range(x.rank)), None]))


@block(3)
def reshape(g: GraphBuilder, x: Value) -> Value:
    """Join two axes, cut one in two, or exchange two lengths."""
    axis = g.some_axis(x) % x.rank
    require(all(0 not in shape[axis:] for shape in x.shapes))
    later = [x.size(each) if x.is_fixed(each) else -1 for each in range(axis, x.rank)]
    way = g.choice(["join", "cut", "exchange"])
    if way == "cut":
        part = g.choice([n for n in (1, 2, 3, 4) if x.size(axis) % n == 0])
        later[:1] = [part, later[0] // part]
    elif way == "join":
        later[:2] = [-1 if -1 in later[:2] else math.prod(later[:2])]
    else:
        later[:2] = later[:2][::-1]
    require(later.count(-1) <= all(0 not in shape for shape in x.shapes))
    earlier = [x.size(each) if x.is_fixed(each) and g.chance() else 0 for each in range(axis)]
    return g.layer("Reshape", x, shape=earlier + later)


def reshape_like(g: GraphBuilder, x: Value, model: Value) -> Value:
    require(all(0 not in shape for shape in model.shapes))
    return g.layer("Reshape", x, g.layer("Shape", model), result=model.shapes)


@block(3)
def change_rank(g: GraphBuilder, x: Value) -> Value:
    ones = [axis for axis in range(x.rank) if set(x.sizes(axis)) == {1}]
    if ones and g.chance(0.6):
        return g.layer("Squeeze", x, axes=[g.signed(g.choice(ones), x.rank)])
    if g.chance(0.3):
        return g.layer("Flatten", x, axis=g.some_axis(x))
    require(x.rank < 5)
    return g.layer("Unsqueeze", x, axes=[g.axis(x.rank + 1)])


@block(3)
def concat(g: GraphBuilder, x: Value) -> Value:
    axis = g.some_axis(x)

    def across(value: Value) -> list[list[int]]:
        return [value.sizes(each) for each in range(value.rank) if each != axis % x.rank]

    def fits(other: Value) -> bool:
        return other.rank == x.rank and across(other) == across(x)

    parts = [x, *(g.earlier(fits) for _ in range(g.choice([1, 1, 2, 0])))]
    return g.layer("Concat", *g.permutation(parts), axis=axis)


def split(g: GraphBuilder, x: Value, axis: int) -> list[Value]:
    size = x.size(axis)
    require(size > 1)
    first = g.choice([size // 2, size // 2, 1, size - 1])
    return g.layers("Split", x, split=[first, size - first], axis=axis, outputs=2)


@block(2)
def _split(g: GraphBuilder, x: Value) -> Value:
    axis = g.some_axis(x)
    first, second = g.permutation(split(g, x, axis))
    way = g.choice(["one", "gate", "join"])
    if way == "gate":
        return g.layer("Mul", first, g.layer("Sigmoid", second))
    if way == "join":
        return g.layer("Concat", first, second, axis=g.usually(axis, g.some_axis(x)))
    return first


@block(3)
def slice_(g: GraphBuilder, x: Value) -> Value:
    axes = g.some_axes(x)[:2]
    end, start = int(_INT64.max), int(_INT64.min)
    forms = [(0, end, 1), (1, end, 1), (0, -1, 1), (0, end, 2), (1, end, 2), (-1, start, -1)]
    forms += [(0, 2, 1), (-2, 99, 1), (-1, 0, -2)]
    starts, ends, steps = map(list, zip(*(g.choice(forms) for _ in axes), strict=True))
    y = g.layer("Slice", x, starts=starts, ends=ends, axes=axes, steps=steps)
    require(0 not in y.shapes[0])
    return y


@block(2)
def gather(g: GraphBuilder, x: Value) -> Value:
    axis = g.some_axis(x)
    size = min(x.sizes(axis))
    require(size)
    shape = g.choice([(), (1,), (size,), (3,), (2, 2)])
    dtype = g.choice([np.int64, np.int32])
    picks = [g.tensor(shape, -size * g.chance(), size - 1, dtype=dtype) for _ in x.shapes]
    indices = g.input(picks) if g.chance(0.3) else g.usually(picks[0], np.arange(size))
    return g.layer("Gather", x, indices, axis=axis)


@block(2)
def pad(g: GraphBuilder, x: Value) -> Value:
    require(x.rank and all(0 not in shape for shape in x.shapes))
    axes = g.usually(range(min(2, x.rank - 1), x.rank), range(x.rank))
    mode = g.usually(None, "edge", "reflect")
    pads = [0] * 2 * x.rank
    for axis in axes:
        most = min(2, min(x.sizes(axis)) - 1) if mode == "reflect" else 2
        least = -1 if not mode and min(x.sizes(axis)) > 2 and g.chance(0.1) else 0
        pads[axis], pads[x.rank + axis] = g.integer(least, most), g.integer(least, most)
    value = None if mode else g.usually(g.optional(0.0), 1.5, -2.0)
    return g.layer("Pad", x, pads=pads, constant_value=value, mode=mode)


@block(2)
def repeat(g: GraphBuilder, x: Value) -> Value:
    if x.rank and g.chance(0.4):
        return g.layer("Tile", x, repeats=[g.usually(1, 2, 3) for _ in range(x.rank)])
    shape = [g.length() if set(x.sizes(axis)) == {1} else 1 for axis in range(x.rank)]
    return g.layer("Expand", x, shape=[g.length()] * (x.rank < 3) + shape)


@block(1)
def _rearrange(g: GraphBuilder, x: Value) -> Value:
    op = g.choice(["DepthToSpace", "SpaceToDepth", "Trilu", "ScatterND"])
    if op == "Trilu":
        return g.layer(op, x, k=g.optional(1, -1), upper=g.optional(0))
    if op == "ScatterND":
        require(min(x.sizes(0)))
        updates = g.random_input(tuple((1, *shape[1:]) for shape in x.shapes))
        return g.layer(op, x, np.array([[g.choice([0, -1])]], np.int64), updates)
    if op == "DepthToSpace":
        require(x.size(1) % 4 == 0)
        return g.layer(op, x, blocksize=2, mode=g.optional("CRD"))
    require(all(size % 2 == 0 for size in x.sizes(2) + x.sizes(3)))
    return g.layer(op, x, blocksize=2)


@block(3)
def _from_the_shape(g: GraphBuilder, x: Value) -> Value:
    """What exports compute from a shape, and engines try to foresee."""
    way = g.choice(["flatten", "divide", "positions", "fill", "expand"])
    if way == "flatten":
        return reshape_like(g, g.layer("Tanh", g.layer("Flatten", x, axis=g.some_axis(x))), x)
    require(x.rank)
    shape = g.layer("Shape", x)
    if way == "expand":
        return g.layer(
            "Expand", g.layer("ReduceSum", x, axes=g.some_axes(x)), shape, result=x.shapes
        )
    if way == "fill":
        shapes = x.shapes
        if g.chance(0.3):
            flags = g.layer("Cast", shape, to=TensorProto.BOOL)
            shape = g.layer("Cast", flags, to=TensorProto.INT64)
            shapes = tuple(tuple(min(size, 1) for size in each) for each in shapes)
        value = numpy_helper.from_array(np.array([g.choice([1, 0, 0.5])], FLOAT))
        node = helper.make_node("ConstantOfShape", [shape.name], [], value=value)
        return g.layer(g.choice(["Add", "Mul"]), x, *g.add(node, [(FLOAT, shapes)]))
    axis = g.some_axis(x) if way == "divide" else -1
    size = g.layer("Gather", shape, np.array(axis, np.int64))
    if way == "divide":
        if g.chance():
            size = g.layer(g.choice(["Div", "Mul", "Sub", "Mod"]), size, np.array(3, np.int64))
        count = g.layer("Cast", size, to=TensorProto.FLOAT)
        return g.layer("Div", x, g.layer("Add", count, 3.5))
    lengths = tuple((length,) for length in x.sizes(-1))
    positions = g.layer("Range", np.array(0, np.int64), size, np.array(1, np.int64), result=lengths)
    return g.layer("Add", x, g.layer("Sin", g.layer("Cast", positions, to=TensorProto.FLOAT)))
