import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import armnn
from armnn.testing.node_cases import node_cases
from tests.support.node_suite import find_difference, find_failure

MISSES = tomllib.loads(Path(__file__).with_name("node_misses.toml").read_text())["miss"]
MISSED = {name for miss in MISSES for name in miss["cases"]}


def awkward(value):
    """Return the same values, read-only and with gaps between them."""
    if isinstance(value, list):
        return [awkward(item) for item in value]
    if value is None:
        return None
    spaced = np.stack([value, value], axis=-1)[..., 0]
    spaced.flags.writeable = False
    return spaced


def test_cpuref_misses_the_listed_cases_only():
    failures = {}
    for case in node_cases():
        inputs = {name: awkward(value) for name, value in case.inputs.items()}
        failure = find_failure(
            replace(case, inputs=inputs), ["CpuRef"], registry=armnn.backend_registry()
        )
        if failure:
            failures[case.name] = failure
    assert {name: why for name, why in failures.items() if name not in MISSED} == {}
    by_chance = {case.name for case in node_cases() if case.random}
    assert MISSED - by_chance <= set(failures)
    assert [why for why in failures.values() if "values differ" not in why] == []
    assert sum(case.ordinary and case.name not in MISSED for case in node_cases()) >= 1930


@pytest.mark.slow
def test_the_cases_pass_when_no_shape_is_declared():
    failures = {}
    for case in node_cases():
        model = type(case.model).FromString(case.model.SerializeToString())
        for value in model.graph.input:
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")
        if case.name not in MISSED and (why := find_failure(replace(case, model=model), "CpuRef")):
            failures[case.name] = why
    assert failures == {}


@pytest.mark.parametrize(
    "actual",
    [np.float32([1, 2.1]), np.float64([1, 2]), np.float32([[1, 2]]), np.float32([1, np.nan]), None],
)
def test_the_comparison_sees_a_difference(actual):
    assert find_difference([np.float32([1, 2])], [np.float32([1, 2])], 1e-3, 1e-7) is None
    assert find_difference([actual], [np.float32([1, 2])], 1e-3, 1e-7)
