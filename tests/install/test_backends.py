"""The core and every backend install outside the checkout, and each runs a model."""

import json
import re
import sys

import numpy as np
import pytest

from tests.litert.building import classifier, image_for, run_on_litert
from tests.support.opencl import require_opencl
from tests.support.venvs import REPOSITORY, Environment, committed_copy, core_wheel, run

pytestmark = pytest.mark.slow

BACKENDS = {
    "litert": "LiteRt",
    "onnxruntime": "OnnxRuntime",
    "opencl": "OpenCl",
    "openvino": "OpenVino",
    "sample": "SampleDynamic",
}


def wheels(tmp_path_factory, folder):
    """Build each wheel from its source distribution, so that a file missing from either shows."""
    for name in BACKENDS:
        run(sys.executable, "-m", "build", "-o", folder, REPOSITORY / "sample_backends" / name)
    return [core_wheel(tmp_path_factory), *folder.glob("*.whl")]


def git_urls(tmp_path_factory, folder):
    url = f"git+{committed_copy(folder).as_uri()}"
    return [url, *(f"{url}#subdirectory=sample_backends/{name}" for name in BACKENDS)]


@pytest.mark.parametrize("source", [wheels, git_urls])
def test_each_loads_and_runs_a_model(source, tmp_path_factory, tmp_path, default_check):
    require_opencl()
    assert set(BACKENDS) == {path.name for path in REPOSITORY.glob("sample_backends/*/")}
    environment = Environment.create(tmp_path / "venv")
    environment.install("--no-compile", *source(tmp_path_factory, tmp_path / "source"))

    records = json.loads(environment.run("armnn", "backends", "--check", "--json").stdout)
    assert {record["name"] for record in records if record["usable"]} == {
        *BACKENDS.values(),
        "TfLite",
    }

    def output_of(model, sample, backend_id):
        flags = ("-i", sample, "-b", f"{backend_id},CpuRef", "--strict", "-o", "result.npz")
        result = environment.run("armnn", "run", model, *flags, cwd=tmp_path)
        assert re.search(rf"\d+ on {backend_id}\b", result.stdout), result.stdout + result.stderr
        (output,) = np.load(tmp_path / "result.npz").values()
        return output

    environment.run("python", REPOSITORY / "examples" / "make_model.py", cwd=tmp_path)
    for backend_id in sorted(set(BACKENDS.values()) - {"LiteRt"}):
        assert output_of("model.onnx", "sample.npz", backend_id).tolist() == [[0, 1, 2, 3]]

    (tmp_path / "model.tflite").write_bytes(model := classifier())
    np.savez(tmp_path / "image.npz", image=image_for())
    (expected,) = run_on_litert(model, [image_for()])
    for backend_id in ("LiteRt", "OnnxRuntime"):
        np.testing.assert_allclose(
            output_of("model.tflite", "image.npz", backend_id), expected, 1e-5
        )
