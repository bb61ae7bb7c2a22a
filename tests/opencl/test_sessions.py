"""Fusion, crossings, memory and threads, on small networks."""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import armnn
from armnn_backend_opencl import get_queue
from tests.support.models import model_from, registry_with
from tests.support.opencl import CountingAllocator

_random = np.random.default_rng(0)
WEIGHTS = {
    "w": _random.standard_normal((3, 3, 3, 3), np.float32),
    "b": _random.standard_normal(3, np.float32),
}
NETWORK = """(float[n, 3, h, v] x) => (float[] y) {
    c = Conv<pads=[1, 1, 1, 1]>(x, w, b)
    r = Relu(c)
    s = Softmax<axis=1>(r)
    a = Add(s, r)
    m = Mul(a, s)
    y = MaxPool<kernel_shape=[2, 2]>(m)
}"""


def image(*shape):
    return {"x": np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)}


def assert_like_cpuref(outputs, model, inputs):
    with armnn.Session(model, ["CpuRef"]) as reference:
        for name, expected in reference.run(inputs).items():
            np.testing.assert_allclose(outputs[name], expected, 1e-4, 1e-5, strict=True)


def session_with(allocator, text=NETWORK):
    registry = registry_with()
    registry.register_allocator("OpenCl", allocator)
    return armnn.Session(model_from(text, weights=WEIGHTS), ["OpenCl", "CpuRef"], registry=registry)


@pytest.mark.parametrize(
    ("outputs", "body", "hints", "kernels", "is_fused"),
    [
        ("y", "c = Conv(x, w, b) y = Relu(c)", {}, 1, True),
        ("y", "c = Conv(x, x) y = Relu(c)", {}, 2, True),  # one more packs the weights
        ("y", "c = Conv(w, x, b) y = Relu(c)", {}, 2, True),
        ("y c", "c = Conv(x, w) y = Relu(c)", {}, 2, False),
        ("y", "c = Conv(x, w) r = Relu(c) y = Add(r, c)", {}, 3, False),
        ("y z", "c = Conv(x, w) y = Relu(c) z = Softmax(c)", {}, 2, False),
        ("y", "c = Conv(x, w) [relu] y = Relu(c)", {"relu": "CpuRef"}, 1, False),
    ],
)
def test_conv_and_relu_fuse_only_if_nobody_else_needs_the_conv(
    outputs, body, hints, kernels, is_fused
):
    declared = ", ".join(f"float[] {name}" for name in outputs.split())
    model = model_from(f"(float[3, 3, 3, 3] x) => ({declared}) {{ {body} }}", weights=WEIGHTS)
    inputs = image(3, 3, 3, 3)
    with armnn.Session(model, ["OpenCl", "CpuRef"], hints=hints, profile=True) as session:
        assert_like_cpuref(session.run(inputs), model, inputs)
    assert any(len(event.layers) == 2 for event in session.profile.events) == is_fused
    assert session.profile.counters["OpenCl.kernels_launched"] == kernels


def test_a_tensor_crosses_once_as_a_copy_and_the_counters_show_it():
    model, inputs = model_from(NETWORK, weights=WEIGHTS), image(1, 3, 4, 4)
    with armnn.Session(model, ["OpenCl", "CpuRef"], profile=True) as session:
        session.run(inputs)
        before = session.profile.counters
        outputs = session.run(inputs)
    assert_like_cpuref(outputs, model, inputs)
    assert [(t.tensor, t.destination, t.kind) for t in session.transfers] == [
        ("r", "CpuRef", "copy"),
        ("s", "OpenCl", "copy"),
    ]
    added = {name: count - before[name] for name, count in session.profile.counters.items()}
    assert added["OpenCl.bytes_uploaded"] == 2 * inputs["x"].nbytes
    assert added["OpenCl.bytes_downloaded"] == inputs["x"].nbytes + outputs["y"].nbytes


def test_a_profile_times_the_work_on_the_device_and_not_only_its_launch(monkeypatch):
    import pyopencl as cl

    launch, delay = cl.Kernel.__call__, 0.3

    def launch_on_a_busy_device(kernel, queue, *arguments):
        gate = cl.UserEvent(queue.context)
        launch(kernel, queue, *arguments, wait_for=[gate])
        threading.Timer(delay, gate.set_status, [cl.command_execution_status.COMPLETE]).start()

    model = model_from("(float[2] x) => (float[2] y) { y = Relu(x) }")
    with armnn.Session(model, ["OpenCl"], profile=True) as session:
        monkeypatch.setattr(cl.Kernel, "__call__", launch_on_a_busy_device)
        session.run(image(2))
    (workload,) = [event for event in session.profile.events if event.kind == "workload"]
    assert workload.duration_ns >= delay * 1e9


def test_an_allocator_sees_all_memory_taken_and_given_back(monkeypatch):
    import pyopencl as cl

    get_queue()  # after this, the devices have been tried
    allocator, made, buffer_type = CountingAllocator(), [], cl.Buffer
    monkeypatch.setattr(cl, "Buffer", lambda *a: made.append(a) or buffer_type(*a))
    with session_with(allocator) as session:
        assert len(allocator.live_sizes) == len(WEIGHTS)
        for side in [4, 9, 4, 9, 4]:
            session.run(image(1, 3, side, side))
        assert len(allocator.live_sizes) == len(WEIGHTS) + 1  # the arena
    assert allocator.live_sizes == []
    assert allocator.taken == len(made)


@pytest.mark.parametrize("fail_at", range(3))  # the two weights, and the arena
def test_memory_is_given_back_after_a_failed_load(fail_at):
    allocator = CountingAllocator(fail_at)
    with pytest.raises(armnn.ExecutionError, match=r"'OpenCl'.*the device is full"):
        session_with(allocator, NETWORK.replace("n, 3, h, v", "1, 3, 4, 4"))
    assert (allocator.taken, allocator.live_sizes) == (fail_at, [])


@pytest.mark.parametrize("buffers_given", range(7))
def test_memory_is_given_back_after_a_failed_run_and_the_session_still_works(buffers_given):
    allocator, inputs = CountingAllocator(len(WEIGHTS) + buffers_given), image(2, 3, 5, 5)
    with session_with(allocator) as session:
        with pytest.raises(armnn.ExecutionError, match=r"'OpenCl'.*the device is full"):
            session.run(inputs)
        assert len(allocator.live_sizes) == len(WEIGHTS)
        allocator.fail_at = None
        assert_like_cpuref(session.run(inputs), model_from(NETWORK, weights=WEIGHTS), inputs)
    assert allocator.live_sizes == []


@pytest.mark.parametrize("fault", ["host memory", "another context", "too small"])
def test_an_allocators_wrong_buffer_is_refused(fault):
    import pyopencl as cl

    class Allocator(armnn.MemoryManager):
        def allocate(self, size, alignment):
            if fault == "host memory":
                return super().allocate(size, alignment)
            if fault == "too small":
                return cl.Buffer(get_queue().context, cl.mem_flags.READ_WRITE, 4)
            return cl.Buffer(cl.Context([get_queue().device]), cl.mem_flags.READ_WRITE, size)

    message = "4 bytes, and at least" if fault == "too small" else "get_queue"
    with pytest.raises(armnn.ExecutionError, match=f"its allocator returned .*{message}"):
        session_with(Allocator())


@pytest.fixture
def eager_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("eager_thread_switches")
def test_eight_threads_run_one_session_with_differing_shapes():
    allocator = CountingAllocator()
    feeds = [image(1 + thread % 3, 3, 4 + thread, 20 - thread) for thread in range(8)]
    with session_with(allocator) as session, ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda feed: [session.run(feed) for _ in range(25)], feeds))
    for feed, (first, *later) in zip(feeds, results, strict=True):
        assert_like_cpuref(first, model_from(NETWORK, weights=WEIGHTS), feed)
        assert all(np.array_equal(outputs["y"], first["y"]) for outputs in later)
    assert allocator.live_sizes == []


def test_closing_a_session_leaves_another_on_the_same_device_working():
    model, inputs = model_from(NETWORK, weights=WEIGHTS), image(1, 3, 4, 4)
    with armnn.Session(model, ["OpenCl", "CpuRef"]) as staying:
        with armnn.Session(model, ["OpenCl", "CpuRef"]) as leaving:
            leaving.run(inputs)
        assert_like_cpuref(staying.run(inputs), model, inputs)


def test_the_readmes_examples_run(tmp_path, monkeypatch):
    readme = Path(__file__).parents[2] / "sample_backends/opencl/README.md"
    model = model_from("(float[n, 4] x) => (float[n, 4] y) { y = Neg(x) }")
    onnx.save(model, tmp_path / "model.onnx")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", readme.read_text("utf-8"), re.DOTALL):
        exec(block, namespace)
        np.testing.assert_array_equal(namespace.pop("outputs")["y"], -np.ones((2, 4)))
    assert "Allocator" in namespace
