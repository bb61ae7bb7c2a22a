"""The tests pass with a read-only home folder, and on the newest Python."""

import os
import sys

import pytest
from huggingface_hub.constants import HF_HOME

from tests.support.opencl import require_opencl
from tests.support.real_models import REAL_MODELS
from tests.support.venvs import REPOSITORY, plain_variables, run

CORE_TESTS = [f"tests/{area}" for area in ("registry", "loader", "backend", "formats", "runtime")]


@pytest.fixture
def run_with_read_only_home(tmp_path):
    home = tmp_path / "home"
    home.mkdir(mode=0o555)
    variables = {
        name: value
        for name, value in plain_variables().items()
        if not name.startswith(("XDG_", "ARMNN_", "POCL_"))
    }
    variables |= {"HOME": str(home), "HF_HOME": HF_HOME}
    # Without this, root writes to any folder.
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def run_there(*command):
        result = run(*unprivileged, *command, cwd=REPOSITORY, env=variables)
        assert not any(home.iterdir())
        return result

    return run_there


def test_every_backend_starts_with_a_read_only_home(run_with_read_only_home):
    require_opencl()
    run_with_read_only_home(sys.executable, "-m", "armnn", "backends", "--check")


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("version", "backends", "selection"),
    [
        # The newest for which there is ONNX Runtime, which many tests compare with.
        ("3.14", ["sample", "opencl", "onnxruntime", "openvino", "litert"], []),
        # The newest that the core's own dependencies support.
        ("3.15", ["sample"], [*CORE_TESTS, "-k", "not (OnnxRuntime or OpenVino or OpenCl)"]),
    ],
    ids=["3.14", "3.15"],
)
def test_newer_python(version, backends, selection, run_with_read_only_home, tmp_path):
    prefix = tmp_path / "python"
    python = prefix / "bin" / "python"
    run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", f"python={version}", "pip")
    folders = [f"./sample_backends/{backend}" for backend in backends]
    groups = ["--group", "test", "--group", "lint"]
    run(python, "-m", "pip", "install", ".[author]", *folders, *groups, cwd=REPOSITORY)
    for model in REAL_MODELS.values():
        model.path()
    basetemp = f"--basetemp={tmp_path / 'run'}"
    run_with_read_only_home(
        python, "-m", "pytest", "-n", "2", "-p", "no:cacheprovider", basetemp, *selection
    )
