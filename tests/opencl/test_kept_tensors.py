"""A recurrent network's state stays on the device."""

import gc
import sys

import numpy as np
import pytest

import armnn
from tests.support.models import model_from, registry_with
from tests.support.opencl import CountingAllocator

STEP = """(float[1, 4] x, float[1, 32] state) => (float[1, 2] y, float[1, 32] next) {
    a = MatMul(x, u)  b = MatMul(state, w)  s = Add(a, b)  next = Relu(s)  y = MatMul(next, v) }"""
SHAPES = {"u": (4, 32), "w": (32, 32), "v": (32, 2)}
X, ZEROS = np.ones((1, 4), np.float32), np.zeros((1, 32), np.float32)


def open_session(backend_id, **keywords):
    random = np.random.default_rng(0)
    weights = {n: random.normal(0, 0.1, shape).astype(np.float32) for n, shape in SHAPES.items()}
    model = model_from(STEP, weights=weights)
    return armnn.Session(model, [backend_id], import_enabled=False, **keywords)


def run_loop(session, steps, state=ZEROS):
    for _ in range(steps):
        state = session.run({"x": X, "state": state}, keep=["next"])["next"]
    return state


def test_a_loop_of_256_steps_transfers_its_state_once(monkeypatch):
    from armnn_backend_opencl.commands import Commands

    moved = []
    with open_session("OpenCl") as session:
        for name in ("upload", "download"):

            def note(self, *arguments, name=name, method=getattr(Commands, name)):  # noqa: B008
                moved.append((name, arguments[-1].shape))
                return method(self, *arguments)

            monkeypatch.setattr(Commands, name, note)
        state = run_loop(session, 256)
        assert [name for name, shape in moved if shape == ZEROS.shape] == ["upload"]
        assert len(moved) == 1 + 2 * 256  # each x, and each y
        expected = run_loop(open_session("CpuRef"), 256)
        np.testing.assert_allclose(state, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("steps", [100, pytest.param(10_000, marks=pytest.mark.slow)])
def test_memory_is_flat(steps):
    registry = registry_with()
    registry.register_allocator("OpenCl", allocator := CountingAllocator())
    with open_session("OpenCl", registry=registry) as session:
        state = run_loop(session, 20)
        gc.collect()
        on_device, on_host = sorted(allocator.live_sizes), sys.getallocatedblocks()
        state = run_loop(session, steps, state)
        assert sorted(allocator.live_sizes) == on_device  # with no help from the collector
        gc.collect()
        assert sys.getallocatedblocks() < on_host + 90  # fewer than one object for each step
    assert allocator.live_sizes == []
