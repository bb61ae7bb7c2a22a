"""What OpenVino doubts, and what changes when it is trusted."""

import numpy as np
import openvino
import pytest

import armnn
from tests.support.models import floats, model_from
from tests.support.real_models import ALL_MODELS, onnxruntime_outputs, relative_error

BOTH = ["OpenVino", "CpuRef"]


def backends_of(session):
    return [placed.backend for placed in session.placement]


@pytest.mark.parametrize(
    ("text", "x", "reason"),
    [
        (
            "(float16[2] x) => (y) { s = Sqrt(x)  c = Clip(s)  y = Softmax(c) }",
            np.float16([1, 4]),
            "computes in float32, and 'x' is float16",
        ),
        (
            "(double[2] x) => (y) { s = Softplus(x)  y = ReduceMax(s) }",
            np.float64([1, 4]),
            "computes in float32, and 'x' is float64",
        ),
        (
            "(float[1, 1] x) => (y) { y = Gemm<beta = 0.0>(x, x, step) }",
            np.float32([[3]]),
            "where beta is 0",
        ),
    ],
    ids=["float16", "float64", "rare values"],
)
def test_an_inexact_layer_stays_only_if_no_later_backend_takes_it(text, x, reason, caplog):
    model = model_from(text, weights={"step": np.float32(0.3)})
    passed_on = armnn.Session(model, BOTH)
    assert set(backends_of(passed_on)) == {"CpuRef"}
    assert reason in passed_on.placement[0].declined["OpenVino"]
    assert not caplog.records

    expected = passed_on.run({"x": x})["y"]
    for session in armnn.Session(model, BOTH, trust=True), armnn.Session(model, ["OpenVino"]):
        assert set(backends_of(session)) == {"OpenVino"}
        np.testing.assert_allclose(session.run({"x": x})["y"], expected, 2e-3, strict=True)
        assert not session.fallbacks
    assert len(caplog.records) == 1
    assert reason in caplog.text


def test_trusted_it_answers_as_the_engine_does_even_where_that_is_wrong():
    text = "(float[2] x, int64[2] i) => (y, z) { y = Softplus(x)  z = Gather(x, i) }"
    model, inputs = model_from(text), {"x": floats(-25, 1), "i": np.int64([1, 7])}
    core = openvino.Core()
    direct = core.compile_model(
        core.read_model(model.SerializeToString()), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    outputs = armnn.Session(model, BOTH, trust=["OpenVino"]).run(inputs)
    np.testing.assert_equal(list(outputs.values()), list(direct(inputs).values()))


def test_trusted_it_takes_what_the_engine_accepts_and_passes_on_the_rest():
    text = """(float[1, 2] x) => (y) {
        h = Hardmax(x)  n = ai.onnx.ml.Binarizer(h)  t = Cast<to = 8>(n)
        f = Cast<to = 1>(t)  y = Neg(f)
    }"""
    session = armnn.Session(model_from(text, domains=["ai.onnx.ml"]), BOTH, trust=True)
    assert session.run({"x": [[1, 2]]})["y"].tolist() == [[0, -1]]
    assert backends_of(session) == ["OpenVino", "CpuRef", "CpuRef", "CpuRef", "OpenVino"]
    assert "OpenVINO lacks Binarizer" in session.placement[1].declined["OpenVino"]


def test_an_error_of_the_engine_is_the_cause_of_a_decline_unless_it_is_trusted(monkeypatch):
    infer = openvino.InferRequest.infer
    too_long = np.zeros(9, np.float32)
    monkeypatch.setattr(
        openvino.InferRequest, "infer", lambda self, **_: infer(self, {7: too_long})
    )
    model = model_from("(float[1] x) => (y) { y = Neg(x) }")
    guarded = armnn.Session(model, BOTH)
    assert guarded.run({"x": [1]})["y"].tolist() == [-1]
    (fallback,) = guarded.fallbacks
    assert fallback.error.__cause__ is not None
    assert "OpenVINO failed: " in fallback.reason
    with pytest.raises(armnn.ExecutionError, match="Backend 'OpenVino' failed"):
        armnn.Session(model, BOTH, trust=True).run({"x": [1]})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "trust", "bound"),
    [("resnet18-qdq", True, 0.05), ("resnet18-qdq", False, 0.05), ("minilm-float16", True, 0.01)],
)
def test_it_takes_a_reduced_model_whole(name, trust, bound):
    model = ALL_MODELS[name]
    with armnn.Session(model.path(), BOTH, trust=trust, profile=True) as session:
        outputs = session.run(model.inputs())
    assert [event.backend for event in session.profile.events] == ["OpenVino"]
    for key, expected in onnxruntime_outputs(model, model.inputs()).items():
        assert relative_error(outputs[key], expected) < bound
