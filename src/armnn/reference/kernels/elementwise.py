"""Arithmetic, comparisons and casts."""

import math
from functools import reduce

import numpy as np

from armnn.ir.graph import Array, Layer
from armnn.reference.kernels.common import Result, is_integer, kernel, numpy_type, rounds_once

_UFUNCS: dict[str, np.ufunc] = {
    "Abs": np.absolute,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Add": np.add,
    "And": np.logical_and,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Equal": np.equal,
    "Exp": np.exp,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Tan": np.tan,
    "Tanh": np.tanh,
    "Xor": np.logical_xor,
}
for _op, _ufunc in _UFUNCS.items():
    kernel(_op)(_ufunc)

# A fit of erf(x) = tanh(x * P(x^2)) for |x| <= 4, within 7e-8 of the value. Highest power first.
_ERF_POLYNOMIAL = (
    5.69236715e-09,
    2.20839288e-08,
    -4.75393831e-06,
    8.44587145e-05,
    -6.14618175e-04,
    -1.95440674e-04,
    1.02769900e-01,
    1.12837925,
)


@kernel("Div")
def divide(a: Array, b: Array) -> Result:
    if is_integer(a):  # ONNX rounds towards zero, and NumPy down
        return (a - np.fmod(a, b)) // b
    return a / b


@kernel("Mod")
def modulo(a: Array, b: Array, *, fmod: int) -> Result:
    return np.fmod(a, b) if fmod else np.mod(a, b)


@kernel("Pow")
@rounds_once
def power(base: Array, exponent: Array) -> Result:
    if is_integer(base) and is_integer(exponent):
        return _integer_power(base, exponent)
    if exponent.ndim == 0 and exponent == 2:
        return base * base
    return np.power(base, exponent)


def _integer_power(base: Array, exponent: Array) -> Result:
    # NumPy refuses negative exponents. Their powers round to zero, unless the base is 1 or -1.
    is_negative = exponent < 0
    powers = np.power(
        base.astype(np.int64), np.where(is_negative, exponent % 2, exponent).astype(np.int64)
    )
    return np.where(is_negative & (np.abs(base) != 1), 0, powers)


@kernel("Erf")
@rounds_once
def erf(x: Array) -> Result:
    if x.dtype != np.float32:
        return np.vectorize(math.erf, otypes=[np.float64])(x)
    x = np.clip(x, -4, 4)
    square = x * x
    series = square * _ERF_POLYNOMIAL[0]
    for coefficient in _ERF_POLYNOMIAL[1:-1]:
        series += coefficient
        series *= square
    series += _ERF_POLYNOMIAL[-1]
    series *= x
    return np.tanh(series)


@kernel("Max")
def maximum(*inputs: Array) -> Result:
    return reduce(np.maximum, inputs)


@kernel("Min")
def minimum(*inputs: Array) -> Result:
    return reduce(np.minimum, inputs)


@kernel("Sum")
@rounds_once
def total(*inputs: Array) -> Result:
    return reduce(np.add, inputs)


@kernel("Mean")
@rounds_once
def mean(*inputs: Array) -> Result:
    return reduce(np.add, inputs) / len(inputs)


@kernel("Clip")
def clip(x: Array, min: Array | float | None = None, max: Array | float | None = None) -> Result:
    raised = x if min is None else np.maximum(x, np.asarray(min, x.dtype).reshape(()))
    return raised if max is None else np.minimum(raised, np.asarray(max, x.dtype).reshape(()))


@kernel("Where")
def where(condition: Array, x: Array, y: Array) -> Result:
    return np.where(condition, x, y)


def _casts_numpy_types(layer: Layer) -> str | None:
    for tensor in (layer.inputs[0], layer.outputs[0]):
        dtype = tensor.dtype if tensor else None
        if dtype is None or dtype.kind not in "biuf" or dtype.isbuiltin == 2:
            return "its kernel casts only between NumPy's own numeric types"
    return None


@kernel("Cast", supports=_casts_numpy_types)
def cast(x: Array, *, to: int) -> Result:
    return x.astype(numpy_type(to), copy=False)


@kernel("CastLike", supports=_casts_numpy_types)
def cast_like(x: Array, like: Array) -> Result:
    return x.astype(like.dtype, copy=False)
