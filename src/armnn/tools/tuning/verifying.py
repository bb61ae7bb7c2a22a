"""Checks a candidate's answers against `CpuRef`, for `armnn.tune` and `armnn bench`."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn.compile.substitutes import load
from armnn.errors import ArmNNError
from armnn.ir.plan import Exclusion
from armnn.reference.comparison.tolerance import is_float
from armnn.runtime import BoundPlan
from armnn.runtime.inputs import InputReader
from armnn.verification.checker import Checker
from armnn.verification.ledger import Ledger
from armnn.verification.policy import Policy

Values = Mapping[str, Any]


class Verdict(NamedTuple):
    moves: Sequence[Exclusion]  # the layers to take from their backends; empty if all is right
    warnings: Sequence[str]  # about layers that CpuRef cannot run


def verify(
    bound: BoundPlan,
    samples: Sequence[Values],
    expected: Sequence[Values] | None,
    ledger: Ledger,
    corrections: int = 0,
) -> Verdict:
    """Check each step on each sample as `verify=` does, and note in the ledger what has passed.

    Args:
        expected: `CpuRef`'s outputs for each sample. A step that is the whole model is compared
            with these, so that `CpuRef` need not run again.
        corrections: How often layers have been moved already. Later moves are larger.
    """
    plan = bound.plan
    checker = Checker(bound, Policy(len(samples), math.inf), ledger)
    reader = InputReader(plan.graph.inputs, optional=plan.description.inputs)
    executor = load(bound)
    try:
        for number, sample in enumerate(samples if checker.pending else ()):
            recording, failure = checker.record(None), None
            feeds = copy.deepcopy(reader.read(sample))  # a faulty backend may write to them
            try:
                recording.finish(executor.execute(feeds, wrap=recording.wrap))
            except ArmNNError as error:  # often the late effect of a wrong step
                failure = error
            checker.judge(recording.samples, None, expected[number] if expected else None)
            if checker.faults:
                return Verdict(checker.choose_moves(corrections), ())
            if failure:
                raise failure
    finally:
        executor.unload()
    return Verdict((), list(ledger.warnings))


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
