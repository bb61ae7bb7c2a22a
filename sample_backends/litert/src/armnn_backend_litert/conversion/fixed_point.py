"""LiteRT's integer arithmetic, for the operators that keep state.

An error of one step in a state grows from one time step to the next, so these operators must round
exactly as LiteRT does. The integers are held in float64, which all of them fit.
"""

import math
from functools import cache

import numpy as np

from ..tflite.reading import Array
from .builder import Builder, Value

_ONE = 2**15 - 1  # the nearest to 1 of a 16-bit number without integer bits


def shift_right(build: Builder, x: Value, bits: int) -> Value:
    """Divide by a power of two, and round ties away from zero."""
    return build("Round", build("Mul", x, 2.0**-bits * (1 + 2.0**-44))) if bits else x


def rescale(build: Builder, x: Value, factor: float, may_overflow: bool = False) -> Value:
    """Multiply by a factor that has 31 significant bits. LiteRT rounds twice, and so does this."""
    fraction, exponent = math.frexp(factor)
    fraction = math.floor(fraction * 2**31 + 0.5) / 2**31
    if may_overflow:  # LiteRT shifts to the left first, in 32 bits
        period = 2.0 ** (32 - max(exponent, 0))
        turns = build("Floor", build("Add", build("Div", x, period), 0.5))
        x = build("Sub", x, build("Mul", turns, period))
    product = build("Mul", x, fraction * 2 ** max(exponent, 0))
    return shift_right(build, build("Floor", build("Add", product, 0.5)), max(-exponent, 0))


def saturate(build: Builder, x: Value, bits: int) -> Value:
    return build("Clip", x, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def sigmoid(build: Builder, x: Value) -> Value:
    """From 16 bits with 3 integer bits, to 16 bits with none."""
    return _look_up(build, _sigmoid_table(), x)


def tanh(build: Builder, x: Value, integer_bits: int) -> Value:
    return _look_up(build, _tanh_table(integer_bits), x)


def _look_up(build: Builder, table: Array, x: Value) -> Value:
    places = build.cast(build("Add", x, 2**15), np.int64)
    return build.cast(build("Gather", build.constant(table, "activation_table"), places), x.dtype)


# The tables hold what gemmlowp's functions give for each 16-bit input. Those are up to 15 units
# from the true values, so the tables are computed in the same steps.


@cache
def _sigmoid_table() -> Array:
    x = np.arange(-(2**15), 2**15)
    above_half = _saturated(2 * _reciprocal(_exp(-np.abs(x), 3)))
    return np.select([x > 0, x < 0], [above_half, _ONE - above_half], 2**14).astype(np.int16)


@cache
def _tanh_table(integer_bits: int) -> Array:
    x = np.arange(-(2**15), 2**15)
    magnitude = _saturated(4 * (_reciprocal(_exp(-np.abs(x), integer_bits + 1)) - 2**13))
    return np.asarray(np.sign(x) * magnitude, np.int16)


def _saturated(x: Array) -> Array:
    return np.clip(x, -_ONE - 1, _ONE)


def _times(a: Array, b: Array | int) -> Array:
    return _saturated((a * b + 2**14) // 2**15)


def _halved(x: Array, times: int) -> Array:
    return np.asarray(np.sign(x) * ((np.abs(x) + (1 << times - 1)) >> times))


def _fixed(real: float, integer_bits: int = 0) -> int:
    return round(real * 2.0 ** (15 - integer_bits))


def _exp(x: Array, integer_bits: int) -> Array:
    """For x <= 0: a series for the last quarter, and a factor for each bit of the rest."""
    quarter = _fixed(1 / 4, integer_bits)
    last = x % quarter - quarter
    t = (last << integer_bits) + _fixed(1 / 8)
    t2 = _times(t, t)
    higher = _times(_halved(_times(t2, t2), 2) + _times(t2, t), _fixed(1 / 3))
    at_centre = _fixed(math.exp(-1 / 8))
    result = _saturated(at_centre + _times(t + _halved(higher + t2, 1), at_centre))
    for bit in range(integer_bits + 2):
        is_set = (last - x) & (quarter << bit)
        result = np.where(is_set, _times(result, _fixed(math.exp(-(2.0**bit) / 4))), result)
    return result


def _reciprocal(x: Array) -> Array:
    """Return 2 / (1 + x) with 2 integer bits, by three of Newton's steps."""
    half_sum = (x + _ONE + 1) >> 1
    estimate = _fixed(48 / 17, 2) + _times(half_sum, _fixed(-32 / 17, 2))
    for _ in range(3):
        error = _fixed(1, 2) - _times(half_sum, estimate)
        estimate = estimate + _saturated(4 * _times(estimate, error))
    return estimate
