"""Each operator's ONNX form gives what LiteRT's reference kernels give."""

import numpy as np
import pytest

import armnn
from armnn_backend_litert.conversion.operator import CONVERTERS
from armnn_backend_litert.models import initial_state
from tests.litert.building import REFERENCE_KERNELS, run_on_litert
from tests.litert.random_operators import RECIPES, draw_case

DETECTION = "TFLite_Detection_PostProcess"


def run_on(backends, case):
    """Run twice if there is state, so that the second run starts from what the first left."""
    state = initial_state(case.model)
    with armnn.Session(case.model, backends, verify=False) as session:
        for _ in range(1 + case.has_state):
            outputs = session.run(dict(zip(session.inputs, case.inputs, strict=False)) | state)
            state = {name: outputs.pop(f"{name}.next") for name in state}
    return list(outputs.values())


def expected_of(name, case, **keywords):
    outputs = run_on_litert(
        case.model, *[case.inputs.copy() for _ in range(1 + case.has_state)], **keywords
    )
    if name == DETECTION:  # LiteRT does not write the rows behind the last detection
        for padded in outputs[:3]:
            padded[:, int(outputs[3][0]) :] = 0
    return outputs


def check(name, seed, backends):
    case = draw_case(name, seed)
    # The reference kernel of this normalization leaves out the last channel of each window.
    kernels = {"experimental_op_resolver_type": REFERENCE_KERNELS}
    expected = expected_of(name, case, **({} if name.startswith("LOCAL_") else kernels))
    for actual, wanted in zip(run_on(backends, case), expected, strict=True):
        place = f"{name} with the seed {seed}"
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), place
        if wanted.dtype.kind == "f":
            share = 3e-2 if case.is_hybrid else 1e-5
            limit = share * max(1, np.abs(wanted).max(initial=0))
        else:
            limit = int(wanted.dtype.kind in "iu" and wanted.itemsize <= 2 and not case.has_state)
        np.testing.assert_allclose(np.float64(actual), np.float64(wanted), 0, limit, err_msg=place)


def check_litert(name, seed):
    case = draw_case(name, seed)
    for actual, wanted in zip(run_on("LiteRt", case), expected_of(name, case), strict=True):
        np.testing.assert_array_equal(actual, wanted, f"{name} with the seed {seed}", strict=True)


def check_no_alarm(name, seed, warnings_logged):
    case = draw_case(name, seed)
    with armnn.Session(case.model, ["LiteRt", "CpuRef"]) as session:
        session.run(
            dict(zip(session.inputs, case.inputs, strict=False)) | initial_state(case.model)
        )
    assert warnings_logged() == [], f"{name} with the seed {seed}"


@pytest.mark.parametrize(("name", "seed"), [("PRELU", 1), ("QUANTIZE", 7), ("RESIZE_BILINEAR", 1)])
def test_the_check_allows_for_litert_s_coarse_rounding(name, seed, warnings_logged):
    check_no_alarm(name, seed, warnings_logged)


def test_each_converter_has_a_recipe_or_a_test_of_its_own():
    tested_elsewhere = {"IF", "WHILE", "STABLEHLO_COMPOSITE", "Convolution2DTransposeBias"}
    assert set(CONVERTERS) == set(RECIPES) | tested_elsewhere


@pytest.mark.parametrize("name", RECIPES)
def test_a_few_seeds(name):
    for seed in range(max(2, len(RECIPES[name][1]))):  # a seed for each type
        check(name, seed, "CpuRef")
    check_litert(name, 5)


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_many_seeds(name, warnings_logged):
    for seed in range(100):
        check(name, seed, "CpuRef")
    for seed in range(20):
        check_litert(name, seed)
        check_no_alarm(name, seed, warnings_logged)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["OnnxRuntime", "OpenVino"])
@pytest.mark.parametrize("name", RECIPES)
def test_the_engines_for_onnx(name, engine):
    for seed in range(10):
        check(name, seed, [engine, "CpuRef"])
