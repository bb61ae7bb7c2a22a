"""`armnn exec` and `install`, in real processes."""

import os
import sys
from textwrap import dedent

import onnx
import pytest

from tests.support.models import floats, model_from
from tests.support.venvs import run

ANSWER = """
import numpy as np
import onnxruntime

def answer(_=None):
    session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    return onnxruntime.__name__, session.run(None, {"x": np.float32([1, -2])})[0].tolist()
"""
RIGHT = "('armnn.ort', [-2.0, 6.0])"
# The packages are not found, as if they were not installed.
WITHOUT_THE_ENGINE = """
import importlib.machinery as machinery
find_spec = machinery.PathFinder.find_spec
machinery.PathFinder.find_spec = lambda name, *rest: (
    None if name == "onnxruntime" else find_spec(name, *rest)
)
"""


@pytest.fixture
def python(tmp_path):
    model = model_from(
        "(float[2] x) => (y) { p = Mul(x, w) y = Neg(p) }", weights={"w": floats(2, 3)}
    )
    onnx.save(model, tmp_path / "model.onnx")

    def run_python(code, *arguments, **keywords):
        (tmp_path / "app.py").write_text(dedent(code))
        return run(sys.executable, *arguments or ["app.py"], cwd=tmp_path, **keywords)

    return run_python


@pytest.mark.parametrize("program", [["app.py"], ["-m", "app"]])
def test_a_program_gets_its_arguments_our_backends_and_a_report(python, program):
    code = ANSWER + "import sys; answer(); print(answer(), __name__, sys.argv[1:]); sys.exit(7)"
    flags = ["--backends", "CpuRef", "--report"]
    done = python(code, "-m", "armnn", "exec", *flags, *program, "--report", "-m", check=False)
    assert (done.returncode, done.stdout) == (7, f"{RIGHT} __main__ ['--report', '-m']\n")
    assert done.stderr.count("model.onnx: 1 run\n  CpuRef: 2 layers (1 Mul, 1 Neg)\n") == 2


def test_a_programs_error_is_its_own(python):
    ours = python("open('missing')", "-m", "armnn", "exec", "app.py", check=False)
    plain = python("open('missing')", check=False)
    assert ours.returncode == plain.returncode
    assert ours.stderr.splitlines()[2:] == plain.stderr.splitlines()[2:]


@pytest.mark.parametrize(
    ("program", "words"), [("nothing.py", "no script or command"), (sys.executable, "no Python")]
)
def test_what_is_no_program_is_refused(python, program, words):
    done = python("", "-m", "armnn", "exec", program, check=False)
    assert done.returncode == 2
    assert words in done.stderr


def test_a_spawned_child_gets_the_same_backends_and_the_cache(python, tmp_path):
    code = f"""{ANSWER}
if __name__ == "__main__":
    import multiprocessing
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.map(answer, [0]))
"""
    flags = ["--backends", "OnnxRuntime", "--cache-dir", "kept"]
    assert python(code, "-m", "armnn", "exec", *flags, "app.py").stdout.strip() == RIGHT
    assert any((tmp_path / "kept").iterdir())


@pytest.mark.parametrize(
    "patch",
    [
        "ort.install()",
        "sys.modules['onnxruntime'] = ort",
        "import onnxruntime; onnxruntime.InferenceSession = ort.InferenceSession; ort.install()",
        "import onnxruntime as real; vars(real).update((n, getattr(ort, n)) for n in ort.__all__)",
    ],
)
def test_our_backend_keeps_the_real_engine(python, patch):
    code = f"""import sys\nfrom armnn import ort\n{patch}\n{ANSWER}
session = onnxruntime.InferenceSession("model.onnx")
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from onnxruntime.datasets import get_example
assert ort.InvalidArgument is InvalidArgument and get_example("mul_1.onnx")
print(answer()[1], {{placed.backend for placed in session._runner.session.placement}})
"""
    assert python(code).stdout == "[-2.0, 6.0] {'OnnxRuntime'}\n"


def test_installing_too_late_is_a_warning(python):
    done = python("import onnxruntime, armnn.ort; armnn.ort.install()")
    assert "__main__ imported onnxruntime before" in done.stderr


@pytest.mark.parametrize("backend", ["OpenVino", "CpuRef"])
def test_it_works_without_the_engine(python, backend):
    code = f"""{WITHOUT_THE_ENGINE}
import armnn.ort
armnn.ort.install(report=True)
{ANSWER}
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
try:
    onnxruntime.InferenceSession("missing.onnx")
except NoSuchFile:
    print(answer(), onnxruntime.get_device(), onnxruntime.get_available_providers()[0])
"""
    disabled = "OnnxRuntime" if backend == "OpenVino" else "OnnxRuntime,OpenVino,OpenCl"
    done = python(code, env=os.environ | {"ARMNN_DISABLE_BACKENDS": disabled})
    assert done.stdout == f"{RIGHT} CPU CPUExecutionProvider\n"
    assert f"  {backend}: 2 layers" in done.stderr
