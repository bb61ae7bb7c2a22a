"""A backend in a worker does what it does in the host."""

import gc
import importlib
import logging
import pickle
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import armnn
from armnn.workers.channels import HostStepChannel
from tests.compatibility.test_frozen_backends_1_1 import MODELS, WEIGHTS
from tests.support import unreliable
from tests.support.distributions import Site
from tests.support.models import floats, model_from
from tests.support.processes import wait_until
from tests.workers.conftest import CHAIN

SPLIT = "(float[2] x) => (float[2] y) { a = Neg(x)  b = Abs(a)  c = Sqrt(b)  y = Neg(c) }"


@pytest.mark.parametrize("backend", ["Kernels", "Compiler", "GivesBack"])
def test_placement_profile_and_observers_are_as_in_the_host(open_session, backend):
    def observe(workers):
        steps = []

        def after_step(step, inputs, outputs):
            assert not any(value.flags.writeable for value in outputs.values())
            values = {name: value.tolist() for name, value in (inputs | outputs).items()}
            steps.append((step.backend, step.layers, values))

        observers = [SimpleNamespace(after_step=after_step)]
        session = open_session(backend, SPLIT, workers=workers, profile=True, observers=observers)
        assert session.run({"x": [4, -9]})["y"].tolist() == [-2, -3]
        events = [(e.kind, e.op, e.backend, e.layers) for e in session.profile.events]
        return session.placement, events, steps

    assert observe([backend]) == observe([])
    assert len(open_session.workers()) == 1


def test_steps_that_follow_each_other_are_one_round_trip(open_session, monkeypatch):
    session, questions, ask = open_session("Kernels"), [], HostStepChannel.ask
    monkeypatch.setattr(HostStepChannel, "ask", lambda *given: questions.append(1) or ask(*given))
    assert session.run({"x": [1, -2]})["y"].tolist() == [1, 2]
    assert questions == [1]


def test_contexts_hear_the_same_and_count_the_same(open_session, tmp_path):
    def hear(workers):
        log = tmp_path / f"log{len(workers)}"
        options = {"Followed": {"log": log}}
        with open_session("Followed", SPLIT, workers=workers, options=options, profile=True) as s:
            s.run({"x": [4, 9]})
            with pytest.raises(armnn.ExecutionError, match="was reset"):
                s.run(unreliable.causing("raise"))
        return log.read_text().splitlines(), s.profile.counters

    assert hear(["Followed"]) == hear([])


def test_every_kind_of_value_crosses(open_session):
    text = """(string[2] s, seq(float[?]) q, bfloat16[2] b, int4[3] n, bool[] f, float[?, ?] x)
        => (string[4] ss, seq(float[?]) qq, bfloat16[2] bb, int4[3] nn, bool[] ff, float[?, ?] xx) {
        ss = Concat <axis=0> (s, s)  qq = SequenceErase(q)  bb = Neg(b)  nn = Identity(n)
        ff = Not(f)  xx = Transpose(x) }"""
    session = open_session("CpuRef", model_from(text, opset=21))
    inputs = {
        "s": ["", "h\N{SNOWMAN}\0"],
        "q": [floats(1, 2), floats(), floats(3)],
        "b": np.array([1.5, -2], ml_dtypes.bfloat16),
        "n": np.array([-8, 0, 7], ml_dtypes.int4),
        "f": True,
    }
    in_host = open_session("CpuRef", model_from(text, opset=21), workers=[])
    # The largest is more than a container's /dev/shm holds.
    for shape in [(2, 3), (0, 3), (300, 500), (2, 3), (17_000, 1000)]:
        inputs["x"] = np.arange(np.prod(shape), dtype="f").reshape(shape)[::-1]
        found, expected = session.run(inputs), in_host.run(inputs)
        assert np.array_equal(found.pop("xx"), expected.pop("xx"))
        assert repr(found) == repr(expected)
    if sys.platform == "linux":
        assert "/dev/shm" not in Path(f"/proc/{open_session.workers()[0].pid}/maps").read_text()


def test_no_tensor_waits_for_the_garbage_collector(open_session, request):
    session = open_session("Kernels")
    gc.disable()
    request.addfinalizer(gc.enable)
    for size in range(2, 5):
        x = np.ones(size, "f")
        y = session.run({"x": x})["y"]
        x, y = weakref.ref(x), weakref.ref(y)
        assert (x(), y()) == (None, None)


def test_the_memory_of_new_shapes_and_of_one_huge_run_is_given_back(open_session):
    session, megabyte = open_session("Kernels"), 2**20
    (worker,) = open_session.workers()
    session.run({"x": [1]})
    before = worker.memory_info().rss
    for extra in range(20):
        session.run({"x": np.ones(5 * megabyte + extra, "f")})
    assert worker.memory_info().rss < before + 100 * megabyte
    shared = getattr(worker.memory_info(), "shared", None)
    for _ in range(70):
        assert session.run({"x": [-1]})["y"] == 1
    assert shared is None or worker.memory_info().shared < shared - 15 * megabyte


def test_log_records_reach_the_host_at_the_levels_that_it_enables(open_session, caplog):
    session = open_session("Kernels")
    session.run(unreliable.causing("log"))
    assert caplog.record_tuples == [("vendor.driver", logging.WARNING, "too hot")]
    caplog.clear()
    with caplog.at_level(logging.DEBUG, "vendor"):
        session.run(unreliable.causing("log"))
    assert caplog.messages == ["2 registers", "too hot"]
    assert (caplog.records[0].device, caplog.records[0].funcName) == (7, "_log")


def test_results_are_the_callers_and_may_be_larger_than_the_inputs(open_session):
    session = open_session("CpuRef", "(int64[1] n) => (float[?] y) { y = ConstantOfShape(n) }")
    results = [session.run({"n": [size]})["y"] for size in (2, 2, 1_000_000)]
    results[0][:] = 1
    assert [(y.size, y.sum()) for y in results] == [(2, 2), (2, 0), (1_000_000, 0)]


def test_threads_are_in_the_worker_at_the_same_time(open_session):
    session = open_session("Kernels")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(session.run, [unreliable.causing("meet")] * 2))
        results = pool.map(lambda n: session.run({"x": [n] * (n % 7)})["y"], range(300))
        assert [y.tolist() for y in results] == [[n] * (n % 7) for n in range(300)]


def test_errors_and_declined_runs_keep_their_meaning_and_the_worker(open_session):
    session = open_session("Kernels")
    workers = open_session.workers()
    with pytest.raises(armnn.ExecutionError, match="OSError: the device was reset") as caught:
        session.run(unreliable.causing("raise"))
    assert "in negate" in caught.value.__cause__.__notes__[0]
    assert session.run(unreliable.causing("decline"))["y"][1] == 1
    assert [each.reason for each in session.fallbacks] == ["not these values"]
    assert open_session.workers() == workers


@pytest.mark.parametrize("backend", ["Kernels", "Compiler"])
@pytest.mark.parametrize("compiled_in_a_worker", [False, True])
def test_a_saved_network_serves_with_and_without(
    open_session, tmp_path, backend, compiled_in_a_worker
):
    options = {"Compiler": {"log": str(tmp_path / "log")}} if backend == "Compiler" else {}
    model = armnn.load_model(model_from(CHAIN))
    keywords = {"registry": unreliable.registry(), "workers": [backend] * compiled_in_a_worker}
    armnn.optimize(model, [backend], options=options, **keywords).save(tmp_path / "saved")
    (tmp_path / "log").write_text("")
    workers = [backend] * (not compiled_in_a_worker)
    saved = (tmp_path / "saved").read_bytes()
    with open_session(backend, saved, workers=workers, strict=True) as session:
        assert session.run({"x": [1, -2]})["y"].tolist() == [1, 2]
    assert (tmp_path / "log").read_text() == "load\n" * (backend == "Compiler")


def test_a_backend_that_gets_no_step_keeps_no_process(open_session):
    open_session("Kernels", "(float[2] x) => (float[2] y) { y = Sqrt(x) }")
    assert open_session.workers() == []


def test_a_pickled_session_and_network_keep_their_workers(open_session):
    model = armnn.load_model(model_from(CHAIN))
    with armnn.Session(model, ["CpuRef"], workers=["CpuRef"]) as session:
        pickles = [pickle.dumps(session)]
    pickles.append(pickle.dumps(armnn.optimize(model, ["CpuRef"], workers=["CpuRef"])))
    for opened in (pickle.loads(pickles[0]), armnn.Session(pickle.loads(pickles[1]))):
        assert opened.run({"x": [-3]})["y"] == 3
        before = len(open_session.workers())
        opened.close()
        assert len(open_session.workers()) == before - 1


FROZEN = Path(__file__).parents[1] / "compatibility" / "api_1_0"
SLOW_FORMS = [pytest.param(form, marks=pytest.mark.slow) for form in ("kernels", "compiler")]


@pytest.mark.parametrize("form", ["own_memory", *SLOW_FORMS])
def test_an_installed_backend_of_api_1_0_by_the_variable(form, tmp_path):
    site = Site(tmp_path)
    forbid = "\nimport os\nif os.environ['HOST'] == str(os.getpid()): backend_factory = os.abort"
    site.install("Frozen", (FROZEN / f"{form}.py").read_text() + forbid)
    text = """(float[2] x) => (float[2] y, float[2] t) {
        leaked = LeakyRelu <alpha=-0.5> (x)  t = frozen.Twice(leaked)  y = Relu(t) }"""
    (tmp_path / "model.onnx").write_bytes(model_from(text, domains=["frozen"]).SerializeToString())
    application = """
        os.environ.update(HOST=str(os.getpid()), ARMNN_WORKERS="Frozen")
        load(strict=True)
        options = {"Frozen": {"calls": []}}
        with armnn.Session("model.onnx", ["Frozen", "CpuRef"], options=options) as session:
            answer([session.run({"x": [-4, 3]})["y"].tolist(), session.placement[-1].backend])
    """
    assert site.run(application) == [[4, 6], "Frozen"]


@pytest.mark.parametrize("workers", [5, [5], {"A": None}, True])
def test_a_bad_argument_is_named(workers):
    with pytest.raises(armnn.InvalidArgumentError, match="workers is a list"):
        armnn.Session(model_from(CHAIN), workers=workers)


@pytest.mark.parametrize("keywords", [{"timeout": 0}, {"timeout": "1"}, {"python": 3}], ids=str)
def test_a_bad_setting_is_named(keywords):
    with pytest.raises(armnn.InvalidArgumentError, match=next(iter(keywords))):
        armnn.Worker(**keywords)


@pytest.mark.parametrize("form", ["groups", "patterns"])
def test_groups_and_patterns_stay_whole_also_in_the_next_worker(open_session, form):
    frozen = importlib.import_module(f"tests.compatibility.api_1_1.{form}")
    text = f"(float[2] x) => (float[2] y) {{ {MODELS[form]} }}"
    model, registry = model_from(text, weights=WEIGHTS), unreliable.registry()
    registry.register("Frozen", frozen.backend_factory)
    keywords = {"registry": registry, "options": {"Frozen": {"calls": []}}, "profile": True}
    with armnn.Session(model, ["Frozen", "CpuRef"], workers=["Frozen"], **keywords) as session:
        for _ in range(2):
            session.profile.clear()
            assert session.run({"x": [-4, 3]})["y"].tolist() == [4, 6]
            (event,) = [each for each in session.profile.events if each.backend == "Frozen"]
            assert len(event.layers) == {"groups": 5, "patterns": 3}[form]
            (worker,) = open_session.workers()
            worker.kill()
            wait_until(lambda worker=worker: not worker.is_running())
            time.sleep(0.1)


def test_the_layers_of_a_loop_run_in_the_worker(open_session):
    text = """(float[2] x, int64 n) => (float[2] y) { y = Loop(n, , x) <body = b(
        int64 i, bool c, float[2] v) => (bool d, float[2] w) {
        d = Identity(c)  t = Neg(v)  s = Add(t, t)  w = Add(s, x) }> }"""
    session = open_session("Kernels", text)
    assert session.run({"x": [1, 2], "n": 3})["y"].tolist() == [-5, -10]
    assert [each.backend for each in session.placement].count("Kernels") == 3
