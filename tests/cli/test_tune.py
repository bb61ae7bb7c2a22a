import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import armnn
from tests.support.hostile import SPELLED_OUT, hostile_backend, hostile_model

MODEL = "(float[n] x) => (float[n] y) { a = Add(x, x) y = Neg(a) }"


def test_the_winner_is_saved_and_the_table_says_why_the_others_lost(cli, save, with_kernel):
    faulty = with_kernel("Neg", lambda x: 1 / 0)
    result = cli("tune", save(MODEL), "-b", f"{faulty},CpuRef")
    _, _, winner, loser, *_ = result.stdout.splitlines()
    assert winner.split()[0] == "CpuRef"
    assert "(the winner)" in winner
    assert "ZeroDivisionError" in loser
    assert "Verifying CpuRef" in result.stderr
    assert "made up" in result.stderr
    assert armnn.Session("model.armnn").run({"x": [1.0]})["y"] == -2


def test_an_input_that_is_given_again_is_another_sample(cli, save, with_kernel):
    np.save("short.npy", np.ones(1, np.float32))
    np.save("long.npy", np.ones(5, np.float32))
    faulty = with_kernel("Neg", lambda x: -x if x.size == 1 else 1 / 0)
    flags = "-i", "short.npy", "-i", "long.npy", "-o", "net", "--json"
    record = json.loads(cli("tune", save(MODEL), "-b", f"{faulty},CpuRef", *flags).stdout)
    winner, loser = record["trials"]
    assert (record["output"], winner["reason"], winner["layers"]) == ("net", None, {"CpuRef": 2})
    assert "ZeroDivisionError" in loser["reason"]


def test_names_stay_text_in_the_table_and_on_the_page(cli, save):
    with hostile_backend() as backend_id:
        flags = "-b", f"{backend_id},CpuRef", "--html", "page.html"
        output = cli("tune", save(hostile_model(4)), *flags).output
    page = Path("page.html").read_text()
    assert "What was tried" in page
    assert "\x1b" not in output + page
    assert "<img" not in page
    assert SPELLED_OUT not in page


def test_the_model_is_not_written_over(refused, save):
    assert "is read by this command" in refused("tune", save(MODEL), "-o", "model.onnx")
    assert "the same file" in refused("tune", "model.onnx", "-o", "a", "--html", "a")


@pytest.mark.skipif(os.name != "posix", reason="Windows has no signal that a process can handle")
@pytest.mark.parametrize("moment", ["armnn.tools.tuning.contest.Contest._challenge", "os.fsync"])
def test_sigterm_leaves_no_file(save, tmp_path, monkeypatch, moment):
    owner, _, name = moment.rpartition(".")
    program = f"""if True:
        import os, pkgutil, signal, time
        from armnn.tools.cli import main
        def stop(*arguments):
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(30)
        setattr(pkgutil.resolve_name({owner!r}), {name!r}, stop)
        main(["tune", "model.onnx", "-b", "CpuRef", "--html", "page.html"])
    """
    save(MODEL)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tmp").mkdir()
    before = set(Path().iterdir())
    variables = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    status = subprocess.run([sys.executable, "-c", program], env=variables, check=False).returncode
    assert status in (-signal.SIGTERM, 128 + signal.SIGTERM)
    assert (set(Path().iterdir()), list((tmp_path / "tmp").iterdir())) == (before, [])
