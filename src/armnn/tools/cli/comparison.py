"""Compares a whole model on some backends with `CpuRef`, step by step and at its outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn.errors import ArmNNError, InvalidArgumentError
from armnn.plugins.registry import CPU_REF
from armnn.reference.comparison.tolerance import Judge, Tolerance, is_float
from armnn.runtime.selection import list_backends
from armnn.session import Session, optimize
from armnn.session.optimized import take_bound_plan
from armnn.tools.cli.model_options import ModelRequest
from armnn.verification.comparing import Comparison, compare_steps


@dataclass(frozen=True)
class ModelComparison:
    steps: Comparison
    outputs: Mapping[str, str]  # words that complete "The output NAME ..."


def compare_model(
    request: ModelRequest, inputs: Mapping[str, Any], tolerance: Tolerance | None
) -> ModelComparison:
    """Run the model on the backends, with `CpuRef` for what they decline."""
    model = request.load_model()
    listed = list_backends(request.backends, request.pool, request.model_format)
    listed = list(dict.fromkeys([*listed, CPU_REF]))
    request.check_named_backends(listed)
    # A backend that was named must not be skipped: all would seem well.
    network = optimize(model, **request.keywords_for(listed), strict=request.backends is not None)
    if all(placement.backend == CPU_REF for placement in network.placement):
        raise InvalidArgumentError(
            "CpuRef runs every layer, so there is nothing to compare. "
            "`armnn explain` shows why the other backends declined."
        )
    bound = take_bound_plan(network)
    assert bound
    steps = compare_steps(bound, inputs, Tolerance(), tolerance)
    if steps.error:
        return ModelComparison(steps, {})
    try:
        with Session(model, **request.keywords_for([CPU_REF]), cache=False) as reference:
            expected = reference.run(inputs)
    except ArmNNError as error:
        if not steps.compared and not steps.unchecked:
            raise
        unknown = (
            f"cannot be compared, since CpuRef alone cannot run the model: {str(error).rstrip('.')}"
        )
        return ModelComparison(steps, dict.fromkeys(steps.outputs, unknown))
    return ModelComparison(steps, {n: _distance(steps.outputs[n], expected[n]) for n in expected})


def _distance(actual: Any, expected: Any) -> str:
    difference = Judge((), ()).find_difference(actual, expected)
    if difference is None:
        return "is the same"
    is_numeric = isinstance(expected, np.ndarray) and is_float(expected.dtype)
    if not is_numeric or actual.shape != expected.shape:
        return difference
    got, wanted = actual.astype(np.float64), expected.astype(np.float64)
    if not (np.isfinite(got).all() and np.isfinite(wanted).all()):
        return difference
    error, largest = np.abs(got - wanted).max(), np.abs(wanted).max()
    return f"differs by up to {error:.3g}, among values up to {largest:.3g}"
