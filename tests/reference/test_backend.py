"""What CpuRef claims, and what it keeps."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import onnx
import pytest

import armnn
from armnn.reference import CpuRefBackend
from tests.support.models import floats, model_from


def test_a_users_kernel_adds_a_custom_operator(run, open_session, give_cpu_ref):
    model = model_from("(float[1] x) => (float[1] y) { y = tests.Triple(x) }", domains=["tests"])
    with pytest.raises(armnn.UnsupportedLayerError, match="no kernel for Triple"):
        open_session(model)
    give_cpu_ref("Triple", lambda x: 3 * x)
    assert run(model, x=floats(2))[0].tolist() == [6]


def test_a_custom_operator_is_not_mistaken_for_the_standard_one(open_session):
    model = model_from("(float[1] x) => (float[1] y) { y = other.Relu(x) }", domains=["other"])
    with pytest.raises(armnn.UnsupportedLayerError, match=r"other\.Relu"):
        open_session(model)


def test_an_operator_that_the_fallback_lacks_is_declined(open_session):
    text = """(float[1] x) => (float[1] y) {
        y = ai.onnx.preview.training.Gradient <xs = ["x"], y = "x"> (x) }"""
    with pytest.raises(armnn.UnsupportedLayerError, match=r"onnx\.reference cannot run it"):
        open_session(model_from(text, domains=["ai.onnx.preview.training"]))


def test_a_revision_newer_than_a_kernel_goes_to_the_fallback(run, monkeypatch):
    monkeypatch.setattr("armnn.reference.kernels.common.NEWEST_OPSET", 13)
    monkeypatch.setattr("armnn.reference.fallback.create_workload", lambda layer: np.zeros_like)
    text = "(float[1] x) => (float[1] y) {{ y = {}(x) }}"
    assert run(model_from(text.format("Relu")), x=floats(2))[0] == 0  # revised in opset 14
    assert run(model_from(text.format("Abs")), x=floats(2))[0] == 2  # and this one in 13


def test_the_fallback_takes_inputs_whose_type_is_unknown(run, give_cpu_ref):
    give_cpu_ref("Opaque", lambda x: x)
    text = """(float[2, 2] x) => (float[2] y) {
        unknown = tests.Opaque(x)
        y = Einsum <equation = "ii->i"> (unknown)
    }"""
    assert run(model_from(text, domains=["tests"]), x=[[1, 2], [3, 4]])[0].tolist() == [1, 4]


def test_an_empty_optional_is_none(run):
    text = """(optional(float[1]) x) => (optional(float[1]) same, bool has) {
        same = Identity(x)
        has = OptionalHasElement(same)
    }"""
    assert run(model_from(text), x=None) == [None, False]
    assert run(model_from(text), x=floats(4)) == [4, True]


def test_a_classifiers_scores_become_dicts(run):
    text = """(float[1, 2] x) => (seq(map(string, float)) y) {
        y = ai.onnx.ml.ZipMap <classlabels_strings = ["cat", "dog"]> (x)
    }"""
    model = model_from(text, domains=["ai.onnx.ml"])
    assert run(model, x=[[0.25, 0.75]]) == [[{"cat": 0.25, "dog": 0.75}]]


@pytest.mark.parametrize(
    "layer",
    [
        "y = Split(x)",
        "y = Det(x)",
        """y = If(c) <then_branch = t () => (float[] a) { a = Neg(x) },
                      else_branch = e () => (float[] b) { b = Det(x) }>""",
    ],
)
def test_a_workload_does_not_keep_its_layer(layer):
    seen = []

    class Watching(CpuRefBackend):
        def optimize_subgraph_view(self, subgraph):
            seen.extend(map(weakref.ref, subgraph))
            return super().optimize_subgraph_view(subgraph)

    registry = armnn.BackendRegistry()
    registry.register("CpuRef", Watching)
    model = model_from(f"(float[2, 2] x, bool c) => (float[] y) {{ {layer} }}")
    with armnn.Session(model, registry=registry) as session:
        gc.collect()
        assert {layer() for layer in seen} == {None}
        session.run({"x": np.eye(2), "c": True})


def test_a_model_of_common_operators_does_not_import_the_fallback(tmp_path):
    model = model_from("(float[2, 2] x) => (float[2, 2] y) { a = MatMul(x, x) y = Relu(a) }")
    onnx.save(model, tmp_path / "model.onnx")
    script = (
        "import sys, armnn\n"
        "armnn.Session('model.onnx', ['CpuRef'], registry=armnn.backend_registry())\n"
        "assert 'onnx.reference' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_without_onnx_a_layer_that_needs_onnx_reference_is_declined(monkeypatch):
    monkeypatch.setattr("armnn.reference.backend.find_spec", lambda name: None)
    with pytest.raises(armnn.UnsupportedLayerError, match="needs onnx, which is not installed"):
        armnn.Session(model_from("(float[2,2] x) => (float y) { y = Det(x) }"), ["CpuRef"])
