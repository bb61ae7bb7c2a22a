"""Blocks that work on each element alone, or along axes."""

from typing import Any

import numpy as np
from onnx import TensorProto

from armnn.testing.generation.graphs.builder import GraphBuilder, Value, block, require

_ACTIVATIONS = """Relu Relu Relu Sigmoid Tanh LeakyRelu Clip Elu Selu Celu HardSigmoid HardSwish
    Gelu Mish Softplus Softsign Erf Abs Neg Identity Dropout Sin Cos Atan""".split()  # noqa: SIM905
_REDUCTIONS = """ReduceSum ReduceSum ReduceMean ReduceMean ReduceMax ReduceMin ReduceL1 ReduceL2
    ReduceSumSquare ReduceLogSumExp ReduceProd""".split()  # noqa: SIM905


def factor(g: GraphBuilder, x: Value, usual_axis: int | None = None) -> Value:
    """Return weights away from zero that broadcast with `x`, and may widen it."""
    shape = [1] * x.rank
    if x.rank and g.chance(0.8):
        is_usual = usual_axis is not None and usual_axis < x.rank and g.chance(0.7)
        for axis in [usual_axis or 0] if is_usual else g.some_axes(x):
            if x.is_fixed(axis):
                shape[axis] = g.length() if x.size(axis) == 1 and g.chance() else x.size(axis)
    while shape and shape[0] == 1 and g.chance(0.7):
        del shape[0]
    if g.chance(0.05):
        shape = [g.choice([1, 2]), *[1] * (x.rank - len(shape)), *shape]
    weights = g.tensor(tuple(shape), 0.5, 1.5)
    if g.chance():
        weights = np.asarray(weights * np.sign(g.tensor(weights.shape)))
    return g.constant(weights) if g.chance(0.9) else g.input([weights] * len(x.shapes))


def companion(g: GraphBuilder, x: Value) -> Value:
    """Return an earlier value or a new input that broadcasts with `x`."""

    def broadcasts(other: Value) -> bool:
        return all(
            a == b or 1 in (a, b)
            for left, right in zip(x.shapes, other.shapes, strict=True)
            for a, b in zip(left[::-1], right[::-1], strict=False)
        )

    if g.chance(0.65):
        return g.earlier(broadcasts)
    shapes = list(x.shapes)
    if x.rank and g.chance(0.4):
        axis = g.integer(0, x.rank - 1)
        # An engine must also broadcast an axis that has the length 1 in one run only.
        for run in [1] if g.is_symbolic and g.chance() else range(len(shapes)):
            shapes[run] = (*shapes[run][:axis], 1, *shapes[run][axis + 1 :])
    dropped = g.usually(0, 1, 2)
    return g.random_input(tuple(shape[dropped:] for shape in shapes))


def commuted(g: GraphBuilder, op: str, left: Value, right: Value | float) -> Value:
    return g.layer(op, right, left) if g.chance(0.35) else g.layer(op, left, right)


def positive(g: GraphBuilder, x: Value) -> Value:
    op = g.choice(["Abs", "Relu", "Sigmoid", "Softplus", "Mul"])
    return commuted(g, "Add", g.layer(op, *[x] * (1 + (op == "Mul"))), 0.5)


@block(6)
def activation(g: GraphBuilder, x: Value) -> Value:
    op = g.choice(_ACTIVATIONS)
    parameters: dict[str, Any] = {}
    if op == "Clip":
        parameters = {"min": g.optional(0.0, -1.0, 0.5), "max": g.optional(6.0, 1.0, 0.75)}
    elif op in ("LeakyRelu", "Elu", "Celu", "HardSigmoid"):
        parameters = {"alpha": g.optional(0.25, 1.5)}
    elif op == "Gelu":
        parameters = {"approximate": g.optional("tanh")}
    return g.layer(op, x, **parameters)


@block(3)
def scale(g: GraphBuilder, x: Value) -> Value:
    weights = factor(g, x, g.choice([1, -1]))
    return commuted(g, "Mul", x, weights) if g.chance(0.7) else g.layer("Div", x, weights)


@block(3)
def shift(g: GraphBuilder, x: Value) -> Value:
    return commuted(g, g.choice(["Add", "Add", "Sub"]), x, factor(g, x, g.choice([1, -1])))


@block(6)
def join(g: GraphBuilder, x: Value) -> Value:
    op = g.choice(["Add", "Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Sum", "Mean"])
    if op in ("Max", "Min", "Sum", "Mean") and g.chance():
        return g.layer(op, *[x, companion(g, x), factor(g, x)][: g.choice([3, 1])])
    return commuted(g, op, x, companion(g, x))


@block(2)
def nearly_neutral(g: GraphBuilder, x: Value) -> Value:
    """Engines drop a layer that adds 0 or multiplies by 1, and must keep its broadcast."""
    op, neutral = g.choice([("Add", 0), ("Sub", 0), ("Mul", 1), ("Mul", 0), ("Max", 0), ("Min", 6)])
    shape = factor(g, x).shapes[0]
    return commuted(g, op, x, g.constant(np.full(shape, g.usually(neutral, -1, 2), np.float32)))


@block(2)
def reciprocal(g: GraphBuilder, x: Value) -> Value:
    # A division by zero is noticed and excused in the main graph only.
    divisor = x if len(g.scopes) == 1 and g.chance(0.6) else positive(g, x)
    form = g.choice(["Div", "Div", "Div", "Reciprocal", "Pow"])
    if form == "Div":
        dividends: list[Value | float] = [2.0, 1.0, factor(g, x)]
        y = g.layer("Div", g.choice(dividends), divisor)
    else:
        y = g.layer(form, divisor, -1.0 if form == "Pow" else None)
    y = commuted(g, "Mul", y, companion(g, y)) if g.chance(0.3) else y
    return g.layer(g.choice(["Tanh", "Atan", "Softsign"]), y) if divisor is x else y


@block(3)
def _function(g: GraphBuilder, x: Value) -> Value:
    op = g.choice(["Sqrt", "Log", "Pow", "Div", "Exp", "PRelu", "square"])
    if op == "Exp":
        return g.layer(op, g.layer("Clip", x, -4.0, 2.0))
    if op == "PRelu":
        slope = factor(g, x, 1)
        y = g.layer(op, x, slope)
        require(np.broadcast_shapes(x.shapes[0], slope.shapes[0]) == x.shapes[0])
        return y
    if op == "square":
        return g.layer("Pow", g.layer("Tanh", x), g.choice([2.0, 3.0, 1.0, 0.0]))
    if op == "Div":
        return g.layer(op, companion(g, x), positive(g, x))
    return g.layer(op, positive(g, x), g.choice([0.5, -0.5, 1.5, -2.0]) if op == "Pow" else None)


@block(1)
def _far_from_zero(g: GraphBuilder, x: Value) -> Value:
    """The tails of a function, where an approximation may lose all its digits."""
    wide = g.layer("Mul", g.layer("Sin", x), g.choice([25.0, 12.0, 60.0]))
    if g.chance():
        return activation(g, wide)
    return g.layer("Log", g.layer(g.choice(["Softplus", "Exp"]), wide))


def condition(g: GraphBuilder, x: Value) -> Value:
    op = g.choice(["Greater", "Less", "GreaterOrEqual", "LessOrEqual", "Equal"])
    mask = commuted(g, op, x, g.choice([0.0, 0.5]) if g.chance() else companion(g, x))
    if g.chance(0.3):
        mask = g.layer("Not", mask)
    if g.chance(0.2):
        mask = commuted(g, g.choice(["And", "Or", "Xor"]), mask, g.layer("Less", x, 1.0))
    return mask


@block(3)
def _select(g: GraphBuilder, x: Value) -> Value:
    mask = condition(g, x)
    if g.chance(0.3):
        return commuted(g, "Mul", x, g.layer("Cast", mask, to=TensorProto.FLOAT))
    other = companion(g, x) if g.chance() else g.choice([0.0, -1.0])
    return g.layer("Where", mask, *g.permutation([x, other]))


@block(2)
def _integers(g: GraphBuilder, x: Value) -> Value:
    wide = g.layer("Mul", g.layer("Clip", x, -4.0, 4.0), 5.3)
    if g.chance(0.3):
        return g.layer(g.choice(["Floor", "Ceil", "Round", "Sign"]), wide)
    to = g.choice([TensorProto.INT64, TensorProto.INT32, TensorProto.INT8, TensorProto.BOOL])
    n = g.layer("Cast", wide, to=to)
    for _ in range(g.integer(0, 2) if n.dtype.itemsize > 1 else 0):
        op = g.choice(["Add", "Sub", "Mul", "Div", "Mod", "Max", "Abs", "Neg"])
        other = None if op in ("Abs", "Neg") else np.array(g.choice([2, 3, -3, 7]), n.dtype)
        n = g.layer(op, n, other)
    return g.layer("Mul", g.layer("Cast", n, to=TensorProto.FLOAT), 0.125)


@block(2)
def quantize_and_back(g: GraphBuilder, x: Value) -> Value:
    step = g.constant(g.choice([0.031, 0.0173, 0.11]), np.float32)
    zero = g.constant(*g.choice([(128, np.uint8), (0, np.int8), (0, np.uint8), (-9, np.int8)]))
    integers = g.layer("QuantizeLinear", x, step, zero)
    return g.layer(
        "DequantizeLinear", integers, g.usually(step, g.constant(0.02, np.float32)), zero
    )


@block(5)
def reduction(g: GraphBuilder, x: Value) -> Value:
    op = g.choice(_REDUCTIONS)
    x = g.layer("Cos", x) if op == "ReduceProd" else x
    axes = g.some_axes(x) if g.chance(0.93) else None
    return g.layer(op, x, axes=axes, keepdims=g.choice([0, None]))


@block(3)
def softmax(g: GraphBuilder, x: Value) -> Value:
    return g.layer(g.choice(["Softmax", "Softmax", "LogSoftmax"]), x, axis=g.some_axis(x))


@block(2)
def _along_an_axis(g: GraphBuilder, x: Value) -> Value:
    op, axis = g.choice(["CumSum", "ArgMax", "ArgMin", "TopK"]), g.some_axis(x)
    if op == "CumSum":
        return g.layer(op, x, axis=axis, exclusive=g.optional(1), reverse=g.optional(1))
    require(min(x.sizes(axis)))
    if op == "TopK":
        count = [g.integer(1, min(x.sizes(axis)))]
        return g.layer(op, x, K=count, axis=axis, largest=g.optional(0), outputs=2)
    keepdims = g.choice([0, 1])
    index = g.layer(op, x, axis=axis, keepdims=keepdims, select_last_index=g.optional(1))
    if keepdims and g.chance():
        return g.layer("GatherElements", x, index, axis=axis)
    return g.layer("Cast", index, to=TensorProto.FLOAT)
