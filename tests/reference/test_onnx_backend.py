import unittest
from pathlib import Path

import numpy as np
import onnx.backend.test
import pytest
from onnx import helper

import armnn
from armnn import onnx_backend
from armnn.testing.node_cases import node_cases
from tests.support.models import floats, model_from
from tests.support.real_models import onnxruntime_outputs

SUBTRACT = model_from("(float[2] a, float[2] b) => (float[2] y) { y = Sub(a, b) }")


def drive(category, pattern, monkeypatch, tmp_path):
    """Let ONNX's own runner drive the backend. Return how many cases passed."""
    monkeypatch.setenv("ARMNN_BACKENDS", "CpuRef")
    monkeypatch.setenv("ONNX_HOME", str(tmp_path))
    node_cases()  # builds the cases without their warnings
    tests = onnx.backend.test.BackendTest(onnx_backend).include(pattern).test_cases[category]
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(tests).run(result)
    assert [trace for _, trace in result.errors + result.failures] == []
    return result.testsRun - len(result.skipped)


def test_onnxs_runner_passes_node_cases(monkeypatch, tmp_path):
    pattern = "^test_(add|conv|if|loop1[13]|scan|sequence|optional|string_concat)"
    assert drive("OnnxBackendNodeModelTest", pattern, monkeypatch, tmp_path) > 50


def test_onnxs_runner_passes_the_simple_models(monkeypatch, tmp_path):
    pattern = "^test_(?!gradient)"  # training is not supported
    assert drive("OnnxBackendSimpleModelTest", pattern, monkeypatch, tmp_path) > 15


@pytest.mark.slow
def test_onnxs_runner_passes_the_architectures_in_its_wheel(monkeypatch, tmp_path):
    assert drive("OnnxBackendRealModelTest", "^test_(?!squeezenet)", monkeypatch, tmp_path) >= 8


def test_squeezenet_is_right_up_to_its_softmax():
    """Its 1,000 equal logits are near 1e10, so that their last bits decide the runner's verdict.

    Those depend on how the processor's BLAS treats the last rows of a matrix.
    """
    model = onnx.load(Path(onnx.backend.test.__file__).parent / "data/light/light_squeezenet.onnx")
    model.graph.output[0].name = logits = model.graph.node[-1].input[0]
    inputs = {"data_0": np.linspace(0, 1, 3 * 224 * 224, dtype=np.float32).reshape(1, 3, 224, 224)}
    actual = armnn.Session(model, "CpuRef").run(inputs)[logits]
    np.testing.assert_allclose(actual, onnxruntime_outputs(model, inputs)[logits], rtol=1e-5)


def test_inputs_go_by_position_or_name_and_so_do_outputs():
    prepared = onnx_backend.prepare(SUBTRACT, backends=["CpuRef"])
    assert prepared.run([floats(5, 3), floats(1, 1)])[0].tolist() == [4, 2]
    assert prepared.run({"b": floats(5, 3), "a": floats(1, 1)})["y"].tolist() == [-4, -2]
    with pytest.raises(armnn.InvalidArgumentError, match=r"2 inputs \['a', 'b'\], got 1"):
        prepared.run(floats(5, 3))


def test_an_output_that_is_listed_twice_is_returned_twice():
    model = model_from("(float[1] x) => (float[1] y, float[1] x, float[1] y) { y = Neg(x) }")
    outputs = onnx_backend.run_model(model, [floats(2)], backends="CpuRef")
    assert [output.item() for output in outputs] == [-2, 2, -2]
    assert outputs["y"] == -2


def test_run_node_follows_the_opset():
    node, x = helper.make_node("Softmax", ["x"], ["y"]), np.zeros((1, 2, 2), np.float32)
    assert onnx_backend.run_node(node, [x], backends="CpuRef").y.max() == 0.5
    assert onnx_backend.run_node(node, [x], opset_version=11, backends="CpuRef").y.max() == 0.25


def test_run_node_takes_omitted_and_repeated_inputs():
    node = helper.make_node("Clip", ["x", "", "x"], ["y"])
    three = np.float32(3)
    outputs = onnx_backend.run_node(
        node, [three, three], "CPU", [(np.float32, ())], backends="CpuRef"
    )
    assert outputs == (3,)


def test_compatibility_depends_on_the_backends_and_the_device():
    assert onnx_backend.is_compatible(SUBTRACT, backends=["CpuRef"])
    assert not onnx_backend.is_compatible(SUBTRACT, backends=["SampleDynamic"])
    assert not onnx_backend.is_compatible(SUBTRACT, "CUDA")
    with pytest.raises(armnn.InvalidArgumentError, match="not 'CUDA:1'"):
        onnx_backend.prepare(SUBTRACT, "CUDA:1")
