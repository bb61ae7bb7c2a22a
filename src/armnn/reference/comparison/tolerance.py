"""How far a result may be from the expected one, and how far it is."""

import statistics
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from armnn.errors import InvalidArgumentError
from armnn.ir.graph import Array, format_shape

# These only move, pick or compare values.
EXACT = frozenset(
    """Abs Ceil Clip Compress Concat ConstantOfShape DepthToSpace Expand Flatten Floor Gather
    GatherElements GatherND GlobalMaxPool Hardmax Identity Max MaxPool Min Neg OneHot Pad ReduceMax
    ReduceMin Relu Reshape Round Shape Sign Slice SpaceToDepth Split Squeeze ThresholdedRelu Tile
    TopK Transpose Trilu Unsqueeze Where""".split()  # noqa: SIM905
)
# These round once or twice, so that the error is relative to each element.
_ROUNDED = frozenset(
    """Add Cast CastLike DequantizeLinear Div LeakyRelu Mul PRelu Pow Reciprocal Shrink Sqrt
    Sub""".split()  # noqa: SIM905
)
# Approximations of these have an absolute error too, of a few units in the last place of 1.
APPROXIMATED = frozenset(
    """Acos Acosh Asin Asinh Atan Atanh Celu Cos Cosh Elu Erf Exp Expm1 Gelu HardSigmoid HardSwish
    Log Log1p Mish Selu Sigmoid Sin Sinh Softmax Softplus Softsign Swish Tan
    Tanh BlackmanWindow HammingWindow HannWindow""".split()  # noqa: SIM905
)
# ONNX computes these in float32 by default, whatever the type of their result.
_IN_FLOAT32 = frozenset(
    """BlackmanWindow GroupNormalization HammingWindow HannWindow LayerNormalization
    RMSNormalization""".split()  # noqa: SIM905
)
RANDOM_OPERATORS = frozenset(
    """Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform
    RandomUniformLike""".split()  # noqa: SIM905
)
QUANTIZING = frozenset({"DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul", "QuantizeLinear"})

_SHARE_OF_BITS = 0.6  # of the type's significant bits, which must be right


@dataclass(frozen=True)
class FloatLimits:
    epsilon: float
    smallest: float
    largest: float


@cache
def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


@cache
def float_limits(dtype: np.dtype[Any]) -> FloatLimits:
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return FloatLimits(float(info.eps), float(info.smallest_normal), float(info.max))


@dataclass(frozen=True)
class Tolerance:
    """An element may be off by `atol + rtol * abs(expected)`."""

    rtol: float = 0.0
    atol: float = 0.0

    def __post_init__(self) -> None:
        for amount in (self.rtol, self.atol):
            if not amount >= 0:
                raise InvalidArgumentError(f"A tolerance is a number of 0 or more, not {amount!r}.")


def stated_tolerance(rtol: float | None, atol: float | None) -> Tolerance | None:
    return None if rtol is None and atol is None else Tolerance(rtol or 0.0, atol or 0.0)


@dataclass(frozen=True)
class Judge:
    """Compares the results of some operators on some inputs with the expected ones.

    `least` widens the operators' own tolerance for floats. `stated` replaces it, for all numbers.
    """

    operators: Collection[str]
    inputs: Iterable[object]
    least: Tolerance = Tolerance()
    stated: Tolerance | None = None
    by_value: bool = True  # random results have only a type and a shape to compare

    def find_difference(self, actual: Any, expected: Any) -> str | None:
        """Return words that complete "The output ...", or `None` if it is right."""
        if isinstance(expected, list):
            if not isinstance(actual, list) or len(actual) != len(expected):
                return f"is not a sequence of {len(expected)} items"
            differences = map(self.find_difference, actual, expected)
            return next((f"has an item that {each}" for each in differences if each), None)
        if not isinstance(expected, np.ndarray) or not isinstance(actual, np.ndarray):
            is_same = type(actual) is type(expected) and actual == expected
            return None if is_same else f"is {actual!r:.60}, not {expected!r:.60}"
        if actual.dtype != expected.dtype:
            return f"has the type {actual.dtype}, not {expected.dtype}"
        if actual.shape != expected.shape:
            return f"has the shape {format_shape(actual.shape)}, not {format_shape(expected.shape)}"
        if not self.by_value or actual.tobytes() == expected.tobytes():
            return None
        with np.errstate(all="ignore"):
            return self._compare_values(actual, expected)

    def _compare_values(self, actual: Array, expected: Array) -> str | None:
        wrong = np.asarray(actual != expected)
        if expected.dtype.hasobject or expected.dtype.kind == "b":
            return _describe(wrong, wrong, actual, expected) if wrong.any() else None
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        got, wanted = actual.astype(wide), expected.astype(wide)
        error = np.nan_to_num(np.abs(got - wanted), nan=np.inf, posinf=np.inf)
        if self.stated or is_float(expected.dtype) or expected.dtype.kind == "c":
            tolerance = self.stated or self._for_floats(expected.dtype, wanted)
            close = np.isclose(got, wanted, tolerance.rtol, tolerance.atol, equal_nan=True)
            wrong = wrong & ~close
        elif self._is_rounding_of_ties(expected, error):
            return None
        if not wrong.any():
            return None
        largest = error[wrong].max()
        amount = f", by up to {largest:.3g}" if 0 < largest < np.inf else ""
        return _describe(wrong, np.where(wrong, error, -1), actual, expected, amount)

    def _is_rounding_of_ties(self, expected: Array, error: Array) -> bool:
        """Tell whether a few quantized values are one step off, as those next to a tie may be."""
        if QUANTIZING.isdisjoint(self.operators) or expected.dtype.itemsize > 2:
            return False
        return bool(error.max() <= 1 and error.sum() <= max(1, expected.size / 100))

    def _for_floats(self, dtype: np.dtype[Any], expected: Array) -> Tolerance:
        inexact = [op for op in self.operators if op not in EXACT]
        if dtype.itemsize == 1:  # its steps are too coarse for any allowance
            return self.least
        floats = [x for x in self.inputs if isinstance(x, np.ndarray) and is_float(x.dtype)]
        limits = float_limits(dtype)
        epsilons = [limits.epsilon]
        if not _IN_FLOAT32.isdisjoint(inexact):
            epsilons.append(float_limits(np.dtype(np.float32)).epsilon)
        if len(self.operators) > 1:  # they may compute in their inputs' type, and cast at the end
            epsilons += [float_limits(x.dtype).epsilon for x in floats if x.dtype.itemsize > 1]
        epsilon = max(epsilons)
        rtol = epsilon**_SHARE_OF_BITS if inexact else 0.0
        if not inexact or (len(inexact) == 1 and inexact[0] in _ROUNDED):
            atol = limits.smallest  # devices flush subnormal numbers to zero
        elif len(inexact) == 1 and inexact[0] in APPROXIMATED:
            atol = min(rtol / 4, 32 * epsilon)
        else:
            # The error of a sum follows the size of its terms, also where they cancel.
            # Scalars are mostly settings, and one large tensor of many must not hide all errors.
            tensors = [x for x in floats if x.size > 1] or floats
            terms = statistics.median_high(list(map(_magnitude, tensors)) or [0.0])
            atol = rtol * _magnitude(expected) + min(rtol / 2, 128 * epsilon) * terms
        return Tolerance(max(rtol, self.least.rtol), max(atol, self.least.atol))


def _magnitude(values: Array) -> float:
    """Return the largest magnitude, apart from outliers such as an attention mask's."""
    sample = values.ravel()[:: 1 + values.size // 100_003]
    sizes = np.abs(sample if sample.dtype.kind == "c" else sample.astype(np.float64))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not sizes.size:
        return 0.0
    return float(sizes[sizes <= 1000 * np.quantile(sizes, 0.25, method="lower")].max())


def _describe(wrong: Array, error: Array, actual: Array, expected: Array, amount: str = "") -> str:
    worst = np.unravel_index(np.argmax(error), error.shape)
    return (
        f"is off in {np.count_nonzero(wrong):,} of {wrong.size:,} elements{amount}: "
        f"at {format_shape(map(int, worst))} it is {actual[worst]!s}, not {expected[worst]!s}"
    )
