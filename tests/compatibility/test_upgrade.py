"""Upgrades a real install of release 1.1. Its backends and its saved networks keep working."""

import json

import pytest

from tests.support.opencl import require_opencl
from tests.support.venvs import REPOSITORY, Environment, core_wheel, run

RELEASE_1_1 = "d7750e3c4b3aa3b8575d07017a8e711312483a65"
SAMPLES = {
    "onnxruntime": "OnnxRuntime",
    "opencl": "OpenCl",
    "openvino": "OpenVino",
    "sample": "SampleDynamic",
}
TEMPLATES = {"kernels": "Kernels", "compiler": "Compiler", "accelerator": "Accelerator"}
# Each backend but the int8 accelerator takes a layer of this model.
SAVE = """
import sys
import armnn, onnx

model = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 17]>
    g (float[2, 2] x) => (float[2, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
        p = MatMul(x, w)  s = Add(p, x)  l = LeakyRelu <alpha = -0.5> (s)  y = Relu(l)
    }''')
onnx.save(model, "model.onnx")
for id in sys.argv[1:]:
    armnn.optimize(armnn.load_model(model), [id, "CpuRef"], strict=True).save(f"{id}.armnn")
"""
RUN = """
import sys
import armnn

print(armnn.__version__)
for id in sys.argv[2:]:
    for file, strict in {"model.onnx": True, f"{id}.armnn": sys.argv[1] == "strict"}.items():
        with armnn.Session(file, [id, "CpuRef"], strict=strict) as session:
            assert session.run({"x": [[1, 0], [0, -1]]})["y"].tolist() == [[2, 2], [1.5, 2.5]]
            assert id in {layer.backend for layer in session.placement}, (id, file)
            assert not session.fallbacks, session.fallbacks
"""


@pytest.mark.slow
def test_from_release_1_1(tmp_path_factory, tmp_path, default_check):
    require_opencl()
    if run("git", "cat-file", "-e", RELEASE_1_1, cwd=REPOSITORY, check=False).returncode:
        pytest.skip("This needs the repository's history, which has release 1.1.")
    release = tmp_path / "release"
    run("git", "clone", "--no-checkout", REPOSITORY, release)
    run("git", "checkout", RELEASE_1_1, cwd=release)

    environment = Environment.create(tmp_path / "venv")
    samples = [f"sample_backends/{name}" for name in SAMPLES]
    environment.install("--no-compile", f"{release}[author]", *(release / s for s in samples))
    for kind, name in TEMPLATES.items():
        environment.run("armnn", "new", name, "--kind", kind, cwd=tmp_path)
    projects = sorted(tmp_path.glob("armnn-backend-*"))
    environment.install(*projects)
    ids = [*SAMPLES.values(), "Kernels", "Compiler"]
    environment.run("python", "-c", SAVE, *ids, cwd=tmp_path)

    # A new core under the old backends: their compiled parts load as they were saved.
    environment.install("--no-compile", core_wheel(tmp_path_factory))
    records = json.loads(environment.run("armnn", "backends", "--check", "--json").stdout)
    assert {r["name"] for r in records if r["usable"]} == {*SAMPLES.values(), *TEMPLATES.values()}
    version = environment.run("python", "-c", RUN, "strict", *ids, cwd=tmp_path).stdout
    assert not version.startswith("1.1.")
    for name, operator in {
        "Kernels": "LeakyRelu",
        "Compiler": "Relu",
        "Accelerator": "Gemm",
    }.items():
        environment.run("armnn", "check", name, "--operators", operator)

    # New backends too. Their targets may differ, and then the model inside is compiled anew.
    environment.install(*(REPOSITORY / sample for sample in samples))
    environment.run("python", "-c", RUN, "lenient", *ids, cwd=tmp_path)
