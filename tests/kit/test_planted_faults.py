import numpy as np
import onnx
import pytest

import armnn
from tests.kit.planted import FAULTS, Fusing, Planted
from tests.support.models import registry_with

OPERATORS = [operator for operator, _ in FAULTS.values()]


def broken(report):
    return {(failure.operator, failure.rule) for failure in report.failures}


def failure_of(report, fault):
    return next(f for f in report.failures if (f.operator, f.rule) == FAULTS[fault])


@pytest.fixture(scope="module")
def all_faults(check):
    return check(Planted, *FAULTS, operators=OPERATORS, generated=15)


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named_by_operator_and_rule(all_faults, fault):
    assert FAULTS[fault] in broken(all_faults)
    assert all_faults.operators[FAULTS[fault][0]]["wrong"] > 0


def test_the_same_backend_without_the_faults_passes(check):
    report = check(Planted, operators=OPERATORS, generated=15)
    assert report.failures == []
    assert all(report.operators[operator]["passed"] > 0 for operator in OPERATORS)


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_alone_is_found_with_default_settings_and_nothing_else_is_blamed(check, fault):
    operator, rule = FAULTS[fault]
    report = check(Planted, fault, operators=[operator, "Sign"])
    assert (operator, rule) in broken(report)
    assert {failure.operator for failure in report.failures} == {operator}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_the_sound_backend_passes_the_whole_kit(check, seed):
    assert check(Planted, seed=seed, jobs=2).failures == []


def test_a_failure_is_shrunk_and_its_files_reproduce_it(all_faults):
    folder = failure_of(all_faults, "swapped operands").folder
    model, inputs = onnx.load(f"{folder}/model.onnx"), dict(np.load(f"{folder}/inputs.npz"))
    assert [node.op_type for node in model.graph.node] == ["Sub"]
    assert [value.size for value in inputs.values()] == [1]

    def run(*faults):
        options = {"Planted": {"faults": faults}}
        session = armnn.Session(model, "Planted", registry=registry_with(Planted), options=options)
        return session.run(inputs)["y0"]

    assert run("swapped operands") == -run() != 0


def test_a_crash_shows_its_place_and_later_cases_still_run(all_faults):
    crash = failure_of(all_faults, "crash")
    assert "in ceil" in crash.details
    assert all_faults.operators["Cos"]["passed"] > 0


def test_a_hang_is_reported_and_later_cases_still_run(check):
    # Long enough for any sound case on a busy machine. The wait costs no processor time.
    report = check(Planted, "hang", operators=["Sign", "Tanh"], generated=2, timeout=20)
    assert broken(report) == {("Sign", "no hang")}
    assert report.operators["Tanh"]["passed"] > 0


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ("outputs in another order", "right result"),
        ("one driver for all", "load and unload"),
        ("support query returns a bool", "interface"),
    ],
)
def test_faults_of_a_compiling_backend(check, fault, rule):
    assert broken(check(Fusing, fault, operators=["Relu"], generated=30)) == {("Relu", rule)}


def test_the_compiling_backend_without_faults_passes(check):
    assert check(Fusing, operators=["Relu"], generated=15).failures == []


@pytest.mark.slow
def test_a_backend_that_dies_on_every_case_is_given_up_on(check):
    report = check(Fusing, "support query kills")
    assert {failure.rule for failure in report.failures} == {"no crash"}
    assert report.cases["wrong"] < 20 < report.cases["skipped"]
