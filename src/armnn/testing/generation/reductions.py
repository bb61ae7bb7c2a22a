"""Recipes for the operators that work along axes."""

import math

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.comparison.tolerance import is_float
from armnn.testing.generation.draw import Shape
from armnn.testing.generation.recipes import FLOATS, WIDE_FLOATS, recipe
from armnn.testing.generation.sketch import Sketch


@recipe("ReduceSum ReduceSumSquare ReduceL1 ReduceMax ReduceMin ReduceProd")
@recipe("ReduceMean ReduceL2 ReduceLogSum ReduceLogSumExp", types=FLOATS)
def _reduce(draw: Sketch) -> None:
    # Over no element at all, only the sums have had a result in every opset.
    shape = draw.shape(may_be_empty=draw.op in ("ReduceSum", "ReduceL1", "ReduceSumSquare"))
    if draw.op in ("ReduceMax", "ReduceMin"):
        x = draw.tensor(shape, -50, 50, extremes=draw.extremes())
    elif draw.op == "ReduceProd" or draw.dtype.itemsize <= 2:
        # Few terms: ONNX does not promise an accumulator that is wider than the type.
        shape = tuple(min(size, 2 if draw.op == "ReduceProd" else 3) for size in shape[:3])
        x = draw.tensor(shape, 0.5 if draw.op == "ReduceLogSum" else -3)
    elif draw.op == "ReduceLogSum":
        x = draw.tensor(shape, 0.5)
    elif draw.op == "ReduceLogSumExp":
        x = draw.tensor(shape, extremes=draw.extremes(-20, 20))
    elif draw.op == "ReduceSum" and draw.dtype.kind in "iu" and draw.dtype.itemsize == 8:
        x = draw.tensor(shape, extremes=draw.extremes(-(2**41), 2**41))
    else:
        x = draw.tensor(shape)
    axes = draw.axes(len(shape)) if shape and draw.chance(0.8) else None
    # The other reductions were long unclear on whether to apply their function all the same.
    is_plain = draw.op in ("ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean", "ReduceProd")
    noop = draw.optional(1) if is_plain or axes else None
    draw.layer(x, axes=axes, keepdims=draw.optional(0, 1), noop_with_empty_axes=noop)


@recipe("ArgMax ArgMin")
def _arg_extremum(draw: Sketch) -> None:
    shape = draw.shape(1, may_be_empty=False)
    draw.layer(
        draw.tensor(shape, extremes=draw.extremes()),
        axis=draw.axis(len(shape)) if draw.chance(0.8) else None,
        keepdims=draw.optional(0, 1),
        select_last_index=draw.optional(1),
    )


@recipe("CumSum CumProd")
def _cumulate(draw: Sketch) -> None:
    shape = draw.shape(1, 4)
    if draw.op == "CumProd" or draw.dtype.itemsize <= 2:
        shape = tuple(min(size, 5) for size in shape)
    axis = np.array(draw.axis(len(shape)), draw.choice([np.int64, np.int32]))
    draw.layer(draw.tensor(shape), axis=axis, exclusive=draw.optional(1), reverse=draw.optional(1))


@recipe("Softmax LogSoftmax Hardmax")
def _softmax(draw: Sketch) -> None:
    shape = draw.shape(1 if draw.opset >= 13 else 2, 4, may_be_empty=False)
    axis = draw.axis(len(shape)) if draw.chance(0.7) else None
    if (-1 if axis is None else axis) % len(shape):  # only a batch may be empty
        shape = (draw.size(may_be_empty=True, most=9), *shape[1:])
    draw.layer(draw.tensor(shape, extremes=draw.extremes(-1e4, 1e4)), axis=axis)


def _unequal(draw: Sketch, shape: Shape) -> Array:
    count = math.prod(shape)
    values = (draw.distinct_indices((count,), count, 0) - count // 2) / 4
    return np.asarray(values.reshape(shape), draw.dtype)


@recipe("TopK")
def _top_k(draw: Sketch) -> None:
    shape = draw.shape(1, 4, may_be_empty=False)
    axis = draw.axis(len(shape)) if draw.chance(0.7) else None
    count = draw.integer(1, shape[-1 if axis is None else axis])
    # Older opsets do not say which of equal values comes first.
    x = draw.tensor(shape, extremes=draw.extremes()) if draw.opset >= 11 else _unequal(draw, shape)
    draw.layer(x, K=[count], k=count, axis=axis, largest=draw.optional(0), outputs=2)


@recipe("MatMul")
def _mat_mul(draw: Sketch) -> None:
    rows, inner, columns = (draw.size(may_be_empty=True) for _ in range(3))
    batch = tuple(min(size, 3) for size in draw.shape(0, 2))
    left = (inner,) if draw.chance(0.1) else (*draw.broadcastable_to(batch), rows, inner)
    right = (inner,) if draw.chance(0.1) else (*draw.broadcastable_to(batch), inner, columns)
    draw.layer(draw.tensor(left), draw.tensor(right))


@recipe("Gemm")
def _gemm(draw: Sketch) -> None:
    rows, inner, columns = draw.size(may_be_empty=True), draw.size(), draw.size()
    trans_a, trans_b = draw.optional(1), draw.optional(1)
    a = draw.tensor((inner, rows) if trans_a else (rows, inner))
    b = draw.tensor((columns, inner) if trans_b else (inner, columns))
    has_c = draw.opset < 11 or draw.chance(0.7)
    c = draw.tensor(draw.broadcastable_to((rows, columns))) if has_c else None
    factors = (0.5, -2.0, 0.0) if is_float(draw.dtype) else ()
    alpha, beta = draw.optional(*factors[:2]), draw.optional(*factors)
    draw.layer(a, b, c, alpha=alpha, beta=beta, transA=trans_a, transB=trans_b)


@recipe("Einsum", types=FLOATS)
def _einsum(draw: Sketch) -> None:
    equation = draw.choice(
        [
            "ij->ji",
            "ij->i",
            "ii->i",
            "i,i",
            "i,j->ij",
            "ij,jk",
            "bij,bkj->bik",
            "...ij,...jk->...ik",
        ]
    )
    sizes = {letter: draw.size(most=9) for letter in "ijkb."}
    terms = equation.partition("->")[0].replace("...", ".").split(",")
    operands = [draw.tensor(tuple(sizes[letter] for letter in term)) for term in terms]
    draw.layer(*operands, equation=equation)


@recipe("Det", types=WIDE_FLOATS)
def _determinant(draw: Sketch) -> None:
    side = draw.integer(1, 3)
    draw.layer(draw.tensor((*draw.shape(0, 1, may_be_empty=False), side, side), -1, 1))


@recipe("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", types=WIDE_FLOATS)
def _loss(draw: Sketch) -> None:
    others = tuple(min(size, 5) for size in draw.shape(0, 2, may_be_empty=False))
    labels = draw.tensor((5, *others), 0, 3, dtype=np.int64)
    labels[0] = 0  # the mean over ignored labels alone is not defined
    draw.layer(
        draw.tensor((5, 4, *others)),
        labels,
        draw.optional(draw.tensor((4,), 1, 3)),
        reduction=draw.optional("none", "sum"),
        ignore_index=draw.optional(2),
        outputs=draw.integer(1, 1 + draw.op.startswith("Softmax")),
    )
