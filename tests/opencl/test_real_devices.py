"""What a GPU does and PoCL by default does not: small buffers, loose division, no spare memory."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import armnn
from armnn_backend_opencl import get_queue
from tests.opencl.test_availability import require_pocl, run_python
from tests.support.models import model_from

LARGEST = 4096  # floats in one buffer


@pytest.fixture
def small_buffers(monkeypatch):
    """Make the device give, and say that it gives, small buffers only."""
    import pyopencl as cl

    from armnn_backend_opencl.device import open_device

    monkeypatch.setattr(open_device(None), "largest_buffer", 4 * LARGEST)
    monkeypatch.setattr(cl.Device, "max_mem_alloc_size", 4 * LARGEST)


def ones(*shape):
    return np.ones(shape, np.float32)


# The shape of x, the layer, its weights, and what is too large.
TOO_LARGE = [
    ((LARGEST + 1,), "Relu(x)", None, "'x'"),
    ((100, 1), "Add(x, w)", ones(100), "'y'"),
    ((1, 100), "MatMul(x, w)", ones(100, 100), "'w'"),
    ((1, 1, 64, 64), "Conv<pads = [1, 1, 1, 1]>(x, w)", ones(1, 1, 3, 3), "its padded input"),
    ((1, 64, 3, 3), "Conv<group = 64>(x, w)", ones(64, 1, 3, 3), "its packed weights"),
]


def one_layer(sizes, layer, weights):
    text = f"(float[{', '.join(map(str, sizes))}] x) => (float[] y) {{ y = {layer} }}"
    return model_from(text, weights={} if weights is None else {"w": weights})


@pytest.mark.usefixtures("small_buffers")
@pytest.mark.parametrize(("shape", "layer", "weights", "culprit"), TOO_LARGE)
def test_a_layer_that_needs_too_large_a_buffer_is_declined(shape, layer, weights, culprit):
    with armnn.Session(one_layer(shape, layer, weights), ["OpenCl", "CpuRef"]) as session:
        (placed,) = session.placement
    assert f"4,096 elements at most in one tensor, and {culprit}" in placed.declined["OpenCl"]


@pytest.mark.usefixtures("small_buffers")
@pytest.mark.parametrize(("shape", "layer", "weights", "culprit"), TOO_LARGE[:2] + TOO_LARGE[3:4])
def test_where_only_a_run_shows_it_that_run_falls_back(shape, layer, weights, culprit):
    model = one_layer(["?"] * len(shape), layer, weights)
    large, small = ones(*shape), ones(*(min(size, 3) for size in shape))
    with armnn.Session(model, ["OpenCl"]) as session, armnn.Session(model, ["CpuRef"]) as reference:
        for x in (small, large, large, small, large):
            np.testing.assert_array_equal(session.run({"x": x})["y"], reference.run({"x": x})["y"])
        (fallback,) = session.fallbacks
    assert (fallback.backend, fallback.count) == ("OpenCl", 3)
    assert "gives 16,384 at most" in fallback.reason


@pytest.mark.usefixtures("small_buffers")
@pytest.mark.parametrize("size", ["n", 3000])
def test_tensors_that_fit_one_by_one_stay_on_the_device(size):
    body = "a = Relu(x) b = Neg(a) c = Abs(b) d = Add(a, c) y = Sum(a, b, c, d)"
    model = model_from(f"(float[{size}] x) => (float[{size}] y) {{ {body} }}")
    with armnn.Session(model, ["OpenCl"]) as session:
        for _ in range(3):  # later runs have a planned layout
            np.testing.assert_array_equal(session.run({"x": ones(3000)})["y"], 3 * ones(3000))
        assert session.fallbacks == ()


@pytest.mark.slow
def test_a_driver_that_really_has_small_buffers():
    """With 1 GiB of memory, PoCL gives buffers of 256 MiB."""
    require_pocl()
    code = """
        import numpy as np
        from tests.support.models import model_from

        for size, declared in ((40_000_000, "n"), (40_000_000, 40_000_000), (70_000_000, "n")):
            text = f"(float[{declared}] x) => (float[] y) {{ t = Relu(x)  y = Neg(t) }}"
            with armnn.Session(model_from(text), ["OpenCl"]) as session:
                results = [session.run({"x": np.ones(size, "f")})["y"].max() for _ in range(3)]
                print(*results, len(session.fallbacks))
    """
    printed, _ = run_python(code, POCL_MEMORY_LIMIT=1, PYTHONPATH=Path(__file__).parents[2])
    assert printed == ["-1.0 -1.0 -1.0 0", "-1.0 -1.0 -1.0 0", "-1.0 -1.0 -1.0 2"]


def test_division_and_square_roots_are_correctly_rounded_where_the_device_can():
    import pyopencl as cl

    from armnn_backend_opencl.drivers import build_program

    queue = get_queue()
    if not queue.device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        pytest.skip("this device cannot")
    program = build_program(queue.context, "kernel void nothing() {}")
    options = program.get_build_info(queue.device, cl.program_build_info.OPTIONS)
    assert "-cl-fp32-correctly-rounded-divide-sqrt" in options

    a, b = np.random.default_rng(0).uniform(0.1, 100, (2, 1000)).astype(np.float32)
    text = "(float[n] a, float[n] b) => (float[n] q, float[n] r) { q = Div(a, b) r = Sqrt(a) }"
    with armnn.Session(model_from(text), ["OpenCl"]) as session:
        outputs = session.run({"a": a, "b": b})
    np.testing.assert_array_equal(outputs["q"], a / b)
    np.testing.assert_array_equal(outputs["r"], np.sqrt(a))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("oclgrind"), reason="it needs Debian's package oclgrind")
def test_no_kernel_leaves_its_buffers_or_races(tmp_path):
    """Oclgrind simulates a device. In those tests each tensor has a buffer of its own."""
    tests = [Path(__file__).with_name("test_operators.py"), "-k", "not large_image"]
    log = tmp_path / "oclgrind.log"
    oclgrind = ["oclgrind", "--check-api", "--data-races", "--uniform-writes", "--log", log]
    done = subprocess.run(
        [*oclgrind, sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *tests],
        env=os.environ | {"REQUIRE_OPENCL": "1"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert log.read_text() == ""
