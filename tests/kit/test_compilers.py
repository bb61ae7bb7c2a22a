"""The kit on backends that take quantized groups or patterns, and that compile."""

import json

import onnx
import pytest

from tests.kit.planted_compilers import (
    BIASED_PRODUCT,
    GELU,
    LOOSE,
    QUICK_GELU,
    Fuser,
    Int8Device,
    Kernels,
    LooseKernels,
)

GROUPS = ["Add", "AveragePool", "Conv", "Gemm"]


def broken(report):
    return {(failure.operator, failure.rule) for failure in report.failures}


@pytest.fixture(scope="module")
def sound_device(check):
    return check(Int8Device, operators=GROUPS, generated=16)


def test_an_exact_integer_device_passes_though_it_rounds_ties_otherwise(sound_device):
    assert sound_device.failures == []
    assert all(sound_device.operators[f"{op} (quantized)"]["passed"] >= 16 for op in GROUPS)


def test_the_report_lists_the_groups_that_were_taken_and_not_their_members(sound_device):
    rows = {
        name: rest for names, *rest in sound_device.capability_rows() for name in names.split(", ")
    }
    assert set(rows) == {f"{op} (quantized)" for op in GROUPS}
    types, features = rows["Conv (quantized)"]
    assert {"int8", "uint8"} <= set(types.split(", "))
    assert {"a bias", "weights per channel", "fused Relu"} <= set(features.split(", "))
    assert "weights per channel" not in rows["Add (quantized)"][1]
    assert "## What it takes" in sound_device.to_markdown()


@pytest.mark.parametrize(
    ("fault", "op"),
    [
        ("wrong zero point", "Add"),
        ("wrong channel axis", "Gemm"),
        ("missing saturation", "Conv"),
        pytest.param("padding with 0", "Conv", marks=pytest.mark.slow),
        pytest.param("forgotten activation", "Gemm", marks=pytest.mark.slow),
        pytest.param("rounding down", "AveragePool", marks=pytest.mark.slow),
    ],
)
def test_a_fault_in_a_group_is_found_and_shrunk_to_that_group(check, fault, op):
    report = check(Int8Device, fault, operators=[op], generated=30)
    assert broken(report) == {(f"{op} (quantized)", "right result")}
    assert report.capability_rows() == []
    operators = [
        node.op_type for node in onnx.load(f"{report.failures[0].folder}/model.onnx").graph.node
    ]
    assert operators.count(op) == 1


@pytest.mark.slow
def test_the_integer_device_passes_the_whole_kit(check):
    assert check(Int8Device, seed=1, jobs=2).failures == []


def test_layers_that_fail_to_compile_get_a_column_and_the_reason(check):
    report = check(Int8Device, "no strides", operators=["Conv"], generated=10)
    counts = report.operators["Conv (quantized)"]
    assert report.passed
    assert counts["not compiled"] > 0
    assert counts["not compiled"] + counts["passed"] >= 10
    assert any("the stride register has one bit" in line for line in report.findings())
    assert json.loads(report.to_json())["cases"]["not compiled"] == counts["not compiled"]


@pytest.mark.parametrize(
    "fault", ["bytes point into the process", "target differs in each process"]
)
def test_a_part_that_works_only_in_its_own_process_is_found(check, fault):
    report = check(Int8Device, fault, operators=["Add"], generated=2)
    assert broken(report) == {("Add (quantized)", "saved network")}


def test_a_look_alike_that_is_wrongly_fused_is_found(check):
    report = check(Fuser, "any factor is fused", operators=["Sigmoid"], generated=25)
    assert broken(report) == {(QUICK_GELU, "right result")}


def test_declined_runs_get_a_column_and_are_no_passes(check):
    sound = check(Fuser, operators=["Sigmoid"], generated=10)
    report = check(Fuser, "declines matrices", operators=["Sigmoid"], generated=10)
    assert sound.failures == report.failures == []
    assert sound.cases["run declined"] == 0 < report.operators["Sigmoid"]["run declined"]
    assert report.cases["passed"] + report.cases["run declined"] == sound.cases["passed"]
    assert any("tired of matrices" in line for line in report.findings())


def test_a_backend_that_declines_every_run_does_not_pass(check):
    report = check(Fuser, "declines every run", operators=["Sigmoid"], generated=1)
    assert broken(report) == {(None, "something tested")}


def test_a_run_that_is_declined_after_an_error_is_a_failure(check):
    report = check(Fuser, "declines after an error", operators=["Sigmoid"], generated=10)
    assert ("Sigmoid", "no error") in broken(report)
    assert "code 7" in report.failures[0].message


def test_sound_pattern_kernels_pass_with_no_case_of_their_own(check):
    report = check(Kernels, operators=["Erf", "MatMul"], generated=20)
    assert report.failures == []
    assert {each.name for each in report.capabilities} == {GELU, BIASED_PRODUCT}
    assert all(report.operators[text]["declined"] > 0 for text in (GELU, BIASED_PRODUCT))


def test_wrong_pattern_kernels_are_found(check):
    faults = ("approximation", "bias taken for a vector")
    report = check(Kernels, *faults, operators=["Erf", "MatMul"], generated=30)
    assert {(GELU, "right result"), (BIASED_PRODUCT, "right result")} <= broken(report)


def test_a_tolerance_that_lets_in_other_constants_is_found(check):
    report = check(LooseKernels, operators=["Tanh", "Relu"], generated=30)
    assert broken(report) == {(LOOSE, "right result")}
    assert any(
        "No layers could be generated for the pattern 'acme" in note for note in report.notes
    )
