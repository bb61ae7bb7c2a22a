import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper

import armnn
from tests.support.real_models import (
    LANGUAGE_MODELS,
    REAL_MODELS,
    onnxruntime_outputs,
    relative_error,
)


def check_beside_the_sample(name, limit, *input_sets):
    model = REAL_MODELS[name]
    with armnn.Session(model.path(), ["SampleDynamic", "CpuRef"], strict=True) as session:
        for inputs in input_sets or [model.inputs()]:
            outputs, expected = session.run(inputs), onnxruntime_outputs(model, inputs)
            assert list(outputs) == list(expected)
            for output in expected:
                assert relative_error(outputs[output], expected[output]) < limit
        assert {p.op for p in session.placement if p.backend == "SampleDynamic"} == {"Add"}
        for placement in session.placement:
            if placement.op == "Add" and placement.backend == "CpuRef":
                assert "int64" in placement.declined["SampleDynamic"]


def test_minilm_for_two_batch_sizes_and_lengths():
    inputs = REAL_MODELS["minilm"].inputs
    check_beside_the_sample("minilm", 1e-4, inputs(), inputs(batch=3, length=37))


def test_resnet18():
    check_beside_the_sample("resnet18", 1e-4)


def test_piper():
    check_beside_the_sample("piper", 1e-3)


def test_quantized_minilm_is_nearer_to_onnxruntime_than_to_the_float_model(run):
    """One value that rounds the other way grows from layer to layer, so no close bound holds."""
    model = REAL_MODELS["minilm-quantized"]
    inputs = model.inputs()
    (output,) = run(model.path(), **inputs)
    (quantized,) = onnxruntime_outputs(model, inputs).values()
    (exact,) = onnxruntime_outputs(REAL_MODELS["minilm"], inputs).values()
    assert relative_error(output, quantized) < relative_error(quantized, exact)
    assert relative_error(output, exact) < 1.2 * relative_error(quantized, exact)


def test_each_layer_of_quantized_minilm_agrees_when_given_the_same_inputs(run):
    source = REAL_MODELS["minilm-quantized"]
    model, inputs = onnx.load(source.path()), source.inputs(length=16)
    layers = [node for node in model.graph.node if node.op_type != "Constant"]
    del model.graph.output[:]
    model.graph.output.extend(
        helper.make_empty_tensor_value_info(name) for node in layers for name in node.output
    )
    expected = onnxruntime_outputs(model, inputs)

    # Each layer now reads ONNX Runtime's values in place of its neighbours'.
    for node in layers:
        node.input[:] = [f"given {name}" if name in expected else name for name in node.input]
    for name, value in expected.items():
        inputs[f"given {name}"] = value
        element_type = helper.np_dtype_to_tensor_dtype(value.dtype)
        declared = helper.make_tensor_value_info(f"given {name}", element_type, value.shape)
        model.graph.input.append(declared)
    for (name, value), output in zip(expected.items(), run(model, **inputs), strict=True):
        if value.dtype.kind == "f":
            np.testing.assert_allclose(output, value, rtol=1e-4, atol=1e-4, err_msg=name)
        else:
            np.testing.assert_array_equal(output, value, err_msg=name, strict=True)


@pytest.mark.slow
def test_the_real_models_need_no_fallback():
    script = (
        "import sys, armnn\n"
        "for path in sys.argv[1:]: armnn.Session(path, ['CpuRef'])\n"
        "assert 'onnx.reference' not in sys.modules"
    )
    paths = [model.path() for model in REAL_MODELS.values()]
    subprocess.run([sys.executable, "-c", script, *paths], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_a_language_model_for_a_prompt_and_the_next_token(name):
    model, outputs = LANGUAGE_MODELS[name], None
    with armnn.Session(model.path(), ["CpuRef"]) as session:
        for tokens in ([1, 504, 3575], [282]):
            inputs = model.inputs(tokens, previous_outputs=outputs)
            outputs = session.run(inputs)
            for output, expected in onnxruntime_outputs(model, inputs).items():
                assert relative_error(outputs[output], expected) < 1e-4


@pytest.mark.slow
def test_a_language_model_that_asks_for_int8_activations_raises_no_alarm():
    source = LANGUAGE_MODELS["smollm2-4bit"]
    model = onnx.load(source.path())
    for node in model.graph.node:
        if node.op_type == "MatMulNBits":
            node.attribute.append(helper.make_attribute("accuracy_level", 4))
    with armnn.Session(model, ["OnnxRuntime", "CpuRef"], verify=True) as session:
        logits = session.run(source.inputs())["logits"]
        assert not session.fallbacks
    assert relative_error(logits, onnxruntime_outputs(source, source.inputs())["logits"]) > 1e-3
