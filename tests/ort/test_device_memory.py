"""A session with a Python kernel uses a provider's device memory, as the engine does."""

import os
import sys
from pathlib import Path

import onnx
import pytest

from tests.support.models import model_from
from tests.support.venvs import run

CHROMIUM = Path("/usr/lib/chromium")  # it brings a Vulkan driver that runs on the CPU
PROGRAM = """
import numpy as np, onnxruntime, onnxruntime_ep_webgpu
import armnn
from armnn import ort

@armnn.register_backend
class Python(armnn.Backend):
    id = "Python"

armnn.operation("Neg", target="Python")(lambda x: -x)
onnxruntime.register_execution_provider_library("webgpu", onnxruntime_ep_webgpu.get_library_path())

for api, first in ((onnxruntime, []), (ort, ["Python"])):
    session = api.InferenceSession("model.onnx", providers=[*first, "WebGpuExecutionProvider"])
    x = api.OrtValue.ortvalue_from_numpy(np.float32([1, 2]), "webgpu")
    y = api.OrtValue.ortvalue_from_numpy(np.float32([0, 0]), "webgpu")
    binding = session.io_binding()
    binding.bind_input("x", "webgpu", 0, np.float32, [2], x.data_ptr())
    binding.bind_output("y", "webgpu", 0, np.float32, [2], y.data_ptr())
    session.run_with_iobinding(binding)
    binding.bind_ortvalue_input("x", y)
    binding.bind_output("y", "webgpu")
    session.run_with_iobinding(binding)
    (z,) = binding.get_outputs()
    print(session.get_providers()[0], y.numpy(), z.numpy(), z.device_name())
"""


@pytest.mark.slow
def test_pointers_and_values_on_webgpu(tmp_path):
    driver = CHROMIUM / "vk_swiftshader_icd.json"
    if not (driver.exists() or os.environ.get("REQUIRE_BROWSER")):
        pytest.skip("it needs the Vulkan driver in Debian's chromium")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    run(*pip, "--target", tmp_path, "onnxruntime-ep-webgpu==0.4.0")
    model = model_from("(float[2] x) => (float[2] y) { a = Add(x, x) y = Neg(a) }")
    onnx.save(model, tmp_path / "model.onnx")
    variables = os.environ | {
        "LD_LIBRARY_PATH": str(CHROMIUM),
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
        "VK_ICD_FILENAMES": str(driver),
    }
    assert run(sys.executable, "-c", PROGRAM, cwd=tmp_path, env=variables).stdout.splitlines() == [
        f"{first} [-2. -4.] [4. 8.] webgpu" for first in ("WebGpuExecutionProvider", "Python")
    ]
