"""What every platform must show. It needs hatchling and pip, so only their test runs name it."""

import json
import os
import sys
from contextlib import suppress

import psutil

import armnn
from tests.support.accidents import SEGFAULT
from tests.support.distributions import write_backend
from tests.support.models import floats, model_from
from tests.support.processes import is_alive, wait_until
from tests.support.venvs import run

ARMNN = [sys.executable, "-m", "armnn"]


def test_a_generated_backend_loads_beside_one_that_crashes(tmp_path):
    site, projects = tmp_path / "site", tmp_path / "my projects"
    run(*ARMNN, "new", "Acme", "--output-dir", projects)
    (project,) = projects.iterdir()
    pip = [sys.executable, "-m", "pip", "--isolated", "install", "--no-index", "--no-deps"]
    run(*pip, "--no-build-isolation", "--target", site, project)
    write_backend(site, "Crashing", before=SEGFAULT)
    variables = os.environ | {"PYTHONPATH": str(site), "ARMNN_CACHE_DIR": str(tmp_path / "cache")}
    variables["ARMNN_DISABLE_BACKENDS"] = "OnnxRuntime,OpenVino,LiteRt,TfLite"  # slow to start

    records = json.loads(run(*ARMNN, "backends", "--json", env=variables).stdout)
    statuses = {record["name"]: record["status"] for record in records}
    assert (statuses["Acme"], statuses["Crashing"]) == ("loaded", "crashed")

    model = model_from("(float[2] x) => (float[2] y) { y = LeakyRelu<alpha = 0.5>(x) }")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    program = (
        "import armnn; session = armnn.Session('model.onnx', ['Acme'], strict=True);"
        "print(session.run({'x': [-1, 2]})['y'].tolist())"
    )
    assert run(sys.executable, "-c", program, cwd=tmp_path, env=variables).stdout == "[-0.5, 2.0]\n"


def test_a_killed_worker_is_replaced():
    host, model = psutil.Process(), model_from("(float[2] x) => (float[2] y) { y = Add(x, x) }")
    earlier = set(host.children())
    with armnn.Session(model, ["OnnxRuntime"], workers=["OnnxRuntime"], strict=True) as session:
        assert session.run({"x": floats(1, 2)})["y"].tolist() == [2, 4]
        (worker,) = set(host.children()) - earlier
        worker.kill()
        wait_until(lambda: not is_alive(worker.pid))
        with suppress(armnn.ExecutionError):  # on Windows it may still be dying, and get this run
            assert session.run({"x": floats(3, 4)})["y"].tolist() == [6, 8]
        assert session.run({"x": floats(5, 6)})["y"].tolist() == [10, 12]
        (replacement,) = set(host.children()) - earlier
        assert replacement.pid != worker.pid
