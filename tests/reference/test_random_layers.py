"""Random layers of every opset, against ONNX Runtime on the model as it was written."""

import numpy as np
import pytest
from onnx import defs

import armnn.reference
import tests.reference.fallback_recipes
import tests.reference.network_recipes
import tests.reference.tensor_recipes  # noqa: F401  (importing a recipe registers it)
from tests.reference.generation import RECIPES, generate, is_defined
from tests.support.node_suite import find_difference
from tests.support.real_models import onnxruntime_outputs

OLD_OPSETS = range(7, 13)
NEWEST_IN_ONNXRUNTIME = 28


def opsets_of(op):
    """Return the old opsets, and each later one that revised the operator."""
    later = range(OLD_OPSETS.stop, NEWEST_IN_ONNXRUNTIME + 1)
    defined = [opset for opset in (*OLD_OPSETS, *later) if is_defined(op, opset)]
    return [v for v in defined if v in OLD_OPSETS or defs.get_schema(op, v).since_version == v]


def expected_outputs(model, inputs):
    """Return ONNX Runtime's outputs, or `None` if it lacks a kernel for these types."""
    try:
        return list(onnxruntime_outputs(model, inputs).values())
    except Exception as error:
        if not any(text in str(error) for text in ("NOT_IMPLEMENTED", "not support")):
            raise
        return None


def check(op, seeds, run, monkeypatch):
    compared = 0
    for opset in opsets_of(op):
        for seed in seeds:
            case = generate(op, opset, seed)
            results = {"CpuRef": run(case.model, **case.inputs)}
            if opset < 17:
                with monkeypatch.context() as patch:
                    patch.setattr("armnn.formats.model.convert_to_baseline", lambda model: model)
                    results["CpuRef, unconverted"] = run(case.model, **case.inputs)
            expected = expected_outputs(case.model, case.inputs)
            if expected is None:
                continue
            compared += 1
            values = (*expected, *case.inputs.values())
            is_half = any(getattr(value, "dtype", None) == np.float16 for value in values)
            tolerance = 2e-2 if is_half else 1e-4
            for label, outputs in results.items():
                difference = find_difference(outputs, expected, tolerance, tolerance)
                assert difference is None, f"{label}, seed {seed}: {difference}\n{case}"
    assert compared


@pytest.mark.parametrize("op", sorted(RECIPES))
def test_a_few_layers_agree_with_onnxruntime(op, run, monkeypatch):
    check(op, range(3), run, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("op", sorted(RECIPES))
def test_many_layers_agree_with_onnxruntime(op, run, monkeypatch):
    check(op, range(3, 25), run, monkeypatch)


def test_each_kernel_that_is_not_random_has_a_recipe():
    operators = {schema.name for schema in defs.get_all_schemas()}
    with_kernel = {op for op in operators if armnn.operation_registry().contains(op, "CpuRef")}
    assert with_kernel - set(RECIPES) == {"Multinomial", "RandomNormal", "RandomNormalLike"}
