"""Published packages, installed and not changed, give the same results under `armnn exec`."""

import json
import math
import os
import re
import signal
import socket
import subprocess
import time
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.docs.pages import blocks_in
from tests.support.applications import environment_with
from tests.support.models import model_from
from tests.support.real_models import ALL_MODELS, REAL_MODELS, onnxruntime_outputs, relative_error
from tests.support.venvs import REPOSITORY, plain_variables, run

pytestmark = pytest.mark.slow

PACKAGES = [
    "fastembed==0.10.0",
    "magika==1.0.3",
    "piper-tts==1.8.0",
    "rapidocr==3.10.0",
    "silero-vad==6.3",
    "torch==2.13.0",  # for silero-vad; a CPU build in PIP_FIND_LINKS spares gigabytes
    "uvicorn",
]
WORDS = {
    "fastembed": "(2, 384)",
    "magika": "python",
    "piper": "22050 Hz",
    "rapidocr": "Backend 42",
    "silero_vad": "1 of speech",
}


@pytest.fixture(scope="module")
def environment():
    return environment_with("applications", PACKAGES)


def test_the_manuals_backend_around_pytorch_runs(environment, tmp_path):
    (example,) = blocks_in(REPOSITORY / "docs" / "array-libraries.md", "py")
    onnx.save(model_from("(float[1] x) => (y) { y = Erf(x) }"), tmp_path / "model.onnx")
    use = """
armnn.backend_registry().register("Torch", Torch)
print(armnn.Session("model.onnx", "Torch").run({"x": [1]})["y"][0])"""
    printed = run(environment.python, "-c", example + use, cwd=tmp_path).stdout
    assert float(printed) == pytest.approx(math.erf(1))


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


def test_rapidocr_reads_the_same_text_after_tuning(environment, tmp_path):
    def python(*arguments):
        variables = plain_variables() | {
            "ARMNN_CACHE_DIR": str(tmp_path),
            "ARMNN_DISABLE_BACKENDS": "Counting",
        }
        program = [Path(__file__).with_name("use_application.py"), "rapidocr"]
        return run(environment.python, *arguments, *program, env=variables)

    plain = python()
    untuned = python("-m", "armnn", "exec", "--tune")
    tuned = python("-m", "armnn", "exec", "--report")
    assert untuned.stdout == plain.stdout
    (words, expected), (our_words, actual) = (json.loads(done.stdout) for done in (plain, tuned))
    assert words == our_words == WORDS["rapidocr"]
    assert relative_error(np.array(actual), np.array(expected)) < 1e-3
    rows = re.findall(r"^\S+\.onnx .* ms .* ms +\d\.\d\d +(.*)", untuned.stderr, re.M)
    assert len(rows) == 3
    assert tuned.stderr.count("  Tuned.") == sum("unchanged" not in row for row in rows)


def test_kokoro_is_bit_identical():
    from armnn import ort
    from armnn.ort.engine import EngineSession

    kokoro = ALL_MODELS["kokoro"]
    ours, theirs = (
        kind(kokoro.path()).run(None, kokoro.inputs())[0].tobytes()
        for kind in (ort.InferenceSession, EngineSession)
    )
    assert ours == theirs


SERVER = """
import os
import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession("model.onnx")

def answer():
    assert session.run(None, {"x": np.float32([1])})[0] == -1
    return b"%d" % os.getpid()

def wsgi(environ, start_response):
    start_response("200 OK", [])
    return [answer()]

async def asgi(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": answer()})
"""


@pytest.mark.parametrize(
    "command",
    ["gunicorn --bind fd://{} app:wsgi", "uvicorn --fd {} --lifespan off app:asgi"],
    ids=["gunicorn", "uvicorn"],
)
def test_a_server_reports_the_runs_of_all_its_workers(command, environment, tmp_path):
    def ask_until(number_of_workers):
        deadline = time.monotonic() + 120
        while len(set(answers)) < number_of_workers:
            assert time.monotonic() < deadline
            connection = HTTPConnection(*listener.getsockname(), timeout=120)
            connection.request("GET", "/")
            answers.append(int(connection.getresponse().read()))
            connection.close()

    def reported():
        return sum(each["runs"] for each in json.loads(report.read_text())["sessions"])

    (tmp_path / "app.py").write_text(SERVER)
    onnx.save(model_from("(float[1] x) => (y) { y = Neg(x) }"), tmp_path / "model.onnx")
    answers, report = [], tmp_path / "report.json"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        flags = ["--backends", "OnnxRuntime", "--report", "--report-file", report]
        words = [*command.format(listener.fileno()).split(), "--workers", "2"]
        server = subprocess.Popen(
            [environment.python, "-m", "armnn", "exec", *flags, *words],
            cwd=tmp_path,
            env=os.environ | {"HOME": str(tmp_path)},
            pass_fds=[listener.fileno()],
            stderr=subprocess.PIPE,
            text=True,
        )
        try:
            ask_until(2)
            if "gunicorn" in command:
                server.send_signal(signal.SIGHUP)  # new workers replace the old ones
                ask_until(4)
            deadline = time.monotonic() + 60
            while reported() != len(answers):
                assert time.monotonic() < deadline
                time.sleep(0.1)
        finally:
            server.terminate()
            printed = server.communicate(timeout=120)[1]
    assert f"model.onnx: {len(answers)} runs in {len(set(answers))} processes" in printed
