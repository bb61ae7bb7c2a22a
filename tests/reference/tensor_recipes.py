"""Random layers of arithmetic, of shapes and of indexing."""

import math

import numpy as np
from onnx import helper, numpy_helper

from tests.reference.generation import int64, recipe


@recipe(
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish Identity IsNaN Log "
    "Mish Neg Not Reciprocal Relu Round Sigmoid Sign Sin Sinh Size Softplus Softsign Sqrt Tan Tanh "
    "NonZero BitwiseNot IsInf"
)
def _unary(d):
    # ONNX Runtime gives a scalar an axis in NonZero, and a float16 NaN the sign 0.
    extreme = (d.op, d.dtype) != ("Sign", np.float16)
    return [d.tensor(d.shape(min_rank=d.op == "NonZero"), extreme=extreme)], {}


@recipe("Celu Elu Gelu HardSigmoid LeakyRelu Selu Shrink ThresholdedRelu")
def _activation(d):
    names = ("alpha", "beta", "gamma", "bias", "lambd")
    attributes = {name: d.choice(None, 0.25, 2.0) for name in names}
    return [d.tensor(d.shape())], {**attributes, "approximate": d.maybe("tanh")}


@recipe(
    "Add And BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual Mul Or "
    "Sub Xor"
)
def _binary(d):
    shape = d.shape()
    return [d.tensor(d.broadcastable(shape), extreme=True) for _ in range(2)], {}


@recipe("Div Mod")
def _division(d):
    shape = d.shape()
    divisor = d.tensor(d.broadcastable(shape))
    divisor[divisor == 0] = 3
    fmod = 1 if d.dtype.kind == "f" else d.flag()
    return [d.tensor(d.broadcastable(shape), low=-100, high=100), divisor], {"fmod": fmod}


@recipe("Pow")
def _pow(d):
    shape = d.shape()
    exponent_type = d.type_of(1) if d.opset >= 12 else d.dtype
    exponent = d.tensor(d.broadcastable(shape), exponent_type, -2, 3)
    return [d.tensor(shape, low=1), exponent], {}


@recipe("Max Mean Min Sum")
def _variadic(d):
    shape = d.shape()
    count = d.integer(1, 3)
    return [d.tensor(d.broadcastable(shape) if d.opset > 7 else shape) for _ in range(count)], {}


@recipe("PRelu")
def _prelu(d):
    shape = d.shape()
    return [d.tensor(shape), d.tensor(d.broadcastable(shape))], {}


@recipe("Where")
def _where(d):
    shape, dtype = d.shape(), d.type_of(1)
    return [d.tensor(d.broadcastable(shape), t) for t in (bool, dtype, dtype)], {}


@recipe("Clip")
def _clip(d):
    bounds = {"min": d.tensor([], high=1), "max": d.tensor([], low=1)}
    bounds = {name: d.maybe(float(b) if d.opset < 11 else b) for name, b in bounds.items()}
    return [d.tensor(d.shape())], bounds


@recipe("Cast CastLike")
def _cast(d):
    x, like = d.tensor(d.shape(), low=0, high=100), d.tensor([1], d.type_of(0))
    to = helper.np_dtype_to_tensor_dtype(like.dtype)
    return [x] if d.op == "Cast" else [x, like], {"to": to}


@recipe("Hardmax LogSoftmax Softmax")
def _softmax(d):
    shape = d.shape(min_rank=2)
    return [d.tensor(shape, low=-30, high=30)], {"axis": d.maybe(d.axis(len(shape)))}


@recipe(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSum ReduceSumSquare"
)
def _reduce(d):
    if "Log" in d.op and d.dtype.kind != "f":  # how these round is not defined
        d.dtype = np.dtype(np.float32)
    shape = d.shape(empty=d.op in ("ReduceSum", "ReduceProd", "ReduceL1"))
    low, high = {"ReduceLogSum": (1, 5), "ReduceProd": (-1, 1)}.get(d.op, (-5, 5))
    return [d.tensor(shape, low=low, high=high)], {
        "axes": d.maybe(d.axes(len(shape))) if shape else None,
        "keepdims": d.flag(),
        "noop_with_empty_axes": d.flag(),
    }


@recipe("ArgMax ArgMin")
def _position(d):
    shape = d.shape(min_rank=1, empty=False)
    x = d.tensor(shape, np.int8, 0, 2).astype(d.dtype)
    return [x], {"axis": d.axis(len(shape)), "keepdims": d.flag(), "select_last_index": d.flag()}


@recipe("CumSum")
def _cumulative_sum(d):
    shape = d.shape(min_rank=1)
    return [d.tensor(shape), int64(d.axis(len(shape)))], {
        "exclusive": d.flag(),
        "reverse": d.flag(),
    }


@recipe("TopK")
def _top_k(d):
    shape = d.shape(min_rank=1, empty=False)
    axis = d.axis(len(shape))
    k, d.output_count = d.integer(1, shape[axis]), 2
    x = d.tensor(shape, np.int8, 0, 3).astype(d.dtype)
    return [x, int64([k]) if d.opset >= 10 else None], {"axis": axis, "k": k, "largest": d.flag()}


@recipe("Dropout")
def _dropout(d):
    d.output_count = d.integer(1, 2) if d.opset >= 12 else 1  # older masks are not defined
    return [d.tensor(d.shape())], {
        "ratio": d.maybe(0.3 if d.opset < 12 else np.array(0.3, np.float32))
    }


@recipe("Shape")
def _shape(d):
    return [d.tensor(d.shape())], {name: d.maybe(d.integer(-5, 5)) for name in ("start", "end")}


@recipe("ConstantOfShape")
def _constant_of_shape(d):
    value = d.tensor([1], d.choice(bool, np.int64, np.float16))
    return [int64(d.shape())], {"value": d.maybe(numpy_helper.from_array(value))}


@recipe("Range")
def _range(d):
    step = d.choice(1, 2, -3, 0.3 if d.dtype.kind == "f" else 7)
    return [d.tensor([]), d.tensor([], low=-20, high=20), np.array(step, d.dtype)], {}


@recipe("Reshape")
def _reshape(d):
    shape = d.shape(min_rank=1, empty=False)
    target = d.choice([-1], [0, -1], shape[::-1], [1, math.prod(shape[:1]), -1])
    return [d.tensor(shape), int64(target)], {}


@recipe("Flatten")
def _flatten(d):
    shape = d.shape(min_rank=1)
    return [d.tensor(shape)], {"axis": d.choice(None, len(shape), d.axis(len(shape)))}


@recipe("Squeeze Unsqueeze")
def _squeeze(d):
    x = d.tensor(d.shape(max_rank=3))
    axes = d.axes(x.ndim + 2)[:2]
    axes = axes if len(axes) == 2 else [d.axis(x.ndim + 1)]
    if d.op == "Squeeze":
        return [np.expand_dims(x, axes)], {"axes": d.maybe(axes)}
    return [x], {"axes": axes}


@recipe("Transpose")
def _transpose(d):
    shape = d.shape(min_rank=1)
    return [d.tensor(shape)], {"perm": d.maybe(d.random.permutation(len(shape)).tolist())}


@recipe("Expand")
def _expand(d):
    shape = d.shape(empty=False)
    return [d.tensor(d.broadcastable(shape)), int64(d.broadcastable(shape))], {}


@recipe("Tile")
def _tile(d):
    shape = d.shape(min_rank=1)
    return [d.tensor(shape), int64(d.integers(len(shape), 0, 3))], {}


@recipe("Concat")
def _concat(d):
    shape = d.shape(min_rank=1)
    axis, parts = d.axis(len(shape)), []
    for shape[axis] in d.integers(d.integer(1, 3), 0, 3):
        parts.append(d.tensor(shape))
    return parts, {"axis": axis}


@recipe("Split")
def _split(d):
    shape = d.shape(min_rank=1)
    axis, d.output_count = d.axis(len(shape)), d.integer(1, 3)
    if d.chance():
        split = d.integers(d.output_count, 0, 3)
        shape[axis] = sum(split)
        return [d.tensor(shape)], {"axis": axis, "split": split}
    shape[axis] = 3 * d.output_count - (d.opset >= 18 and d.chance())
    return [d.tensor(shape)], {"axis": axis, "num_outputs": d.output_count}


@recipe("Slice")
def _slice(d):
    shape = d.shape(min_rank=1)
    axes = d.maybe(d.axes(len(shape)))
    count = len(axes or shape)
    return [d.tensor(shape)], {
        "starts": d.integers(count, -6, 6),
        "ends": [d.choice(d.integer(-6, 6), 2**62, -(2**63)) for _ in range(count)],
        "axes": axes,
        "steps": d.maybe([d.choice(1, 2, -1, -2) for _ in range(count)]),
    }


@recipe("Pad")
def _pad(d):
    shape = d.integers(d.integer(1, 3), 5, 6)
    axes = d.maybe(d.axes(len(shape))) if d.opset >= 18 else None
    value = d.maybe(d.tensor([]))
    return [d.tensor(shape)], {
        "pads": d.integers(2 * len(axes or shape), -1, 3),
        "mode": d.choice(None, "reflect", "edge", "wrap" if d.opset >= 19 else "constant"),
        "constant_value": value,
        "value": None if value is None else float(value),
        "axes": axes,
    }


def _indices(d, shape, size):
    return d.tensor(shape, d.type_of(1), -size if d.opset >= 11 else 0, size - 1)


def _reduction(d):
    known = ["add", "mul"] * (d.opset >= 16) + ["max", "min"] * (d.opset >= 18)
    return d.choice(None, *known) if d.dtype.kind != "b" else None


@recipe("Gather")
def _gather(d):
    shape = d.shape(min_rank=1, empty=False)
    axis = d.axis(len(shape))
    return [d.tensor(shape), _indices(d, d.shape(max_rank=2), shape[axis])], {"axis": axis}


@recipe("GatherElements Scatter ScatterElements")
def _elements(d):
    shape = d.shape(min_rank=1, empty=False)
    axis, reduction = d.axis(len(shape)), _reduction(d)
    picked = [d.integer(1, size) for size in shape]
    # Without a reduction, two updates of one element have no defined order.
    picked[axis] = 3 if reduction or d.op == "GatherElements" else 1
    updates = None if d.op == "GatherElements" else d.tensor(picked)
    inputs = [d.tensor(shape), _indices(d, picked, shape[axis]), updates]
    return inputs, {"axis": axis, "reduction": reduction}


@recipe("GatherND")
def _gather_nd(d):
    shape = d.shape(min_rank=1, empty=False)
    batch = d.integer(0, len(shape) - 1) if d.opset >= 12 else 0
    picked = shape[:batch] + d.shape(max_rank=2, empty=False)
    indexed = shape[batch : d.integer(batch + 1, len(shape))]
    indices = np.stack([_indices(d, picked, size) for size in indexed], -1)
    return [d.tensor(shape), indices], {"batch_dims": batch}


@recipe("ScatterND")
def _scatter_nd(d):
    shape, reduction = d.shape(min_rank=1, empty=False), _reduction(d)
    depth = d.integer(1, len(shape))
    picked = d.shape(max_rank=2) if reduction else [1] * d.integer(0, 2)
    columns = [d.tensor(picked, np.int64, -size, size - 1) for size in shape[:depth]]
    inputs = [d.tensor(shape), np.stack(columns, -1), d.tensor(picked + shape[depth:])]
    return inputs, {"reduction": reduction}


@recipe("OneHot")
def _one_hot(d):
    shape = d.shape(min_rank=1, max_rank=3)
    indices = d.tensor(shape, np.int64, -5 if d.opset >= 11 else 0)
    values = d.tensor([2], d.choice(np.float32, np.int64))
    return [indices, int64(4), values], {"axis": d.maybe(d.axis(len(shape) + 1))}
