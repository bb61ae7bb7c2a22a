"""Recipes for the operators that work on each element alone."""

import math
from typing import Any

import numpy as np
from onnx import helper

from armnn.ir.graph import Array
from armnn.reference.comparison.tolerance import float_limits, is_float
from armnn.testing.generation.draw import Shape
from armnn.testing.generation.recipes import FLOATS, dtypes_of, recipe
from armnn.testing.generation.sketch import Sketch

# The range of ordinary values, and that of extreme ones, where a function is not defined on all.
_DOMAINS = {
    "Acos": ((-1, 1), (-1, 1)),
    "Acosh": ((1.1, 6), (1, 1e4)),
    "Asin": ((-1, 1), (-1, 1)),
    "Asinh": ((-3, 3), (-100, 1e4)),
    "Atanh": ((-0.9, 0.9), (-0.9, 0.9)),
    "Cos": ((-6, 6), (-100, 100)),
    "Log": ((0.1, 6), (1e-30, math.inf)),
    "Log1p": ((-0.9, 6), (0, math.inf)),
    "Sin": ((-6, 6), (-100, 100)),
    "Sqrt": ((0, 9), (0, math.inf)),
    "Tan": ((-1.4, 1.4), (-1, 1)),
}


def _shapes(draw: Sketch, count: int = 2) -> list[Shape]:
    shape = draw.shape()
    if draw.op in ("Max", "Mean", "Min", "Sum") and draw.opset < 8:  # they did not broadcast yet
        return [shape] * count
    return [draw.broadcastable_to(shape) for _ in range(count)]


def _finite(draw: Sketch, shape: Shape) -> Array:
    return draw.tensor(shape, -6, 6, extremes=draw.extremes())


def _divisor(draw: Sketch, shape: Shape) -> Array:
    """Return neither 0 nor -1, by which the lowest integer cannot be divided."""
    low, high = (-7, -2) if draw.dtype.kind != "u" and draw.chance() else (1, 7)
    return draw.tensor(shape, low, high)


@recipe("Identity Ceil Floor Round IsNaN Not BitwiseNot")
def _on_any_value(draw: Sketch) -> None:
    draw.layer(draw.anything(draw.shape()))


@recipe("Abs Neg")
def _sign_change(draw: Sketch) -> None:
    shape = draw.shape()
    if is_float(draw.dtype):
        draw.layer(draw.anything(shape))
    else:
        draw.layer(draw.tensor(shape, -9, 9, extremes=draw.extremes(-np.iinfo(draw.dtype).max)))


@recipe("Relu Sign")
def _on_finite_values(draw: Sketch) -> None:
    draw.layer(_finite(draw, draw.shape()))


@recipe(
    "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Expm1 HardSwish Log Log1p Mish Sigmoid Sin "
    "Sinh Softplus Softsign Sqrt Tan Tanh",
    types=FLOATS,
)
def _function(draw: Sketch) -> None:
    ordinary, extreme = _DOMAINS.get(draw.op, ((-6, 6), (-1e4, 1e4)))
    draw.layer(draw.tensor(draw.shape(), *ordinary, extremes=draw.extremes(*extreme)))


@recipe("Celu Elu Gelu HardSigmoid LeakyRelu Selu Shrink Swish ThresholdedRelu", types=FLOATS)
def _activation(draw: Sketch) -> None:
    x = draw.tensor(draw.shape(), -6, 6, extremes=draw.extremes(-1e4, 1e4))
    options: dict[str, list[Any]] = {
        "alpha": [0.5, 2.0, 0.125],
        "approximate": ["tanh", "none"],
        "beta": [0.25, 0.75],
        "bias": [0.5, 1.5],
        "gamma": [0.5, 3.0],
        "lambd": [1.0, 2.5],
    }
    offered = filter(draw.offers, options)
    attributes: dict[str, Any] = {name: draw.optional(*options[name]) for name in offered}
    draw.layer(x, **attributes)


@recipe("Reciprocal")
def _reciprocal(draw: Sketch) -> None:
    low, high = draw.choice([(0.1, 6), (-6, -0.5)])
    draw.layer(draw.tensor(draw.shape(), low, high, extremes=draw.extremes(1e-4, 1e4)))


@recipe("IsInf")
def _is_inf(draw: Sketch) -> None:
    x = draw.anything(draw.shape())
    draw.layer(x, detect_negative=draw.optional(0), detect_positive=draw.optional(0))


@recipe("Dropout")
def _dropout_in_inference(draw: Sketch) -> None:
    outputs = draw.choice([1, 2]) if draw.opset >= 12 else 1  # older masks are not defined
    ratio = draw.optional(np.array(0.25, np.float32))
    draw.layer(_finite(draw, draw.shape()), ratio=ratio, outputs=outputs)


@recipe("Clip")
def _clip(draw: Sketch) -> None:
    x = _finite(draw, draw.shape())
    low = draw.optional(0, 1) if draw.dtype.kind == "u" else draw.optional(0, 1, -2)
    bounds = {"min": low, "max": draw.optional(2, 6)}
    if draw.opset < 11:  # the default bounds are float32's, whatever the type
        x = draw.tensor(x.shape, -9, 9)
    if draw.special_case is not None:  # a default bound is finite to some, and absent to others
        bounds = {"min": -2, "max": 6}
    given: dict[str, Any] = {n: np.array(v, draw.dtype) for n, v in bounds.items() if v is not None}
    draw.layer(x, **given)


@recipe("Add Sub Mul")
def _arithmetic(draw: Sketch) -> None:
    left, right = _shapes(draw)
    if is_float(draw.dtype):
        draw.layer(draw.anything(left), draw.anything(right))
        return
    largest = int(np.iinfo(draw.dtype).max)
    bound = math.isqrt(largest) if draw.op == "Mul" else largest // 2
    extremes = draw.extremes(-bound, bound)
    if draw.op == "Sub" and draw.dtype.kind == "u":
        draw.layer(draw.tensor(left, 9, 20, extremes=draw.extremes(9)), draw.tensor(right, 0, 9))
    else:
        draw.layer(*(draw.tensor(shape, -9, 9, extremes=extremes) for shape in (left, right)))


@recipe("Div")
def _div(draw: Sketch) -> None:
    left, right = _shapes(draw)
    draw.layer(draw.anything(left), _divisor(draw, right))


@recipe("Mod")
def _mod(draw: Sketch) -> None:
    left, right = _shapes(draw)
    if is_float(draw.dtype):
        draw.style = "halves"  # elsewhere the result jumps within a rounding error
        draw.layer(draw.tensor(left, -20, 20), _divisor(draw, right), fmod=1)
    else:
        dividend = draw.tensor(left, -20, 20, extremes=draw.extremes())
        draw.layer(dividend, _divisor(draw, right), fmod=draw.optional(1))


@recipe("Pow")
def _pow(draw: Sketch) -> None:
    left, right = _shapes(draw)
    allowed = dtypes_of("Pow", draw.opset, 1)
    mixed = draw.opset >= 12 and (draw.dtype not in allowed or draw.chance(0.2))
    dtype = draw.choice(allowed) if mixed else draw.dtype
    if is_float(draw.dtype) and (draw.special_case is not None or draw.chance()):
        draw.layer(draw.tensor(left, 0.5, 4), draw.tensor(right, dtype=dtype))
    else:
        draw.layer(draw.tensor(left), draw.tensor(right, 0, 4, dtype=np.int64).astype(dtype))


@recipe("Equal Greater GreaterOrEqual Less LessOrEqual And Or Xor BitwiseAnd BitwiseOr BitwiseXor")
def _comparison_or_logic(draw: Sketch) -> None:
    draw.layer(*map(draw.anything, _shapes(draw)))


@recipe("BitShift")
def _bit_shift(draw: Sketch) -> None:
    left, right = _shapes(draw)
    direction = draw.choice(["LEFT", "RIGHT"])
    x = draw.tensor(left, 0, 7, extremes=draw.extremes(0) if direction == "RIGHT" else ())
    draw.layer(x, draw.tensor(right, 0, 8 * draw.dtype.itemsize - 4), direction=direction)


@recipe("Max Min")
def _extremum(draw: Sketch) -> None:
    draw.layer(*(_finite(draw, shape) for shape in _shapes(draw, draw.choice([2, 1, 2, 3]))))


@recipe("Sum Mean")
def _sum(draw: Sketch) -> None:
    draw.layer(*map(draw.tensor, _shapes(draw, draw.choice([2, 1, 2, 4]))))


@recipe("PRelu")
def _prelu(draw: Sketch) -> None:
    shape = draw.shape()
    draw.layer(draw.tensor(shape), draw.tensor(draw.broadcastable_to(shape)))


@recipe("Where", typed_input=1)
def _where(draw: Sketch) -> None:
    condition, left, right = _shapes(draw, 3)
    draw.layer(draw.tensor(condition, dtype=bool), draw.anything(left), draw.anything(right))


@recipe("Cast CastLike")
def _cast(draw: Sketch) -> None:
    numeric = [dtype for dtype in dtypes_of(draw.op, draw.opset, 0) if not dtype.hasobject]
    if draw.dtype.hasobject:  # the spelling of numbers is left open
        draw.dtype = numeric[0]
    if draw.special_case is not None:  # the integer for NaN or an infinity is undefined
        numeric = [dtype for dtype in numeric if dtype.kind not in "iu"]
    target = draw.choice(numeric)
    low: float
    high: float
    if target.kind in "iu":  # from a float, a value out of range is undefined
        limits = np.iinfo(target)
        low, high = limits.min // 2, limits.max // 2
    else:
        high = float_limits(target).largest if is_float(target) else math.inf
        low = -high
    x = draw.tensor(draw.shape(), max(low, -9), 9, extremes=draw.extremes(low, high))
    if draw.op == "Cast":
        draw.layer(x, to=helper.np_dtype_to_tensor_dtype(target))
    else:
        draw.layer(x, np.zeros(1, target))
