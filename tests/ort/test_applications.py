"""Published packages, installed and not changed, give the same results under `armnn exec`."""

import json
import re
import site
import sys
import venv
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from tests.support.distributions import write_backend
from tests.support.real_models import REAL_MODELS, onnxruntime_outputs, relative_error
from tests.support.venvs import REPOSITORY, Environment, run

pytestmark = pytest.mark.slow

PACKAGES = [
    "fastembed==0.10.0",
    "magika==1.0.3",
    "piper-tts==1.8.0",
    "rapidocr==3.10.0",
    "silero-vad==6.3",
    "torch==2.13.0",  # for silero-vad; a CPU build in PIP_FIND_LINKS spares gigabytes
]
WORDS = {
    "fastembed": "(2, 384)",
    "magika": "python",
    "piper": "22050 Hz",
    "rapidocr": "Backend 42",
    "silero_vad": "1 of speech",
}
FACTORY = """
without_kernels = backend_factory

def backend_factory():
    from . import kernels

    return without_kernels()
"""
KERNELS = """
import atexit, sys
import numpy as np
import armnn

calls = []
atexit.register(lambda: print(f"{len(calls)} kernel calls", file=sys.stderr))

def count(op, kernel):
    armnn.operation(op, target="Counting")(lambda x: calls.append(op) or kernel(x))

count("Relu", lambda x: np.maximum(x, 0))
count("Sigmoid", lambda x: 1 / (1 + np.exp(-x)))
count("Sqrt", np.sqrt)
count("Tanh", np.tanh)
"""


@pytest.fixture(scope="module")
def environment():
    """The packages on top of the tests' own, and a backend of Python kernels. Runs share it."""
    folder = REPOSITORY / "build" / f"applications-{sys.implementation.cache_tag}"
    folder.parent.mkdir(exist_ok=True)
    environment = Environment(folder)
    with FileLock(folder.with_suffix(".lock")):
        recipe, made_for = folder / "recipe", repr([sys.prefix, PACKAGES, KERNELS])
        if not recipe.exists() or recipe.read_text() != made_for:
            venv.create(folder, clear=True, symlinks=True)
            (packages,) = folder.glob("lib/*/site-packages")
            ours = site.getsitepackages()[0]
            (packages / "tests.pth").write_text(f"import site; site.addsitedir({ours!r})\n")
            pip = [sys.executable, "-m", "pip", "--python", environment.python]
            run(*pip, "install", "--quiet", "--no-compile", *PACKAGES)
            write_backend(packages, "Counting", after=FACTORY, modules={"kernels.py": KERNELS})
            recipe.write_text(made_for)
    return environment


@pytest.mark.parametrize("package", WORDS)
def test_the_same_result_with_a_python_kernel_in_each_model(package, environment, tmp_path):
    if package == "silero_vad":
        piper = REAL_MODELS["piper"]
        speech = onnxruntime_outputs(piper, piper.inputs())["output"].ravel()
        resampled = np.interp(np.arange(0, len(speech), 22050 / 16000), range(len(speech)), speech)
        np.save(tmp_path / "speech.npy", resampled.astype(np.float32))
    program = [Path(__file__).with_name("use_application.py"), package]
    plain = environment.run("python", *program, cwd=tmp_path)
    ours = environment.run("python", "-m", "armnn", "exec", "--report", *program, cwd=tmp_path)

    (words, expected), (our_words, actual) = (json.loads(done.stdout) for done in (plain, ours))
    assert words == our_words == WORDS[package]
    assert relative_error(np.array(actual), np.array(expected)) < 1e-3
    assert int(re.search(r"(\d+) kernel calls", ours.stderr)[1]) > 0
    models = re.findall(r"onnx: (\d+) runs?\n((?:  .*\n)+)", ours.stderr)
    assert len(models) == (3 if package == "rapidocr" else 1)
    for runs, placement in models:
        assert int(runs) > 0
        assert "  Counting: " in placement
        assert "  OnnxRuntime: " in placement
