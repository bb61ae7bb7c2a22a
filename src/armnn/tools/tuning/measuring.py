"""Times runs and measures the error of whole answers, for `armnn.tune` and `armnn bench`."""

import math
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from armnn.reference.comparison.tolerance import is_float

_Result = TypeVar("_Result")


def time_runs(
    run: Callable[[], _Result], seconds: float, *, least: int = 1, most: float = math.inf
) -> tuple[list[float], _Result]:
    """Run for about so long. Return the seconds of each run, and the last one's result."""
    durations = []
    deadline = time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        result = run()
        end = time.perf_counter()
        durations.append(end - start)
        if len(durations) >= most or (len(durations) >= least and end > deadline):
            return durations, result


def relative_error(actual: Any, expected: Any) -> float:
    """Return the worst output's error: relative L2 for floats, else the share that differs."""
    if isinstance(expected, dict) and isinstance(actual, dict) and actual.keys() == expected.keys():
        actual, expected = (np.array([d[key] for key in expected]) for d in (actual, expected))
    if isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
        return max(map(relative_error, actual, expected), default=0.0)
    if not (isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray)):
        return 0.0 if actual is expected else math.inf
    if actual.shape != expected.shape:
        return math.inf
    if not (is_float(expected.dtype) or expected.dtype.kind == "c"):
        return float(np.count_nonzero(actual != expected) / max(expected.size, 1))
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    got, wanted = actual.astype(wide), expected.astype(wide)
    finite = np.isfinite(wanted) & np.isfinite(got)
    if not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
        return math.inf
    distance = float(np.linalg.norm(got[finite] - wanted[finite]))
    return distance / (float(np.linalg.norm(wanted[finite])) or 1.0)
