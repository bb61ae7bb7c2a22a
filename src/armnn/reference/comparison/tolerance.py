"""How far a result may be from the expected one, and how far it is."""

import statistics
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from armnn.errors import InvalidArgumentError
from armnn.ir.graph import Array, Graph, format_shape
from armnn.ir.graph.structure import with_inner_nodes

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
    EmbedLayerNormalization RMSNormalization SimplifiedLayerNormalization SkipLayerNormalization
    SkipSimplifiedLayerNormalization""".split()  # noqa: SIM905
)
RANDOM_OPERATORS = frozenset(
    """Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform
    RandomUniformLike""".split()  # noqa: SIM905
)
QUANTIZING = frozenset({"DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul", "QuantizeLinear"})

_SHARE_OF_BITS = 0.6  # of the type's significant bits, which must be right
# The epsilon of each `accuracy_level` that lets a MatMulNBits narrow its input: float16, bfloat16
# and int8.
_ACCURACY_LEVELS = {2: 2.0**-10, 3: 2.0**-7, 4: 2.0**-7}
_SAMPLES_OF_AN_OUTPUT, _SAMPLES_OF_AN_INPUT = 100_003, 4_099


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
    finfo: Any = np.finfo
    if dtype.isbuiltin == 2:  # a narrow type, which ml_dtypes has added to NumPy
        from ml_dtypes import finfo
    info = finfo(dtype)
    return FloatLimits(float(info.eps), float(info.smallest_normal), float(info.max))


@dataclass(frozen=True)
class Tolerance:
    """An element may differ by `atol + rtol * abs(expected)`."""

    rtol: float = 0.0
    atol: float = 0.0

    def __post_init__(self) -> None:
        for amount in (self.rtol, self.atol):
            if not amount >= 0:
                raise InvalidArgumentError(f"A tolerance is a number of 0 or more, not {amount!r}.")


def stated_tolerance(rtol: float | None, atol: float | None) -> Tolerance | None:
    return None if rtol is None and atol is None else Tolerance(rtol or 0.0, atol or 0.0)


def requested_epsilon(op: str, attributes: Mapping[str, Any]) -> float:
    """Return the precision to which a layer allows its input to be rounded, or 0 if it does not."""
    level = attributes.get("accuracy_level", 0) if op == "MatMulNBits" else 0
    return _ACCURACY_LEVELS.get(level, 0.0)


@dataclass(frozen=True)
class Judge:
    """Compares the results of some operators on some inputs with the expected ones.

    `least` widens the operators' own tolerance for floats. `stated` replaces it, for all numbers.
    Use one judge for all outputs of a run, since it looks at the inputs at most once.
    """

    operators: Collection[str]
    inputs: Iterable[object]
    least: Tolerance = Tolerance()
    stated: Tolerance | None = None
    by_value: bool = True  # random results have only a type and a shape to compare
    epsilon: float = 0.0  # of the lowest precision that a layer asks for

    @classmethod
    def for_graph(
        cls,
        graph: Graph,
        inputs: Iterable[object],
        least: Tolerance = Tolerance(),
        stated: Tolerance | None = None,
    ) -> "Judge":
        """Return the judge of a graph's outputs on these inputs."""
        nodes = list(with_inner_nodes(graph.nodes))
        constants = graph.constants_among(t for node in graph.nodes for t in node.reads)
        epsilon = max((requested_epsilon(node.op, node.attributes) for node in nodes), default=0.0)
        operands = [*inputs, *constants.values()]
        return cls([node.op for node in nodes], operands, least, stated, epsilon=epsilon)

    def find_difference(self, actual: Any, expected: Any) -> str | None:
        """Return words that complete "The output ...", or `None` if the output is right."""
        if isinstance(expected, list):
            if not isinstance(actual, list) or len(actual) != len(expected):
                return f"is not a sequence of {len(expected)} items"
            differences = map(self.find_difference, actual, expected)
            return next((f"has an item that {each}" for each in differences if each), None)
        if isinstance(expected, dict) and isinstance(actual, dict):
            if actual.keys() != expected.keys():
                return "is a map with other keys"
            actual, expected = map_values(actual, expected), map_values(expected, expected)
        if not isinstance(expected, np.ndarray) or not isinstance(actual, np.ndarray):
            is_same = type(actual) is type(expected) and actual == expected
            return None if is_same else f"is {actual!r:.60}, not {expected!r:.60}"
        if actual.dtype != expected.dtype:
            return f"has the type {actual.dtype}, not {expected.dtype}"
        if actual.shape != expected.shape:
            return f"has the shape {format_shape(actual.shape)}, not {format_shape(expected.shape)}"
        if not self.by_value or not expected.size:
            return None
        with np.errstate(all="ignore"):
            if self._is_plainly_right(actual, expected):
                return None
            return self._compare_values(actual, expected)

    def _is_plainly_right(self, actual: Array, expected: Array) -> bool:
        """Accept the usual right answer by its largest error, without a look at the inputs."""
        if expected.dtype not in (np.float32, np.float64):
            return actual.tobytes() == expected.tobytes()
        error = np.asarray(actual - expected)
        largest = max(error.max(), -error.min())  # NaN if either array is not finite
        if largest == 0:
            return True
        tolerance = self.stated or self._for_floats(expected.dtype, expected, with_inputs=False)
        return bool(largest <= tolerance.atol)

    def _compare_values(self, actual: Array, expected: Array) -> str | None:
        wrong = np.asarray(actual != expected)
        if expected.dtype.hasobject or expected.dtype.kind == "b":
            return _describe(wrong, wrong, actual, expected) if wrong.any() else None
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        got, wanted = actual.astype(wide), expected.astype(wide)
        error = np.nan_to_num(np.abs(got - wanted), nan=np.inf, posinf=np.inf)
        if self.stated or is_float(expected.dtype) or expected.dtype.kind == "c":
            tolerance = self.stated or self._for_floats(expected.dtype, wanted, with_inputs=True)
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
        """Tell whether a few quantized values differ by one, as those next to a tie may."""
        if QUANTIZING.isdisjoint(self.operators) or expected.dtype.itemsize > 2:
            return False
        return bool(error.max() <= 1 and error.sum() <= max(1, expected.size / 100))

    def _for_floats(self, dtype: np.dtype[Any], expected: Array, with_inputs: bool) -> Tolerance:
        if dtype.itemsize == 1:  # its values are too far apart for any allowance
            return self.least
        inexact, limits = self._inexact_operators, float_limits(dtype)
        epsilon = max(limits.epsilon, self._inner_epsilon)
        rtol = epsilon**_SHARE_OF_BITS if inexact else 0.0
        if not inexact or (len(inexact) == 1 and inexact[0] in _ROUNDED):
            atol = limits.smallest  # devices flush subnormal numbers to zero
        elif len(inexact) == 1 and inexact[0] in APPROXIMATED:
            atol = min(rtol / 4, 32 * epsilon)
        else:
            atol = rtol * _magnitude(expected, _SAMPLES_OF_AN_OUTPUT)
            if with_inputs:  # a sum's error follows the size of its terms, also where they cancel
                atol += min(rtol / 2, 128 * epsilon) * self._size_of_terms
        return Tolerance(max(rtol, self.least.rtol), max(atol, self.least.atol))

    @cached_property
    def _inexact_operators(self) -> list[str]:
        return [op for op in self.operators if op not in EXACT]

    @cached_property
    def _float_inputs(self) -> list[Array]:
        return [x for x in self.inputs if isinstance(x, np.ndarray) and is_float(x.dtype)]

    @cached_property
    def _inner_epsilon(self) -> float:
        """The epsilon of the narrowest type that the operators may compute in."""
        dtypes = set()
        if not _IN_FLOAT32.isdisjoint(self.operators):
            dtypes.add(np.dtype(np.float32))
        if len(self.operators) > 1:  # they may compute in their inputs' type, and cast at the end
            dtypes |= {x.dtype for x in self._float_inputs if x.dtype.itemsize > 1}
        return max([self.epsilon, *(float_limits(dtype).epsilon for dtype in dtypes)])

    @cached_property
    def _size_of_terms(self) -> float:
        # Scalars are mostly settings, and one large tensor of many must not hide all errors.
        tensors = [x for x in self._float_inputs if x.size > 1] or self._float_inputs
        return statistics.median_high([_magnitude(x, _SAMPLES_OF_AN_INPUT) for x in tensors] or [0])


def map_values(values: Mapping[Any, Any], keys: Iterable[Any]) -> Array:
    """Return a map's values as an array. The Python floats in a map stand for float32."""
    array = np.array([values[key] for key in keys])
    return array.astype({"f": np.float32, "U": object}.get(array.dtype.kind, array.dtype))


def _magnitude(values: Array, samples: int) -> float:
    """Return the largest magnitude of a sample, apart from outliers such as an attention mask's."""
    stride = (values.size // samples + 1) | 1 if values.size >= samples else 1  # odd, unlike widths
    sample = values.reshape(-1)[::stride] if values.flags.c_contiguous else values.flat[::stride]
    sizes = np.abs(sample if sample.dtype.kind == "c" else sample.astype(np.float64))
    sizes = sizes[(sizes > 0) & (sizes < np.inf)]
    if not sizes.size:
        return 0.0
    quarter = (sizes.size - 1) // 4
    sizes.partition(quarter)
    return float(sizes[sizes <= 1000 * sizes[quarter]].max())


def _describe(wrong: Array, error: Array, actual: Array, expected: Array, amount: str = "") -> str:
    worst = np.unravel_index(np.argmax(error), error.shape)
    return (
        f"differs in {np.count_nonzero(wrong):,} of {wrong.size:,} elements{amount}: "
        f"at {format_shape(map(int, worst))} it is {actual[worst]!s}, not {expected[worst]!s}"
    )
