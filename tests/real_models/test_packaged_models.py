"""The models that applications ship in their wheels agree with ONNX Runtime."""

import pytest

import armnn
from tests.support.real_models import PACKAGED_MODELS, onnxruntime_outputs, relative_error

pytestmark = pytest.mark.slow

# What to change for a second run of the same session.
OTHER_INPUTS = {
    "ocr-detection": {"height": 96, "width": 128},
    "ocr-direction": {"width": 160},
    "ocr-recognition": {"width": 320},
    "silero": {"rate": 8000, "batch": 2},  # takes the other branch
    "silero-16k": {"batch": 3},
    "silero-sequence": {"frames": 3},
}


@pytest.mark.parametrize("name", PACKAGED_MODELS)
def test_it_agrees_with_onnx_runtime(name, each_backend):
    model = PACKAGED_MODELS[name]
    with armnn.Session(model.path(), [each_backend, "CpuRef"], strict=True) as session:
        for inputs in (model.inputs(), model.inputs(**OTHER_INPUTS.get(name, {}))):
            outputs, expected = session.run(inputs), onnxruntime_outputs(model, inputs)
            assert list(outputs) == list(expected)
            for output, value in expected.items():
                assert relative_error(outputs[output], value) < 1e-4, output
    if each_backend in ("OnnxRuntime", "OpenVino"):
        on_the_engine = sum(placed.backend == each_backend for placed in session.placement)
        assert on_the_engine > 0.95 * len(session.placement)
