import numpy as np
import pytest

import armnn
from armnn.testing import Case
from armnn.testing.generation.graphs import RandomGraph
from armnn.testing.jobs import Job
from armnn.testing.reproduction import read_case, save_case
from tests.kit.int8 import Int8Accelerator, quantized_conv_model
from tests.kit.planted import Careless, Custom
from tests.support.models import floats, model_from, registry_with

TWICE = model_from("(float[3] x) => (float[3] y) { y = acme.Twice(x) }", domains=["acme"])
INPUTS, EXPECTED = {"x": floats(1, 2, 3)}, {"y": [2, 4, 6]}


def test_an_int8_pattern_runs_as_one_unit():
    model, inputs = quantized_conv_model()
    session = armnn.Session(model, "Int8", registry=registry_with(Int8Accelerator), profile=True)
    actual = session.run(inputs)["y"]
    expected = armnn.Session(model, "CpuRef").run(inputs)["y"]
    assert [placement.backend for placement in session.placement] == ["Int8"] * 4
    assert len(session.profile.events) == 1
    np.testing.assert_allclose(actual.astype(int), expected, atol=1)


def test_the_int8_backend_passes_with_a_model_of_its_own(check):
    operators = ["Conv", "DequantizeLinear", "QuantizeLinear"]
    cases = [Case(*quantized_conv_model(), atol=1)]
    report = check(Int8Accelerator, cases=cases, operators=operators, generated=5)
    assert report.failures == []
    assert report.cases["passed"] == 1
    assert all(report.operators[operator]["declined"] > 0 for operator in operators)


@pytest.mark.slow
def test_the_int8_backend_passes_the_whole_kit(check):
    assert check(Int8Accelerator, cases=[Case(*quantized_conv_model())], jobs=2).failures == []


def test_a_wrong_int8_backend_fails_on_that_model(check):
    cases = [Case(*quantized_conv_model(), name="pattern", atol=1)]
    options = {"forgets_the_zero_point": True}
    (failure,) = check(Int8Accelerator, cases=cases, operators=[], options=options).failures
    assert (failure.operator, failure.case) == ("DequantizeLinear+Conv+QuantizeLinear", "pattern")


def test_a_backend_for_which_nothing_was_tested_does_not_pass(check):
    other = Case(model_from("(float[3] x) => (float[3] y) { y = Relu(x) }"), INPUTS, name="relu")
    report = check(Custom, cases=[other])
    assert [failure.rule for failure in report.failures] == ["something tested"]
    assert "The case relu counts as declined: it has no kernel for Relu" in report.notes


def test_each_own_case_is_judged_by_its_own_terms(check, tmp_path):
    cases = [
        Case(TWICE, INPUTS, EXPECTED, name="tolerant", rtol=0.01),
        Case(TWICE, INPUTS, EXPECTED, name="strict"),
        Case(TWICE, INPUTS, name="no expected outputs"),
    ]
    report = check(Custom, "imprecise", cases=cases, operators=[])
    assert report.cases["passed"] == 1
    assert [(failure.case, failure.rule) for failure in report.failures] == [
        ("strict", "right result"),
        ("no expected outputs", "usable case"),
    ]


def test_unusable_cases_are_failures_that_say_why(check, tmp_path):
    cases = [
        Case(tmp_path / "absent.onnx", INPUTS),
        Case(TWICE, {"z": floats(1)}, EXPECTED),
        Case(TWICE, INPUTS, {"z": floats(1)}),
    ]
    report = check(Custom, cases=cases, operators=[])
    assert {failure.rule for failure in report.failures} == {"usable case"}
    absent, inputs, expected = (failure.message for failure in report.failures)
    assert "absent.onnx" in absent
    assert "its inputs do not fit" in inputs
    assert "its expected outputs do not fit" in expected


def test_a_stated_tolerance_lets_a_coarse_device_pass_and_shows_in_the_report(check):
    report = check(
        Custom, "imprecise", cases=[Case(TWICE, INPUTS, EXPECTED)], operators=[], rtol=0.01
    )
    assert report.verdict.startswith("Custom passes, with rtol=0.01")


@pytest.mark.parametrize("arguments", [{"inputs": [1]}, {"inputs": {}, "rtol": -1}])
def test_a_malformed_case_is_refused_at_once(arguments):
    with pytest.raises(armnn.InvalidArgumentError):
        Case(TWICE, **arguments)


def test_a_wrong_value_on_later_inputs_is_a_wrong_result(check):
    model = model_from("(float[1] x) => (float[1] y) { y = Add(x, x) }")
    case = Case(model, {"x": floats(1)}, next_inputs={"x": floats(70)})
    (failure,) = check(Careless, "wrong above 100", cases=[case], operators=[]).failures
    assert failure.rule == "right result"
    assert failure.message.startswith("on its later inputs, the output 'y' differs")


def test_the_folder_of_such_a_failure_has_the_later_inputs_first(tmp_path):
    graph = RandomGraph(0, 0)
    saved = read_case(save_case(Job(graph), 2, tmp_path)[0])
    first, second, third = graph.build().runs
    np.testing.assert_equal(
        [saved.inputs, saved.next_inputs, saved.last_inputs], [third, first, second]
    )
