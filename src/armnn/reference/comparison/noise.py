"""The model of rounding noise: `CpuRef`, with an error of about a rounding in each layer.

Layers magnify rounding errors. A graph divides by a difference, or quantizes a value that is next
to a tie, and each later layer spreads the change. No fixed tolerance is then both tight and fair.
Runs with noise show how far rounding alone moves each output.
"""

import math
import threading
import zlib
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from armnn.backend import Workload, WorkloadFactoryArguments
from armnn.errors import ArmNNError
from armnn.ir.graph import Array, Layer
from armnn.plugins.registry import CPU_REF, BackendRegistry
from armnn.plugins.registry.backends import replace_factory
from armnn.reference import CpuRefBackend
from armnn.reference.comparison.tolerance import (
    APPROXIMATED,
    EXACT,
    float_limits,
    is_float,
    requested_epsilon,
)

Values: TypeAlias = Mapping[str, Any]

_WITHOUT_NOISE = EXACT | {"Cast", "CastLike", "Constant", "Dropout", "Range", "ScatterND"}
# These subtract or round inside, so their error follows the size of their input.
_NOISY_INPUT = frozenset(
    """Attention AveragePool BatchNormalization Conv ConvTranspose CumSum DFT DynamicQuantizeLinear
    Einsum FusedMatMul GRU Gemm GlobalAveragePool GroupNormalization GroupQueryAttention
    InstanceNormalization LSTM LayerNormalization MatMul MatMulNBits Mean MultiHeadAttention
    QuantizeLinear RNN ReduceMean ReduceSum Resize RotaryEmbedding STFT SkipLayerNormalization
    SkipSimplifiedLayerNormalization Sum""".split()  # noqa: SIM905
)
# Exp, Softplus and Softmax are exact down to their smallest results, as a later logarithm needs.
_ABSOLUTE_NOISE = APPROXIMATED - {"Exp", "Softplus", "Softmax"}
_ABSOLUTE_NOISE |= {"BiasGelu", "FastGelu", "LogSoftmax", "QuickGelu"}
_LONG_SUMS = frozenset({"ReduceL1", "ReduceL2", "ReduceMean", "ReduceSum", "ReduceSumSquare"})
_SUBTRACTING_A_MEAN = frozenset(
    {"GroupNormalization", "InstanceNormalization", "LayerNormalization", "SkipLayerNormalization"}
)
_DIVIDING = frozenset({"Div", "Pow", "Reciprocal"})
_OUTPUT_SCALE_INPUT = {"QLinearConv": 6, "QLinearMatMul": 6}

# These sizes are in ulps: units in the last place of 1, in the type of the value.
_HALF_PRECISION_ULPS = 2
_ULPS_OF_A_SUM = 0.5  # times the root of the number of its terms
_MOST_ABSOLUTE_ULPS = 8
_SHARE_OF_STATED_TOLERANCE = 1 / 8


@dataclass(frozen=True)
class Noise:
    """How much noise there is, and how an answer is held against the runs with noise.

    A strict comparison holds each element to its own spread. That suits small graphs. In a deep
    model it is chance which elements drift, so only the sizes of the errors are compared there.
    """

    ulps: float = 64  # of each float32 or float64 result
    near_a_tie: float = 1 / 64  # of a quantization step: integer devices round the scales too
    most_runs: int = 8
    is_strict: bool = False
    rejects_undefined: bool = False  # whether a NaN inside raises `UndefinedResultError`

    @classmethod
    def strict(cls, rtol: float = 0.0, *, rejects_undefined: bool) -> "Noise":
        """Return the noise for small graphs. `rtol` is what a low-precision device states."""
        stated = rtol * _SHARE_OF_STATED_TOLERANCE / float(np.finfo(np.float32).eps)
        return cls(max(4, stated), 0, 24, is_strict=True, rejects_undefined=rejects_undefined)


class UndefinedResultError(Exception):
    """A NaN arises inside a graph, and ONNX does not say what most layers make of one."""


class _Network(Protocol):
    def run(self, inputs: Values, /) -> Values: ...


class NoisyRuns:
    """The outputs of a model with noise, on one set of inputs. They are computed when needed."""

    def __init__(
        self,
        load: Callable[[BackendRegistry], AbstractContextManager[_Network]],
        registry: BackendRegistry,
        inputs: Values,
        noise: Noise = Noise(),
    ) -> None:
        """`load` loads the model on the `CpuRef` of a registry, as a `Session` does."""
        self.noise = noise
        self.outputs: list[Values] = []
        self.without_noise: Values | None = None  # made only for a strict comparison
        self._load = load
        self._registry = registry
        self._inputs = inputs
        self._reference = _NoisyReference(noise)
        self._draws = 0
        self._lock = threading.Lock()

    def run_until(self, is_enough: Callable[[], bool]) -> None:
        """Add pairs of runs to `outputs`, until they are enough or there are `most_runs`."""
        with self._lock:
            if not (self.outputs and is_enough()) and self._draws < self.noise.most_runs:
                registry = self._registry.copy()
                replace_factory(registry, CPU_REF, lambda: self._reference)
                with self._load(registry) as network:
                    self._add_runs(network, is_enough)
            if self._reference.met_undefined:
                raise UndefinedResultError("a NaN or an infinity arises in it")

    def _add_runs(self, network: _Network, is_enough: Callable[[], bool]) -> None:
        if self.noise.is_strict and not self._draws:
            with suppress(ArmNNError):
                self.without_noise = network.run(self._inputs)
        while self._draws < self.noise.most_runs and not self._reference.met_undefined:
            for draw in (self._draws, self._draws + 1):
                self._reference.draw = draw
                with suppress(ArmNNError):  # the noise has changed a size or an index
                    self.outputs.append(network.run(self._inputs))
            self._draws += 2
            if self.outputs and is_enough():
                return


class _NoisyReference(CpuRefBackend):
    """`CpuRef` with noise. An odd `draw` has the opposite noise of the draw before it.

    So a pair of runs puts a value that is next to a tie on both sides of the tie.
    """

    def __init__(self, noise: Noise) -> None:
        super().__init__()
        self.draw: int | None = None  # no noise, which could hide a division by an exact zero
        self.met_undefined = False
        self._noise = noise

    def create_workload_factory(self, arguments: WorkloadFactoryArguments) -> Any:
        self._exact = super().create_workload_factory(arguments)
        return self

    def create_workload(self, layer: Layer) -> Workload:
        workload, op, noise = self._exact.create_workload(layer), layer.op, self._noise
        seed = zlib.crc32(layer.name.encode(errors="replace"))
        variable = [n for n in range(len(layer.inputs)) if layer.constant(n) is None]
        epsilon = requested_epsilon(op, layer.attributes)
        block_size = layer.attributes.get("block_size", 1)
        input_error = layer.source.input_error if layer.source else 0.0

        def with_noise(given: tuple[Any, ...], draw: int) -> Any:
            errors, inputs = _Errors(noise.ulps, seed, draw), list(given)
            for index in () if noise.is_strict else variable:
                inputs[index] = errors.replace_nans(inputs[index])
            if op in _NOISY_INPUT and (op != "QuantizeLinear" or 0 in variable):
                inputs[0] = errors.perturb(inputs[0])
            if op == "QuantizeLinear" and 0 in variable and inputs[1].size:
                step = float(np.abs(inputs[1].astype(np.float64)).min())
                inputs[0] = errors.shift(inputs[0], noise.near_a_tie * step)
            elif op in _OUTPUT_SCALE_INPUT:
                inputs[_OUTPUT_SCALE_INPUT[op]] = errors.perturb(inputs[_OUTPUT_SCALE_INPUT[op]])
            elif epsilon:
                inputs[0] = errors.shift(inputs[0], epsilon / 2 * _peaks(inputs[0], block_size))
            if input_error:  # the model's own format allows it
                least = 128 * np.max(given[1]) if op == "QuantizeLinear" else 0
                inputs[0] = errors.shift(
                    inputs[0], input_error * np.abs(given[0]).max(initial=least)
                )
            result = workload(*inputs)
            if op in _WITHOUT_NOISE:
                return result
            if noise.is_strict and op in _SUBTRACTING_A_MEAN:
                result = errors.share_in_rows(result, workload(*given))
            if isinstance(result, tuple):
                return tuple(map(errors.perturb, result))
            terms = inputs[0].size // max(result.size, 1) if op in _LONG_SUMS else 1
            return errors.perturb(result, terms, is_absolute=op in _ABSOLUTE_NOISE)

        def run(*inputs: Any) -> Any:
            result = workload(*inputs) if self.draw is None else with_noise(inputs, self.draw)
            if noise.rejects_undefined and _is_undefined(op, inputs, result):
                self.met_undefined = True
            return result

        return run


class _Errors:
    """The random errors of one layer in one run."""

    def __init__(self, ulps: float, seed: int, draw: int) -> None:
        self._ulps = ulps
        self._random = np.random.default_rng([seed, draw // 2])
        self._sign = -1 if draw % 2 else 1

    def perturb(self, value: Any, terms: int = 1, is_absolute: bool = False) -> Any:
        """Add a relative error. `terms` is how many numbers were summed for each element."""
        if not _is_rounded(value):
            return value
        if value.dtype.itemsize == 2:
            ulps: float = _HALF_PRECISION_ULPS
            absolute = 1 / 8
        else:
            ulps = max(self._ulps, _ULPS_OF_A_SUM * math.sqrt(terms))
            absolute = max(1 / 8, min(1, _MOST_ABSOLUTE_ULPS / ulps))
        errors = self._signs(value.shape).astype(np.promote_types(value.dtype, np.float32))
        errors *= ulps * float_limits(value.dtype).epsilon
        result = value * (1 + errors)
        return np.asarray(result + errors * absolute if is_absolute else result, value.dtype)

    def shift(self, value: Any, amount: float | Array) -> Any:
        """Add an absolute error."""
        if not _is_rounded(value):
            return value
        return np.asarray(value + self._signs(value.shape) * np.float32(amount), value.dtype)

    def share_in_rows(self, noisy: Any, exact: Any) -> Any:
        """Add its row's average error to each element of a normalization's first output.

        A rounded mean moves the whole row, also an element that noise in the input hardly moves.
        """
        if isinstance(noisy, tuple):
            return (self.share_in_rows(noisy[0], exact[0]), *noisy[1:])
        if not noisy.size:
            return noisy
        return self.shift(noisy, np.abs(noisy - exact).mean(-1, keepdims=True))

    def replace_nans(self, value: Any) -> Any:
        """Put numbers for NaNs, since ONNX does not say what most layers make of a NaN."""
        if not _is_rounded(value) or not (is_nan := np.isnan(value)).any():
            return value
        return np.where(is_nan, self._signs(value.shape) * 100, value).astype(value.dtype)

    def _signs(self, shape: tuple[int, ...]) -> Array:
        bits = self._random.integers(0, 2, shape, np.int8)
        return np.asarray((2 * bits - 1) * self._sign, np.float32)


def _is_rounded(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray | np.generic)
    return is_array and is_float(value.dtype) and value.dtype.itemsize > 1


def _peaks(x: Array, block_size: int) -> Array:
    """Return, for each element, the largest magnitude in its block of the last axis."""
    columns = np.arange(x.shape[-1])
    peaks = np.maximum.reduceat(np.abs(x.astype(np.float32)), columns[::block_size], -1)
    return peaks.take(columns // block_size, -1)


def _is_undefined(op: str, inputs: tuple[Any, ...], result: Any) -> bool:
    """Tell whether a layer reads a NaN, or makes a NaN or an infinity."""
    if any(np.isnan(x).any() for x in inputs if _is_rounded(x)):
        return True
    results = filter(_is_rounded, result if isinstance(result, tuple) else [result])
    # Masks hold minus infinity on purpose. After a division, its sign is only that of a zero.
    return not all((np.isfinite(y) if op in _DIVIDING else y < np.inf).all() for y in results)
