"""`armnn exec` and `install`, in real processes."""

import json
import os
import signal
import subprocess
import sys
import time
from textwrap import dedent

import onnx
import psutil
import pytest

from tests.support.distributions import write_backend, write_distribution
from tests.support.models import floats, model_from
from tests.support.venvs import run
from tests.support.without_onnxruntime import HIDE_THE_ENGINE

posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs signals or a shell")

EXEC = ("-m", "armnn", "exec")
ANSWER = """
import numpy as np
import onnxruntime

def answer(_=None):
    session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    return session.run(None, {"x": np.float32([1, -2])})[0].tolist()
"""
RIGHT = "[-2.0, 6.0]"
ON_THE_ENGINE = "  OnnxRuntime: the whole model, in the engine's own session\n"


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


@pytest.fixture
def start(tmp_path):
    """Start a program in a process group of its own, and wait for its first line."""
    started = []

    def start_program(code, *flags):
        (tmp_path / "app.py").write_text(dedent(code))
        (tmp_path / "tmp").mkdir()
        process = subprocess.Popen(
            [sys.executable, *EXEC, *flags, "app.py"],
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": str(tmp_path / "tmp")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process, process.stdout.readline()

    yield start_program
    for process in started:
        process.kill()
        process.communicate()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("flags", "program"),
    [
        ([], ["app.py"]),
        ([], ["-m", "app"]),
        (["--strict"], ["-m", "app"]),
        (["--report"], ["app.py"]),
    ],
)
def test_a_program_starts_and_ends_exactly_as_on_python(python, program, flags):
    code = """
        import atexit, os, sys
        atexit.register(lambda: print(sys.modules["__main__"].atexit.__name__))
        print(__name__, __file__, sys.argv, sys.orig_argv, sys.path, sys.flags, sorted(sys.modules))
        os.chdir("/")
        open("missing")
    """
    words = [*program, "--report", "-m", "*", "~", "%PATH%", "", "--", "a b"]
    plain = python(code, "-u", *words, check=False)
    ours = python(code, "-u", *EXEC, *flags, *words, check=False)
    assert (ours.returncode, ours.stdout) == (plain.returncode, plain.stdout)
    assert ours.stderr.removesuffix("The program opened no model.\n") == plain.stderr


def test_work_that_is_queued_at_the_end_is_done(python):
    code = """
        from concurrent.futures import ProcessPoolExecutor
        def work(number):
            print(number, end="", flush=True)
        if __name__ == "__main__":
            pool = ProcessPoolExecutor(1)
            for number in range(8):
                pool.submit(work, number)
    """
    assert python(code, *EXEC, "app.py").stdout == "01234567"


def test_the_program_keeps_the_real_module_and_pays_for_nothing_else(python):
    code = f"""{ANSWER}
import importlib.util, os, sys
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
assert InferenceSession is onnxruntime.InferenceSession
assert os.path.isdir(os.path.join(os.path.dirname(onnxruntime.__file__), "capi"))
assert importlib.util.find_spec("onnxruntime").loader is onnxruntime.__loader__
heavy = {{"onnx", "armnn.runtime", "click"}}
print(answer(), InferenceSession.__module__, heavy & {{*sys.modules}})
"""
    assert python(code, *EXEC, "app.py").stdout == f"{RIGHT} armnn.ort.session set()\n"


def test_a_package_of_other_operators_slows_down_only_the_first_start(python, tmp_path):
    def install(op):
        kernel = f"import armnn\narmnn.operation({op!r}, target='Few')(lambda x: 0 * x)"
        return write_backend(tmp_path, "Few", before=kernel)

    code = f"{ANSWER}\nimport sys\nprint(answer(), 'onnx' in sys.modules)"
    installed = install("Tanh")
    for loads_onnx in (True, False):
        assert python(code, *EXEC, "app.py").stdout == f"{RIGHT} {loads_onnx}\n"
    installed.uninstall()
    install("Neg")
    assert python(code, *EXEC, "app.py").stdout == "[0.0, -0.0] True\n"


def test_an_existing_sitecustomize_still_runs(python, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("print('customized')\nNAME = 'theirs'")
    code = "import sitecustomize; print(sitecustomize.NAME)"
    done = python(code, *EXEC, "app.py", env=os.environ | {"PYTHONPATH": "site"})
    assert done.stdout.endswith("customized\ntheirs\n")


def test_what_is_no_program_is_refused(python):
    done = python("", *EXEC, "nothing.py", check=False)
    assert done.returncode == 2
    assert "no script or command" in done.stderr


@posix_only
def test_the_report_adds_up_every_process_however_it_starts_and_ends(python, tmp_path):
    code = f"""{ANSWER}
import multiprocessing, os, signal, subprocess, sys, warnings
warnings.filterwarnings("ignore", ".*use of fork")  # the engine has threads
if __name__ == "__main__":
    session = onnxruntime.InferenceSession("model.onnx")
    session.run(None, {{"x": [1, 2]}})
    if sys.argv[1:]:
        os.kill(os.getpid(), signal.SIGKILL)
    if not os.fork():
        session.run(None, {{"x": [1, 2]}})
        os._exit(0)
    os.wait()
    child = multiprocessing.get_context("spawn").Process(target=answer)
    child.start(), child.join()
    subprocess.run([sys.executable, __file__, "killed"])
"""
    script = tmp_path / "start.sh"
    script.write_text(f"#!/bin/sh\n'{sys.executable}' app.py\nexit 7\n")
    script.chmod(0o755)
    done = python(code, *EXEC, "--report", "start.sh", check=False)
    assert done.returncode == 7
    assert done.stderr == f"What ran where:\nmodel.onnx: 4 runs in 4 processes\n{ON_THE_ENGINE}"


def test_a_child_gets_the_same_backends_and_the_cache(python, tmp_path):
    child = f"{ANSWER}print(answer())"
    code = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    done = python(code, *EXEC, "-b", "OnnxRuntime", "--cache-dir", "kept", "--report", "app.py")
    assert done.stdout.strip() == RIGHT
    assert "model.onnx: 1 run\n  OnnxRuntime: 2 layers (1 Mul, 1 Neg)\n" in done.stderr
    assert any((tmp_path / "kept").iterdir())


def test_the_report_file_can_be_read_while_the_program_runs(python, start, tmp_path):
    def runs():
        return [each["runs"] for each in json.loads(path.read_text())["sessions"]]

    path = tmp_path / "report.json"
    code = f"{ANSWER}\nprint(answer(), flush=True)\ninput()\nanswer()"
    process, _ = start(code, "--report-file", path.name)
    wait_until(lambda: runs() == [1])
    assert process.communicate("\n") == ("", "")
    assert runs() == [2]
    assert not any((tmp_path / "tmp").iterdir())


@posix_only
@pytest.mark.parametrize("flags", [[], ["--report"]])
def test_each_signal_reaches_the_program_once(start, flags):
    code = """
        import os, signal, time
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
            signal.signal(number, lambda number, _: os.write(1, b"%d\\n" % number))
        print(os.getpid(), flush=True)
        while True:  # Python would put off a signal that comes just before a long wait
            time.sleep(0.01)
    """
    process, pid = start(code, *flags)
    assert (int(pid) == process.pid) == (not flags)
    for send in (os.killpg, os.kill):
        for number in (signal.SIGHUP, signal.SIGINT):
            send(process.pid, number)
            assert int(process.stdout.readline()) == number
        process.send_signal(signal.SIGUSR1)  # a second copy of the others would come before this
        assert int(process.stdout.readline()) == signal.SIGUSR1
    process.terminate()
    assert process.wait() == -signal.SIGTERM


@posix_only
def test_killing_the_supervisor_leaves_no_program_and_no_files(start, tmp_path):
    process, pid = start(
        "import os, time; print(os.getpid(), flush=True); time.sleep(600)", "--tune"
    )
    program = psutil.Process(int(pid))
    process.kill()
    wait_until(lambda: not any((tmp_path / "tmp").iterdir()))
    wait_until(lambda: not program.is_running() or program.status() == psutil.STATUS_ZOMBIE)


def test_a_distribution_adds_a_drop_in(python, tmp_path):
    source = """
        import sys, types

        def replace():
            sys.modules["engine.api"] = types.ModuleType("ours")
    """
    entry_points = "[armnn.drop_ins]\nengine.api = adding:replace\n\n[other]\nsys = adding:no\n"
    write_distribution(tmp_path, "adding", entry_points=entry_points, files={"adding.py": source})
    code = """
        import sys
        print("adding" in sys.modules)
        from engine import api
        print(api.__name__)
    """
    assert python(code, *EXEC, "app.py").stdout == "False\nours\n"


def test_an_interpreter_without_armnn_keeps_its_engine_and_says_so(python, tmp_path):
    (tmp_path / "onnxruntime.py").write_text("NAME = 'theirs'")
    code = """
        import site, sys
        site.execsitecustomize()
        import onnxruntime
        print(onnxruntime.NAME)
    """
    done = python(code, *EXEC, sys.executable, "-S", "app.py")
    assert done.stdout == "theirs\n"
    assert "has no package armnn, so it uses onnxruntime itself" in done.stderr


@pytest.mark.parametrize("start_with", [[], EXEC])
def test_install_reports_and_warns_if_it_comes_too_late(python, start_with):
    code = f"""import armnn.ort
from onnxruntime import InferenceSession
armnn.ort.install(report=True, backends="CpuRef")
{ANSWER}
print(answer())"""
    done = python(code, *start_with, "app.py")
    assert done.stdout == f"{RIGHT}\n"
    assert done.stderr.endswith("model.onnx: 1 run\n  CpuRef: 2 layers (1 Mul, 1 Neg)\n")
    assert ("__main__ imported InferenceSession before" in done.stderr) == (not start_with)


@pytest.mark.parametrize(
    ("backend", "first_line", "start_with"),
    [
        ("OpenVino", "import armnn.ort; armnn.ort.install(report=True)", []),
        ("CpuRef", "", [*EXEC, "--report"]),
        ("CpuRef", "import armnn.ort", [*EXEC, "--report"]),
    ],
)
def test_it_works_without_the_engine(python, backend, first_line, start_with):
    code = f"""{HIDE_THE_ENGINE}
{first_line}
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
{ANSWER}
try:
    InferenceSession("missing.onnx", onnxruntime.SessionOptions())
except NoSuchFile:
    print(answer(), onnxruntime.get_device(), onnxruntime.get_available_providers()[-1])
"""
    disabled = "OnnxRuntime" if backend == "OpenVino" else "OnnxRuntime,OpenVino,OpenCl"
    variables = os.environ | {"ARMNN_DISABLE_BACKENDS": disabled}
    done = python(code, *start_with, "app.py", env=variables)
    assert done.stdout == f"{RIGHT} CPU CPUExecutionProvider\n"
    assert f"  {backend}: 2 layers" in done.stderr
