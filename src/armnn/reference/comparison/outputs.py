"""The one verdict on a run's outputs: each is right, has drifted by rounding, or is wrong."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.comparison.noise import NoisyRuns, Values
from armnn.reference.comparison.tolerance import Judge, float_limits, is_float, map_values

_MARGIN = 3  # how many times as far as the noise an answer may move


class Differences(NamedTuple):
    """For each output that is outside the tolerance, words that complete "The output NAME ..."."""

    wrong: dict[str, str]
    drifted: dict[str, str]  # those that rounding explains


def compare_outputs(
    actual: Values, expected: Values, judge: Judge, noisy: NoisyRuns | None = None
) -> Differences:
    """Compare the outputs that `expected` names. Noise is tried only if one is outside tolerance.

    A tolerance that the user stated is final, so no noise excuses an output then.
    """
    found = {name: judge.find_difference(actual[name], expected[name]) for name in expected}
    wrong = {name: text for name, text in found.items() if text}
    if not wrong or noisy is None or judge.stated:
        return Differences(wrong, {})
    drifted: dict[str, str] = {}

    def find_unexplained(name: str) -> str | None:
        samples = [each[name] for each in noisy.outputs]
        if not noisy.noise.is_strict:
            is_drift = _is_within_spread(actual[name], expected[name], samples)
            return None if is_drift else wrong[name]
        exact = noisy.without_noise and noisy.without_noise[name]
        rest = _without_drift(actual[name], expected[name], exact, samples)
        return judge.find_difference(rest, expected[name])

    def explains_all() -> bool:
        for name in list(wrong):
            if text := find_unexplained(name):
                wrong[name] = text
            else:
                drifted[name] = wrong.pop(name)
        return not wrong

    noisy.run_until(explains_all)
    return Differences(wrong, drifted)


def _without_drift(actual: Any, expected: Any, exact: Any, samples: Sequence[Any]) -> Any:
    """Return `actual`, with the expected value in each element that the noise moves as far.

    The noise moves the samples away from `exact`, since `expected` may come from elsewhere.
    """
    if not all(_are_alike(each, expected) for each in (actual, exact, *samples)):
        return actual
    margin = _MARGIN if is_float(expected.dtype) else 1
    with np.errstate(invalid="ignore"):
        spread = np.abs(np.array(samples, np.float64) - exact.astype(np.float64)).max(axis=0)
        is_near = (spread > 0) & (np.abs(actual - expected.astype(np.float64)) <= margin * spread)
    return np.where(is_near, expected, actual)


def _are_alike(value: object, expected: object) -> bool:
    if not isinstance(value, np.ndarray) or not isinstance(expected, np.ndarray):
        return False
    is_number = value.dtype.kind in "biuf"
    return is_number and value.shape == expected.shape and value.dtype == expected.dtype


def _is_within_spread(actual: Any, expected: Any, samples: Sequence[Any]) -> bool:
    """Tell whether `actual` differs by no more, and in no more places, than the samples do."""
    if isinstance(expected, list):
        if any(not isinstance(v, list) or len(v) != len(expected) for v in (actual, *samples)):
            return False
        items = zip(actual, expected, *samples, strict=True)
        return all(_is_within_spread(got, wanted, others) for got, wanted, *others in items)
    if isinstance(expected, dict):
        if not isinstance(actual, dict) or actual.keys() != expected.keys():
            return False
        actual, expected, *samples = [map_values(v, expected) for v in (actual, expected, *samples)]
    if not isinstance(expected, np.ndarray) or not isinstance(actual, np.ndarray):
        return bool(type(actual) is type(expected) and actual == expected)
    if actual.dtype != expected.dtype:
        return False
    if any(each.shape != expected.shape for each in samples):  # rounding decides the shape
        return actual.ndim == expected.ndim
    if actual.shape != expected.shape:
        return False
    errors = _distance(actual, expected)
    spread = np.max([_distance(each, expected) for each in samples], axis=0)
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
