"""Published models give LiteRT's answers on every backend."""

import warnings

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import armnn
from armnn_backend_litert.models import initial_state
from armnn_backend_litert.tflite.reading import operator_name, read_model
from armnn_backend_litert.tflite.tensors import Tensor, is_handle
from armnn_backend_litert.tflite.writing import Extract
from tests.litert.building import REFERENCE_KERNELS, run_on_litert
from tests.litert.real_models import SOURCES, inputs_for, models_in

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("source", SOURCES)]

ENGINES = pytest.mark.parametrize("engine", ["CpuRef", "OnnxRuntime", "OpenVino"])

# The models for which a promise does not hold, by the end of their names.
NOT_ON_LITERT = {
    "audio_preprocessor_float": "custom operators of TensorFlow Lite Micro",
    "audio_preprocessor_int8": "custom operators of TensorFlow Lite Micro",
    "edgetpu": "one custom operator, for the Edge TPU's delegate",
    "face_landmark_with_attention": "custom operators that only MediaPipe has",
    "keyword_scrambled_8bit": "LiteRT reads past the end of its 8-bit state",
    "person_detect": "LiteRT refuses the axis of its biases' scales",
    "person_detect_vela": "one custom operator, for the Ethos-U",
}
WRONG_ON_LITERT = {"static_w8_a16_quantized_q_einsum": "LiteRT returns zeros"}
DYNAMIC_RANGE_LIMIT = 2e-2  # LiteRT rounds the inputs of those layers to 8 bits, and others do not


def each_model(source, but=()):
    models = models_in(source)
    if not models:
        pytest.skip(f"{source} names no folder of models")
    return {name: m for name, m in models.items() if not name.endswith((*NOT_ON_LITERT, *but))}


def run(model, backends, inputs, **keywords):
    with armnn.Session(model, backends, **keywords) as session:
        feeds = dict(zip(session.inputs, inputs, strict=False)) | initial_state(model)
        return list(session.run(feeds).values()), {placed.backend for placed in session.placement}


def test_identical_on_litert_with_no_false_alarm(source, warnings_logged):
    for name, model in each_model(source).items():
        inputs, keywords = (
            inputs_for(model),
            {"verify": False} if name.endswith((*WRONG_ON_LITERT,)) else {},
        )
        outputs, backends = run(model, None, inputs, **keywords)
        assert (backends, warnings_logged()) == ({"LiteRt"}, []), name
        for actual, expected in zip(outputs, run_on_litert(model, inputs), strict=False):
            np.testing.assert_array_equal(actual, expected, name, strict=True)


def kinds_of_integers(model):
    """Return whether it has quantized activations, and whether quantized weights."""
    parsed = read_model(model)
    main = parsed.subgraphs[0]
    tensors = [
        Tensor(parsed, main, n) for n, each in enumerate(main.tensors) if not is_handle(each)
    ]
    kinds = {each.is_constant for each in tensors if each.quantization and each.dtype.itemsize <= 2}
    return False in kinds, True in kinds


@ENGINES
def test_float_models_on_the_other_backends(source, engine):
    for name, model in each_model(source).items():
        is_quantized, has_integer_weights = kinds_of_integers(model)
        if not is_quantized:
            inputs, limit = inputs_for(model), DYNAMIC_RANGE_LIMIT if has_integer_weights else 1e-3
            outputs, _ = run(model, [engine, "CpuRef"], inputs, verify=False)
            for actual, expected in zip(outputs, run_on_litert(model, inputs), strict=False):
                atol = limit * max(1, np.abs(expected).max())
                np.testing.assert_allclose(actual, expected, 0, atol, err_msg=name, strict=True)


def operators_alone(model):
    """Yield each operator as a model, with the inputs that it gets from the reference kernels."""
    with warnings.catch_warnings(action="ignore"):
        interpreter = litert.Interpreter(
            model_content=model,
            experimental_op_resolver_type=REFERENCE_KERNELS,
            experimental_preserve_all_tensors=True,
        )
    interpreter.allocate_tensors()
    for details, x in zip(interpreter.get_input_details(), inputs_for(model), strict=True):
        interpreter.set_tensor(details["index"], x)
    interpreter.invoke()
    parsed = read_model(model)
    main = parsed.subgraphs[0]
    for index, operator in enumerate(main.operators):
        used = [main.tensors[n] for n in (*operator.inputs, *operator.outputs) if n >= 0]
        if not operator.outputs or any(map(is_handle, used)):
            continue
        tensors = (Tensor(parsed, main, n) for n in dict.fromkeys(operator.inputs) if n >= 0)
        fed = [each.index for each in tensors if not (each.is_constant or each.is_variable)]
        result = Tensor(parsed, main, operator.outputs[0]).quantization
        if result and result.scale < 1e-30:  # LiteRT overflows, and no later layer can tell
            continue
        extract, inputs = Extract(model, 0), list(map(interpreter.get_tensor, fed))
        extract.add_operators([index])
        alone = extract.write(
            {n: x.shape for n, x in zip(fed, inputs, strict=True)}, operator.outputs
        )
        expected = list(map(interpreter.get_tensor, operator.outputs))
        yield f"{operator_name(parsed, operator)} {index}", alone, inputs, expected


@ENGINES
def test_quantized_models_operator_by_operator(source, engine):
    faults = []
    for name, model in each_model(source, but=WRONG_ON_LITERT).items():
        if not kinds_of_integers(model)[0]:
            continue
        _, backends = run(model, [engine, "CpuRef"], inputs_for(model), verify=False)
        assert engine in backends, name
        for label, alone, inputs, expected in operators_alone(model):
            outputs, _ = run(alone, [engine, "CpuRef"], inputs, verify=False)
            for actual, wanted in zip(outputs, expected, strict=False):
                limit = 1e-3 * max(1, np.abs(wanted).max()) if wanted.dtype.kind == "f" else 1
                if not (error := np.abs(np.float64(actual) - wanted).max()) <= limit:
                    faults.append(f"{label} of {name} differs by {error}")
    assert faults == []
