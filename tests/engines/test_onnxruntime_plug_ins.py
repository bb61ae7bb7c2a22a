"""Plug-in providers and custom operators, each installed from its own wheel."""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.models import model_from
from tests.support.venvs import run

pytestmark = pytest.mark.slow

CHROMIUM = Path("/usr/lib/chromium")  # it brings a Vulkan driver that runs on the CPU
WEIGHTS = np.random.default_rng(0).standard_normal((64, 64), np.float32)
PROGRAM = """
import sys
import numpy as np
import armnn
from armnn import ort

provider, x = sys.argv[1], np.eye(64, dtype=np.float32)
options = {"OnnxRuntime": {"providers": [provider]}}
try:
    armnn.optimize(armnn.load_model("model.onnx"), "OnnxRuntime", options=options).save("saved")
except armnn.BackendUnavailableError as error:
    sys.exit(print(error))
session = ort.InferenceSession("model.onnx", providers=[provider])
print(session.get_providers())
saved = armnn.Session("saved", strict=True)
np.save("y", [session.run(None, {"x": x})[0], saved.run({"x": x})["y"]])
"""


def check_it_runs_the_model(done, provider, folder):
    assert done.stdout == f"['{provider}', 'CPUExecutionProvider']\n"
    assert (
        f"{provider} leaves 1 of 2 nodes to ONNX Runtime's CPU provider: 1 Binarizer" in done.stderr
    )
    np.testing.assert_allclose(np.load(folder / "y.npy"), [WEIGHTS] * 2, rtol=1e-5)


def install(requirement, folder):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    run(*pip, "--target", folder, requirement)


def run_with(requirement, provider, folder, **variables):
    install(requirement, folder)
    text = "(float[n, 64] x) => (y, z) { y = MatMul(x, w) z = ai.onnx.ml.Binarizer(y) }"
    onnx.save(
        model_from(text, weights={"w": WEIGHTS}, domains=["ai.onnx.ml"]), folder / "model.onnx"
    )
    return run(sys.executable, "-c", PROGRAM, provider, cwd=folder, env=os.environ | variables)


def test_webgpu(tmp_path):
    driver = CHROMIUM / "vk_swiftshader_icd.json"
    if not (driver.exists() or os.environ.get("REQUIRE_BROWSER")):
        pytest.skip("it needs the Vulkan driver in Debian's chromium")
    done = run_with(
        "onnxruntime-ep-webgpu==0.4.0",
        "WebGpuExecutionProvider",
        tmp_path,
        LD_LIBRARY_PATH=str(CHROMIUM),
        ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER="1",
        VK_ICD_FILENAMES=str(driver),
    )
    check_it_runs_the_model(done, "WebGpuExecutionProvider", tmp_path)


def test_openvino_runs_on_an_intel_cpu_and_elsewhere_says_why_not(tmp_path):
    done = run_with("onnxruntime-ep-openvino==1.8.1", "OpenVINOExecutionProvider", tmp_path)
    if "GenuineIntel" in Path("/proc/cpuinfo").read_text():
        check_it_runs_the_model(done, "OpenVINOExecutionProvider", tmp_path)
    else:
        assert "is installed, but finds no device" in done.stdout


def test_a_library_of_custom_operators(tmp_path):
    install("onnxruntime-extensions==0.15.2", tmp_path)
    text = "(string[1] x) => (string[1] y) { t = ai.onnx.contrib.StringUpper(x) y = Identity(t) }"
    onnx.save(model_from(text, domains=["ai.onnx.contrib"]), tmp_path / "model.onnx")
    program = """if True:
        import onnxruntime, onnxruntime_extensions
        options = onnxruntime.SessionOptions()
        options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
        for _ in ("compiled", "from the cache"):
            print(*onnxruntime.InferenceSession("model.onnx", options).run(None, {"x": ["a"]}))"""
    (tmp_path / "app.py").write_text(program)
    flags = ["--report", "--cache-dir", "kept"]
    done = run(sys.executable, "-m", "armnn", "exec", *flags, "app.py", cwd=tmp_path)
    assert done.stdout == "['A']\n" * 2
    assert "2 runs\n  OnnxRuntime: 2 layers" in done.stderr
