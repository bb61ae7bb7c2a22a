"""OnnxRuntime keeps outputs as `OrtValue`s. The engine's CPU device stands in for a GPU."""

import gc
import weakref

import numpy as np
import onnxruntime
import pytest

import armnn
from armnn_backend_onnxruntime import backend, device_tensors
from tests.support.models import floats, model_from

STEP = """(float[2] x, float[n] past) => (float y, float[m] present) {
    present = Concat <axis=0> (past, x)  y = ReduceSum <keepdims=0> (present) }"""


@pytest.fixture
def downloads(monkeypatch):
    device, handles = onnxruntime.OrtDevice.make("cpu", 0)._get_c_device(), []
    to_array = device_tensors.Handle.to_array
    monkeypatch.setattr(backend, "find_device", lambda providers: device)
    monkeypatch.setattr(
        device_tensors.Handle, "to_array", lambda self: handles.append(1) or to_array(self)
    )
    return handles


def test_a_loops_state_stays_in_the_engine(downloads):
    with armnn.Session(model_from(STEP), "OnnxRuntime") as session:
        states, fed = [floats()], []
        downloads.clear()
        for step in range(5):
            x = floats(step, 9, 1)[::2]
            out = session.run({"x": x, "past": states[-1]}, keep=["present"], timeout=60)
            states.append(out["present"])
            fed.append(weakref.ref(x.base))
        assert (out["y"], out["y"].shape, downloads) == (15, (), [])
        assert session.run({"x": [0, 0], "past": states[2]})["y"] == 3
        gc.collect()
        assert [each() for each in fed[:-1]] == [None] * 4
    assert states[2].numpy().tolist() == [0, 1, 1, 1]


def test_a_kept_tensor_is_no_view_of_an_input(downloads):
    session = armnn.Session(
        model_from("(float[2] x) => (float[2] y) { y = Identity(x) }"), "OnnxRuntime"
    )
    y = session.run({"x": (x := floats(1, 2))}, keep=True)["y"]
    x[:] = 7
    assert y.numpy().tolist() == [1, 2]


def test_a_part_that_cannot_be_bound_still_keeps_its_outputs(downloads):
    text = "(string[1] s, float[1] x) => (float[1] y) { f = Cast <to=1> (s)  y = Add(f, x) }"
    session = armnn.Session(model_from(text), "OnnxRuntime", trust=True)
    y = session.run({"s": np.array(["2"], object), "x": [1]}, keep=True)["y"]
    assert session.run({"s": ["4"], "x": y}, keep=True)["y"].numpy().tolist() == [7]


def test_a_device_that_the_engine_cannot_reach_is_not_used(downloads, monkeypatch, caplog):
    def fail(self):
        raise RuntimeError("this build cannot copy from the device")

    monkeypatch.setattr(device_tensors.Handle, "to_array", fail)
    session = armnn.Session(model_from(STEP), "OnnxRuntime")
    assert session.run({"x": [1, 2], "past": [3]}, keep=True)["y"].numpy() == 6
    assert "keeps tensors in host memory" in caplog.text


def test_the_device_is_that_of_the_first_provider():
    providers = {"CUDAExecutionProvider": {"device_id": "1"}, "CPUExecutionProvider": {}}
    device = device_tensors.find_device(providers)
    assert (device.device_type(), device.device_id()) == (device.cuda(), 1)
    assert device_tensors.find_device({"CPUExecutionProvider": {}}) is None
