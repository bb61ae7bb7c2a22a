"""Tells a wrong result from one that rounding alone could have caused.

Layers magnify rounding errors. A value next to a tie is quantized the other way, and each later
layer spreads that. No fixed tolerance is both tight and fair then. So `CpuRef` runs the layers
again with noise of about a rounding error in each, and a result may be as far off as those are.
"""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from armnn.backend import Workload, WorkloadFactoryArguments
from armnn.ir.graph import Array, Layer
from armnn.reference import CpuRefBackend
from armnn.reference.comparison.tolerance import APPROXIMATED, EXACT, float_limits, is_float

_MARGIN = 3
_NOISE_STEPS = {2: 2, 4: 64, 8: 64}  # by the bytes of a float: steps of its type at 1
_NEAR_A_TIE = 1 / 64  # of a quantization step: integer devices round the bias and the scales too
_WITHOUT_NOISE = EXACT | {"Cast", "CastLike", "Constant", "Dropout", "Range", "ScatterND"}
# These subtract or round inside, so that their error follows the size of their input.
_NOISY_INPUT = frozenset(
    """Attention AveragePool BatchNormalization Conv ConvTranspose CumSum DFT DynamicQuantizeLinear
    Einsum GRU Gemm GlobalAveragePool GroupNormalization InstanceNormalization LSTM
    LayerNormalization MatMul Mean RNN ReduceMean ReduceSum Resize STFT Sum""".split()  # noqa: SIM905
)
# The others are exact down to their smallest results, which a logarithm behind them needs.
_ABSOLUTE_NOISE = APPROXIMATED - {"Exp", "Softplus", "Softmax"} | {"LogSoftmax"}
_OUTPUT_SCALE_INPUT = {"QLinearConv": 6, "QLinearMatMul": 6}


class NoisyReference(CpuRefBackend):
    """`CpuRef` with noise. An odd `draw` has the opposite noise of the one before it.

    So two runs put a value that is next to a tie on both of its sides.
    """

    draw = 0

    def create_workload_factory(self, arguments: WorkloadFactoryArguments) -> Any:
        self._exact = super().create_workload_factory(arguments)
        return self

    def create_workload(self, layer: Layer) -> Workload:
        workload, op = self._exact.create_workload(layer), layer.op
        seed = zlib.crc32(layer.name.encode(errors="replace"))
        variable = [n for n in range(len(layer.inputs)) if layer.constant(n) is None]

        def noisy(*given: Any) -> Any:
            noise = _Perturbation(seed, self.draw)
            inputs = [noise.define(x) if n in variable else x for n, x in enumerate(given)]
            if op in _NOISY_INPUT:
                inputs[0] = noise.shake(inputs[0])
            elif op == "QuantizeLinear" and 0 in variable:
                inputs[0] = noise.dither(noise.shake(inputs[0]), inputs[1])
            elif index := _OUTPUT_SCALE_INPUT.get(op):
                inputs[index] = noise.shake(inputs[index])
            result = workload(*inputs)
            if op in _WITHOUT_NOISE:
                return result
            if isinstance(result, tuple):
                return tuple(map(noise.shake, result))
            return noise.shake(result, is_absolute=op in _ABSOLUTE_NOISE)

        return noisy


class _Perturbation:
    def __init__(self, seed: int, draw: int) -> None:
        self._random = np.random.default_rng([seed, draw // 2])
        self._sign = -1 if draw % 2 else 1

    def shake(self, value: Any, is_absolute: bool = False) -> Any:
        if not _is_shakable(value):
            return value
        size = _NOISE_STEPS[value.dtype.itemsize] * float_limits(value.dtype).epsilon
        noise = self._signs(value.shape) * np.float32(size)
        shaken = value * (1 + noise.astype(np.float64) if size < 1e-9 else 1 + noise)
        return np.asarray(shaken + noise / 8 if is_absolute else shaken).astype(value.dtype)

    def dither(self, value: Any, scale: Array) -> Any:
        if not _is_shakable(value) or not scale.size:
            return value
        amount = _NEAR_A_TIE * float(np.abs(scale.astype(np.float64)).min())
        return np.asarray(value + self._signs(value.shape) * np.float32(amount)).astype(value.dtype)

    def define(self, value: Any) -> Any:
        """Put numbers for NaNs, since ONNX does not say what most layers make of one."""
        if not _is_shakable(value) or not (is_undefined := np.isnan(value)).any():
            return value
        return np.where(is_undefined, self._signs(value.shape) * 100, value).astype(value.dtype)

    def _signs(self, shape: tuple[int, ...]) -> Array:
        bits = self._random.integers(0, 2, shape, np.int8)
        return np.asarray((2 * bits - 1) * self._sign, np.float32)


def _is_shakable(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray | np.generic)
    return is_array and is_float(value.dtype) and value.dtype.itemsize in _NOISE_STEPS


def is_within_rounding(actual: Any, expected: Any, noisy: Sequence[Any]) -> bool:
    """Tell whether `actual` is off by no more, and in no more places, than the noisy results."""
    if isinstance(expected, list):
        if any(not isinstance(v, list) or len(v) != len(expected) for v in (actual, *noisy)):
            return False
        items = zip(actual, expected, *noisy, strict=True)
        return all(is_within_rounding(got, wanted, others) for got, wanted, *others in items)
    if isinstance(expected, dict):
        if not isinstance(actual, dict) or actual.keys() != expected.keys():
            return False
        actual, expected, *noisy = (
            np.array([each[key] for key in expected]) for each in (actual, expected, *noisy)
        )
    if not isinstance(expected, np.ndarray) or not isinstance(actual, np.ndarray):
        return bool(type(actual) is type(expected) and actual == expected)
    if actual.dtype != expected.dtype:
        return False
    if any(each.shape != expected.shape for each in noisy):  # rounding decides its size
        return actual.ndim == expected.ndim
    if actual.shape != expected.shape:
        return False
    errors = _distance(actual, expected)
    spread = np.max([_distance(each, expected) for each in noisy], axis=0)
    is_defined = np.isfinite(spread)
    errors, spread = (np.sort(each[is_defined])[::-1] for each in (errors, spread))
    if is_float(expected.dtype):
        spread = spread + float_limits(expected.dtype).smallest
    # Which elements drift is chance, so the k-th largest error is held to the noise's (k/4)-th.
    return bool(np.all(errors <= _MARGIN * spread[np.arange(errors.size) // 4]))


def _distance(one: Array, other: Array) -> Array:
    one, other = one.ravel(), other.ravel()
    if one.dtype.hasobject:
        return np.asarray(one != other, np.float64)
    wide = np.complex128 if one.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        got, wanted = one.astype(wide), other.astype(wide)
        distance = np.nan_to_num(np.abs(got - wanted), nan=np.inf, posinf=np.inf)
    return np.where((got == wanted) | (np.isnan(got) & np.isnan(wanted)), 0.0, distance)
