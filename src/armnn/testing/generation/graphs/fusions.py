"""Blocks that engines fuse or simplify, and near misses of them that they must leave alone."""

import math
from collections.abc import Callable

import numpy as np
import onnx

from armnn.testing.generation.graphs import arithmetic, movement, neural
from armnn.testing.generation.graphs.arithmetic import commuted, companion, factor
from armnn.testing.generation.graphs.builder import Block, GraphBuilder, Value, block, require


def scalar(g: GraphBuilder, usual: float) -> Value:
    """Return a constant of a formula: now and then a different one, or one with axes."""
    value = g.usually(usual, usual, usual * 1.01, usual * 1.5)
    return g.constant(np.full(g.usually((), (1,), (1, 1, 1)), value, np.float32))


def _same(g: GraphBuilder, x: Value) -> Value:
    """Return the value that a formula reads again, or seldom another one."""
    return companion(g, x) if g.chance(0.06) else x


def _reducer(g: GraphBuilder, x: Value) -> Callable[[str, Value], Value]:
    """Return a function for the reductions of one formula, which mostly agree on their axes."""
    axes = [g.signed(x.rank - 1, x.rank)] if x.rank and g.chance(0.6) else g.some_axes(x)
    keepdims = g.choice([None, 1, 1, 0])

    def reduce(op: str, value: Value) -> Value:
        if g.chance(0.1):
            return g.layer(op, value, axes=g.some_axes(value), keepdims=g.choice([0, 1]))
        return g.layer(op, value, axes=axes, keepdims=keepdims)

    return reduce


def _square(g: GraphBuilder, x: Value) -> Value:
    return g.layer("Pow", x, g.usually(2.0, 2.0, 4.0)) if g.chance(0.7) else g.layer("Mul", x, x)


def _over_root(g: GraphBuilder, x: Value, square: Value) -> Value:
    epsilon = g.constant(g.choice([1e-5, 1e-3, 0.1]), np.float32)
    way = g.usually("inside", "outside", "Max", "Pow", "Reciprocal", "one")
    if way == "outside":
        return g.layer("Div", x, g.layer("Add", g.layer("Sqrt", square), epsilon))
    square = commuted(g, "Max" if way == "Max" else "Add", square, epsilon)
    if way == "Pow":
        return commuted(g, "Mul", x, g.layer("Pow", square, -0.5))
    root = g.layer("Sqrt", square)
    if way in ("Reciprocal", "one"):
        inverse = g.layer("Div", 1.0, root) if way == "one" else g.layer(way, root)
        return commuted(g, "Mul", x, inverse)
    return g.layer("Div", x, root)


def _affine(g: GraphBuilder, x: Value, axis: int = -1) -> Value:
    if g.chance(0.85):
        x = commuted(g, "Mul", x, factor(g, x, axis))
    return commuted(g, g.usually("Add", "Sub"), x, factor(g, x, axis)) if g.chance(0.7) else x


@block(4)
def _spelled_layer_norm(g: GraphBuilder, x: Value) -> Value:
    x = commuted(g, "Add", x, companion(g, x)) if g.chance(0.3) else x
    reduce = _reducer(g, x)
    mean = reduce("ReduceMean", x)
    centred = g.layer("Sub", *g.usually((_same(g, x), mean), (mean, x)))
    again = g.layer("Sub", x, mean) if g.chance(0.2) else centred
    variance = reduce(g.usually("ReduceMean", "ReduceMean", "ReduceSum"), _square(g, again))
    return _affine(g, _over_root(g, _same(g, centred), variance))


@block(3)
def _spelled_rms_or_l2_norm(g: GraphBuilder, x: Value) -> Value:
    x = commuted(g, "Add", x, companion(g, x)) if g.chance(0.2) else x
    reduce = _reducer(g, x)
    if g.chance(0.2):
        length = g.layer(g.choice(["Max", "Add", "Clip"]), reduce("ReduceL2", x), 1e-3)
        return g.layer("Div", _same(g, x), length)
    square = reduce(g.choice(["ReduceMean", "ReduceMean", "ReduceSum"]), _square(g, x))
    return _affine(g, _over_root(g, _same(g, x), square))


@block(1)
def _spelled_group_norm(g: GraphBuilder, x: Value) -> Value:
    require(x.rank > 2 and all(math.prod(shape[2:]) > 2 and shape[0] for shape in x.shapes))
    groups = g.choice([n for n in (1, 2, 3, x.size(1)) if x.size(1) % n == 0])
    grouped = g.layer("Reshape", x, shape=[0, groups, -1])
    gain, bias = (np.full(groups, g.usually(usual, 0.5), np.float32) for usual in (1.0, 0.0))
    normalized = g.layer("InstanceNormalization", grouped, gain, bias)
    if g.is_symbolic:
        return _affine(g, movement.reshape_like(g, normalized, x), 1)
    return _affine(g, g.layer("Reshape", normalized, shape=list(x.shapes[0])), 1)


@block(3)
def _sum_then_norm(g: GraphBuilder, x: Value) -> Value:
    if g.chance(0.4):
        x = commuted(g, "Add", x, factor(g, x, -1))
    return neural.layer_norm(g, commuted(g, "Add", x, companion(g, x)))


@block(2)
def _spelled_softmax(g: GraphBuilder, x: Value) -> Value:
    x = g.layer("Clip", x, -8.0, 8.0)
    reduce = _reducer(g, x)
    if g.chance(0.7):
        x = g.layer("Sub", x, reduce(g.usually("ReduceMax", "ReduceMin"), x))
    powers = g.layer("Exp", x)
    total = reduce(g.usually("ReduceSum", "ReduceMean"), powers)
    if g.chance(0.25):
        return g.layer("Sub", _same(g, x), g.layer("Log", total))
    y = g.layer("Div", _same(g, powers), total)
    return g.layer("Log", g.layer("Abs", y)) if g.chance(0.1) else y


@block(4)
def spelled_gelu(g: GraphBuilder, x: Value) -> Value:
    x = commuted(g, "Add", x, factor(g, x, -1)) if g.chance(0.3) else x
    if g.chance(0.6):
        op, root = g.choice([("Div", math.sqrt(2)), ("Mul", math.sqrt(0.5))])
        curve = g.layer("Erf", g.layer(op, _same(g, x), scalar(g, root)))
    else:
        if g.chance(0.7):
            cube = g.layer("Pow", _same(g, x), g.usually(3.0, 2.0))
        else:
            cube = commuted(g, "Mul", g.layer("Mul", x, x), _same(g, x))
        inner = commuted(g, "Add", _same(g, x), commuted(g, "Mul", cube, scalar(g, 0.044715)))
        curve = g.layer("Tanh", commuted(g, "Mul", inner, scalar(g, math.sqrt(2 / math.pi))))
    gate = commuted(g, "Add", curve, scalar(g, 1))
    first, second, third = g.permutation([_same(g, x), scalar(g, 0.5), gate])
    return commuted(g, "Mul", g.layer("Mul", first, second), third)


@block(4)
def spelled_activation(g: GraphBuilder, x: Value) -> Value:
    way = g.choice(["swish", "swish", "hard", "hard", "mish", "softplus", "leaky", "clip", "sign"])
    if way == "swish":
        inner = commuted(g, "Mul", x, g.usually(scalar(g, 1.702), factor(g, x)))
        gate = g.layer(g.usually("Sigmoid", "HardSigmoid"), g.choice([x, inner]))
    elif way == "hard":
        gate = commuted(g, "Add", x, scalar(g, 3))
        if g.chance():
            gate = g.layer("Clip", gate, g.usually(0.0, -1.0), g.usually(6.0, 4.0))
        else:
            gate = g.layer("Relu", gate) if g.chance() else commuted(g, "Max", gate, scalar(g, 0))
            gate = commuted(g, "Min", gate, scalar(g, 6))
        op, sixth = g.choice([("Div", 6), ("Mul", 1 / 6)])
        if g.chance():
            return g.layer(op, g.choice([gate, commuted(g, "Mul", x, gate)]), scalar(g, sixth))
        gate = g.layer(op, gate, scalar(g, sixth))
    elif way == "mish":
        gate = g.layer("Tanh", g.layer("Softplus", x))
    elif way == "softplus":
        powers = g.layer("Exp", g.layer("Min", x, 9.0))
        return g.layer("Log", commuted(g, "Add", powers, scalar(g, 1)))
    elif way == "leaky":
        slopes: list[Value | float] = [0.1, 1.5, -0.5, factor(g, x)]
        slope = g.choice(slopes)
        return commuted(g, g.usually("Max", "Min"), _same(g, x), commuted(g, "Mul", x, slope))
    elif way == "clip":
        first, second = g.permutation(["Max", "Min"])
        return commuted(g, second, commuted(g, first, x, g.choice([0.0, 1.0])), 0.5)
    else:
        return g.layer("Div", _same(g, x), commuted(g, "Add", g.layer("Abs", x), scalar(g, 1)))
    return commuted(g, "Mul", _same(g, x), gate)


_BEFORE = [movement.pad] * 2 + [arithmetic.scale, arithmetic.shift, movement.transpose]
_CORES = [neural.conv, neural.mat_mul, arithmetic.reduction] * 2
_CORES += [neural.conv, neural.conv_transpose, neural.pool, neural.pool, arithmetic.softmax]
_AFTER = [arithmetic.scale, arithmetic.shift, arithmetic.activation] * 3
_AFTER += [arithmetic.join, arithmetic.join, arithmetic.reciprocal, neural.batch_norm]
_AFTER += [movement.transpose, movement.change_rank, spelled_activation, spelled_gelu]


def _one_of(g: GraphBuilder, blocks: list[Block], x: Value) -> Value:
    return g.attempt(lambda: g.choice(blocks)(g, x), 4)


@block(18)
def _with_neighbours(g: GraphBuilder, x: Value) -> Value:
    """Engines fold a pad, a scale or an activation into the heavy layer beside it."""
    if g.chance():
        x = _one_of(g, _BEFORE, x)
    x = _one_of(g, _CORES, x)
    for _ in range(g.integer(1, 3)):
        x = _one_of(g, _AFTER, x)
    return x


@block(2)
def _quantized(g: GraphBuilder, x: Value) -> Value:
    inner = [neural.conv, neural.mat_mul, neural.pool, arithmetic.activation, arithmetic.join]
    x = _one_of(
        g, [*inner, movement.transpose, movement.concat], arithmetic.quantize_and_back(g, x)
    )
    return arithmetic.quantize_and_back(g, x)


@block(3)
def _quantized_network(g: GraphBuilder, x: Value) -> Value:
    """Engines run layers in integers where both the values and the weights are quantized."""
    x = arithmetic.quantize_and_back(g, x)
    for _ in range(g.integer(1, 2)):
        y = _with_quantized_weights(g, x)
        if g.chance(0.4):
            y = arithmetic.activation(g, y)
        y = arithmetic.quantize_and_back(g, y)
        if g.chance():
            y = g.layer("Add", x, y) if x.shapes == y.shapes else _one_of(g, _MERGED, y)
            y = arithmetic.quantize_and_back(g, y)
        x = y
    return x


def _with_quantized_weights(g: GraphBuilder, x: Value) -> Value:
    require(x.rank > 1)
    attributes = neural.window(g, x, dilates=True) if x.rank > 2 and g.chance(0.7) else {}
    if attributes:
        groups = g.usually(1, x.size(1))
        features = g.choice([x.size(1), groups * g.length()])
        shape, axis = (features, x.size(1) // groups, *attributes["kernel_shape"]), 0
    else:
        shape, axis = (x.size(-1), g.choice([x.size(-1), g.length()])), 1
    require(0 < math.prod(shape) <= 10_000)
    largest = g.choice([63, 63, 127])  # without VNNI, x86 saturates on products with all 8 bits
    step = 1.5 / largest / math.sqrt(math.prod(shape) / shape[axis])
    scales = step * g.tensor(shape[axis : axis + 1] if g.chance() else (), 0.5, 1.5)
    integers = g.tensor(shape, -largest, largest, dtype=np.int8)
    zeros = np.full(scales.shape, g.usually(0, 3), np.int8)
    weights = g.layer("DequantizeLinear", integers, np.asarray(scales), zeros, axis=axis)
    if not attributes:
        return g.layer("MatMul", x, weights)
    bias = g.weights(shape[:1]) if g.chance(0.7) else None
    if bias and g.chance(0.7):
        sums = g.tensor(shape[:1], -5000, 5000, dtype=np.int32)
        bias = g.layer("DequantizeLinear", sums, np.asarray(scales / np.float32(32)), axis=0)
    return g.layer("Conv", x, weights, bias, group=groups, **attributes)


_MOVES = [movement.transpose, movement.reshape, movement.change_rank, movement.slice_, movement.pad]
_MOVES += [movement.gather, movement.concat, movement.repeat]
_MERGED = [*_MOVES, arithmetic.scale, arithmetic.shift, arithmetic.activation, arithmetic.reduction]


@block(5)
def _twice(g: GraphBuilder, x: Value) -> Value:
    """Engines merge two layers of a kind."""
    write = g.choice([*_MERGED, neural.mat_mul])
    return write(g, write(g, x))


@block(5)
def _between_transposes(g: GraphBuilder, x: Value) -> Value:
    """Engines push a transposition through a layer, to meet its inverse."""
    require(x.rank > 1)
    order = g.choice([g.permutation(range(x.rank)), [0, x.rank - 1, *range(1, x.rank - 1)]])
    inner = [*_MERGED, *_CORES, arithmetic.join, neural.layer_norm, arithmetic.quantize_and_back]
    y = _one_of(g, inner, g.layer("Transpose", x, perm=order))
    if y.rank != x.rank:
        return y
    return g.layer("Transpose", y, perm=g.usually(np.argsort(order).tolist(), order))


@block(2)
def _shuffle(g: GraphBuilder, x: Value) -> Value:
    """Like a shuffle of channels or pixels."""
    y = movement.transpose(g, movement.reshape(g, x))
    return movement.reshape_like(g, y, x) if g.chance(0.3) else movement.reshape(g, y)


@block(3)
def _siblings(g: GraphBuilder, x: Value) -> Value:
    """Engines share the work of layers that read one value, or that look the same."""
    write = g.choice([*_MERGED, neural.mat_mul, neural.conv, neural.pool, arithmetic.softmax])
    first = write(g, x)
    if g.chance(0.3):
        twin = onnx.NodeProto()
        twin.CopyFrom(g.scopes[-1].nodes[-1])
        (second,) = g.add(twin, [(first.dtype, first.shapes)])
    else:
        second = write(g, x)
    if first.shapes != second.shapes:
        return second
    if g.chance():
        return g.layer("Concat", first, second, axis=g.some_axis(first))
    return g.layer(g.choice(["Add", "Mul"]), first, second)
