"""`armnn exec --tune`, and the winners that later programs use."""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import armnn
from armnn import dropin, ort
from armnn.dropin import samples
from armnn.dropin.settings import SAMPLES_VARIABLE
from armnn.dropin.winners import stored_winners
from armnn.tools.cli import main
from armnn.tools.launch import tuning
from tests.support.distributions import write_backend
from tests.support.models import floats, model_from, new_backend
from tests.support.venvs import run

TEXT = "(float[n] x) => (float[n] y) { y = Neg(x) }"
FEED = {"x": floats(1, -2)}

Fast = new_backend()


@armnn.operation("Neg", target=Fast.id)
def negate(x):
    if x.size == 13:
        raise ValueError("unlucky")
    return -x


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("ARMNN_CACHE_DIR", str(tmp_path / "cache"))
    onnx.save(model_from(TEXT), tmp_path / "model.onnx")
    with armnn.backend_registry().registered(Fast.id, Fast, priority=-100):
        yield tmp_path / "model.onnx"
    dropin.configure()


@pytest.fixture
def record(tmp_path):
    """Run a function as a program under --tune, and return what was recorded."""

    def run_recorded(program):
        folder = tmp_path / "samples"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(SAMPLES_VARIABLE, str(folder))
            program()
        return list(samples.read_jobs(folder))

    return run_recorded


@pytest.fixture
def tune(model, record, monkeypatch):
    """Tune with the search's winner and the comparisons' ratios given, since timings would vary."""

    def run_tuned(*ratios, backends=(Fast.id, "CpuRef"), dims=None, threads=()):
        monkeypatch.setattr(tuning, "_THREAD_COUNTS", threads)
        network = armnn.optimize(armnn.load_model(model), backends, dims=dims)
        found = SimpleNamespace(
            network=network, trials=[SimpleNamespace(name=backends[0], backends=backends)]
        )
        times = (tuning._Times(ratio, 1, ratio) for ratio in ratios)
        monkeypatch.setattr(tuning, "tune", lambda *_, **__: found)
        monkeypatch.setattr(tuning.ModelTuner, "_compare", lambda *_: next(times))
        (recorded,) = record(lambda: ort.InferenceSession(model).run(None, FEED))
        return tuning.ModelTuner(*recorded).tune(1, print)

    return run_tuned


def runs_on(session, size=2):
    x = np.arange(size, dtype=np.float32)
    np.testing.assert_array_equal(session.run(None, {"x": x}), [-x])
    ours = session._armnn_router.session_for({"x": x})
    return ours.placement[0].backend if ours else "the engine"


def test_a_few_real_inputs_are_recorded_in_private(model, record, monkeypatch, tmp_path):
    def program():
        session = ort.InferenceSession(model)
        session.run(None, {"x": np.zeros(2000, "f")})  # too large
        session.run(None, {"x": floats(0)})  # a warm-up
        session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(floats(7))})
        binding = session.io_binding()
        binding.bind_cpu_input("x", floats(1, 2))
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        for size in range(3, 9):
            session.run(None, {"x": np.ones(size, "f")})
        model.unlink()

    monkeypatch.setattr(samples, "MOST_SAMPLE_BYTES", 4000)
    ((_, job, recorded),) = record(program)
    assert sorted(sample["x"].sum() for sample in recorded) == [3, 3, 4, 7]
    assert onnx.load(job.path).graph.node[0].op_type == "Neg"
    if os.name == "posix":
        assert not any(
            path.stat().st_mode & 0o077 for path in Path(job.path).parent.glob("*.sample")
        )


def test_a_winner_is_found_by_content_also_in_a_copied_folder(model, tune, tmp_path, monkeypatch):
    assert tune(0.5).choice == Fast.id
    shutil.copytree(tmp_path / "cache" / "winners", tmp_path / "image" / "winners")
    monkeypatch.setenv("ARMNN_CACHE_DIR", str(tmp_path / "image"))
    for source in (shutil.copy(model, tmp_path / "renamed.onnx"), model.read_bytes()):
        assert runs_on(ort.InferenceSession(source, providers=["CPUExecutionProvider"])) == Fast.id
    onnx.save(model_from(TEXT.replace("Neg", "Abs")), model)  # of the same size
    assert ort.InferenceSession(model).run(None, FEED)[0].tolist() == [1, 2]


def test_a_winner_gives_way_to_what_the_user_asks_for(model, tune, monkeypatch):
    monkeypatch.setenv("ARMNN_BACKENDS", f"OnnxRuntime,{Fast.id},CpuRef")
    tune(0.5)
    for keywords, expected in [
        ({"backends": "OnnxRuntime"}, "the engine"),
        ({"backends": ["OnnxRuntime", Fast.id]}, Fast.id),
        ({"options": {"OnnxRuntime": {"threads": 1}}}, "OnnxRuntime"),
    ]:
        dropin.configure(**keywords)
        assert runs_on(ort.InferenceSession(model)) == expected
    dropin.configure()
    assert runs_on(ort.InferenceSession(model)) == Fast.id
    monkeypatch.delenv("ARMNN_BACKENDS")
    newcomer = new_backend()
    with armnn.backend_registry().registered(newcomer.id, newcomer):
        assert runs_on(ort.InferenceSession(model)) == Fast.id  # it takes no layer of this model
        armnn.operation("Neg", target=newcomer.id)(lambda x: -x)
        assert runs_on(ort.InferenceSession(model)) == newcomer.id


@pytest.mark.parametrize(("with_open_shapes", "expected"), [(0.6, Fast.id), (1.2, "the engine")])
def test_a_winner_with_fixed_shapes_hands_others_on(model, tune, with_open_shapes, expected):
    tune(0.5, with_open_shapes, dims={"n": 2})
    session = ort.InferenceSession(model)
    model.unlink()
    assert [each.shape for each in (*session.get_inputs(), *session.get_outputs())] == [["n"]] * 2
    assert [runs_on(session, size) for size in (2, 3, 2)] == [Fast.id, expected, Fast.id]


def test_a_model_on_which_nothing_beats_the_engine_stays_on_it(model, tune):
    tune(0.5)
    assert tune(0.99, 0.5).choice == "the earlier winner"
    assert runs_on(ort.InferenceSession(model)) == Fast.id
    assert "unchanged" in tune(0.99, 0.98).choice
    assert runs_on(ort.InferenceSession(model)) == "the engine"
    assert not list(stored_winners())


def test_a_run_on_which_the_winner_fails_goes_to_the_engine(model, tune, caplog):
    tune(0.5)
    session = ort.InferenceSession(model)
    assert session.run(None, {"x": np.ones(13, "f")})[0].tolist() == [-1] * 13
    assert "unlucky" in caplog.text
    assert runs_on(session) == Fast.id


def test_the_engine_can_win_against_a_backend_that_comes_first(model, tune):
    dropin.configure(backends=[Fast.id, "OnnxRuntime"])
    assert "engine" in tune(1, 0.5).choice
    assert runs_on(ort.InferenceSession(model)) == "the engine"


def test_the_engines_own_session_can_win_with_fewer_threads(model, tune):
    assert tune(0.78, 0.8, threads=[1]).choice == "the engine's own session, threads=1"
    for asked, expected in [(0, 1), (2, 2)]:
        options = ort.SessionOptions()
        options.intra_op_num_threads = asked
        session = ort.InferenceSession(model, options)
        assert runs_on(session) == "the engine"
        assert session.get_session_options().intra_op_num_threads == expected
        assert options.intra_op_num_threads == asked


def test_winners_for_several_targets_share_a_folder(model, tune, monkeypatch, caplog):
    def move_to(target):
        monkeypatch.setattr("armnn_backend_onnxruntime.saved.describe_target", lambda _: target)

    for target in ("one", "two"):
        move_to(target)
        tune(0.5, backends=["OnnxRuntime"])
    for target, expected in [("one", "OnnxRuntime"), ("two", "OnnxRuntime"), ("3", "the engine")]:
        move_to(target)
        assert not caplog.records
        assert runs_on(ort.InferenceSession(model)) == expected
    assert "is not used" in caplog.text


@pytest.mark.parametrize("suffix", [".json", ".armnn"])
def test_a_damaged_winner_costs_only_speed(model, tune, suffix):
    tune(0.5)
    (winner,) = stored_winners()
    path = Path(winner.stem + suffix)
    path.write_bytes(path.read_bytes()[:-9])
    assert runs_on(ort.InferenceSession(model)) == "the engine"
    tune(0.5)
    assert runs_on(ort.InferenceSession(model)) == Fast.id


def test_the_cache_command_lists_and_removes_winners(model, tune, tmp_path):
    def cache(*arguments):
        return CliRunner().invoke(main, ["cache", *arguments], catch_exceptions=False).stdout

    tune(0.5, 0.5, dims={"n": 2})
    (tmp_path / "cache" / "winners" / "notes.json").write_text("mine")
    assert all(words in cache() for words in ("model.onnx", Fast.id, "0.5 ms"))
    (listed,) = json.loads(cache("--json"))["winners"]
    assert (listed["backends"], listed["shapes"]) == ([Fast.id], {"x": [2]})
    assert listed["choice"] == Fast.id
    assert "Winners removed" in cache("clear")
    assert [path.name for path in (tmp_path / "cache" / "winners").iterdir()] == ["notes.json"]


def test_the_winner_of_one_model_can_be_removed(model, tune):
    tune(0.5)
    for name, winners_left in ("other.onnx", 1), ("model.onnx", 0):
        assert CliRunner().invoke(main, ["cache", "clear", "--model", name]).exit_code == 0
        assert len(list(stored_winners())) == winners_left


SLOW_KERNEL = """
import time
import armnn

@armnn.operation("Neg", target="Slow")
def negate(x):
    time.sleep(0.02)
    return -x
"""
PROGRAM = """
import numpy as np, onnxruntime
onnxruntime.InferenceSession("idle.onnx")
print(onnxruntime.InferenceSession("model.onnx").run(None, {"x": np.float32([1, -2])})[0])
raise SystemExit(3)
"""


def test_a_program_is_tuned_and_then_runs_faster(model, tmp_path):
    write_backend(tmp_path, "Slow", before=SLOW_KERNEL)
    (tmp_path / "app.py").write_text(PROGRAM)
    (tmp_path / "tmp").mkdir()
    onnx.save(model_from("(float[1] x) => (y) { y = Abs(x) }"), tmp_path / "idle.onnx")
    variables = os.environ | {"TMPDIR": str(tmp_path / "tmp"), "ARMNN_BACKENDS": "Slow,OnnxRuntime"}
    tuned, later = (
        run(*command, "--report", "app.py", cwd=tmp_path, env=variables, check=False)
        for flags in (["--tune-seconds", 15], [])
        for command in [(sys.executable, "-m", "armnn", "exec", *flags)]
    )
    for done in (tuned, later):
        assert (done.returncode, done.stdout) == (3, "[-1.  2.]\n")
    assert "  Slow: 1 layer" in tuned.stderr
    assert re.search(r"model.onnx +[\d.,]+ ms +[\d.]+ ms +0\.\d\d ", tuned.stderr)
    assert re.search(r"idle.onnx +not tuned: It had no run", tuned.stderr)
    assert "Slow" not in later.stderr
    assert not any((tmp_path / "tmp").iterdir())
