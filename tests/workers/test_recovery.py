"""Crashes, hangs and nonsense, and what is left afterwards."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import armnn
from armnn.workers import keeper
from tests.support.accidents import CRASHED, KILLED
from tests.support.models import model_from
from tests.support.processes import is_alive, posix_only, wait_until
from tests.support.unreliable import causing
from tests.workers.conftest import CHAIN

SOUND = {"x": [1, -2]}


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def is_right(outputs, inputs=SOUND):
    return outputs["y"].tolist() == list(map(abs, inputs["x"]))


def test_each_death_is_named_and_the_next_run_loads_the_compiled_part(open_session, tmp_path):
    log = tmp_path / "log"
    session = open_session("Compiler", timeout=2, options={"Compiler": {"log": log}})
    for fault, words in [
        ("segfault", rf"(?s){re.escape(CRASHED)}.*last words.*in _segfault"),
        ("exit", "exit status 3"),
        ("sys.exit", "exit status 4"),
        ("hang", rf"hung for 2 s, and was killed \({KILLED}\)"),
    ]:
        with pytest.raises(armnn.ExecutionError, match=words) as caught:
            session.run(causing(fault))
        assert "'Compiler' failed on the 2 layers from layer 'first'" in str(caught.value)
        assert is_right(session.run(SOUND))
    assert log.read_text().split() == ["get_layer_support", "compile", *["load"] * 5]


@pytest.mark.parametrize("backend", ["Kernels", "Followed"])
def test_with_fallback_the_run_finishes_and_the_next_is_the_backends_again(open_session, backend):
    session = open_session(backend, fallback=True)
    assert is_right(session.run(causing("segfault")), causing("segfault"))
    assert is_right(session.run(SOUND))
    (record,) = session.fallbacks
    assert (record.backend, record.count, CRASHED in record.reason) == (backend, 1, True)


def test_a_death_between_runs_is_a_warning(open_session, caplog):
    session = open_session("Kernels")
    (worker,) = open_session.workers()
    worker.terminate()
    wait_until(lambda: not worker.is_running())
    time.sleep(0.2)
    assert is_right(session.run(SOUND))
    ending = "exit status 15" if sys.platform == "win32" else "signal SIGTERM"
    assert f"Between runs, its worker ended with {ending}" in caplog.text


def test_one_that_keeps_dying_is_given_up(open_session, caplog, monkeypatch):
    monkeypatch.setattr(keeper, "MOST_DEATHS", 2)
    session = open_session("Compiler", fallback=True)
    for inputs in [causing("exit"), SOUND, causing("exit")]:
        assert is_right(session.run(inputs), inputs)
    assert "not started again" not in caplog.text
    for inputs in [causing("exit"), SOUND, SOUND]:
        assert is_right(session.run(inputs), inputs)
    assert caplog.text.count("not started again") == 1
    assert "given up" in session.fallbacks[0].reason
    assert open_session.workers() == []


@pytest.mark.parametrize("method", ["load", *slow("get_layer_support", "second")])
def test_a_crash_before_the_first_run_passes_the_layers_on(open_session, caplog, method):
    session = open_session("Compiler", options={"Compiler": {"crash_in": method}})
    first = "Compiler" if method == "second" else "CpuRef"  # the layer that kills its compiler
    assert [each.backend for each in session.placement] == [first, "CpuRef"]
    assert is_right(session.run(SOUND))
    assert CRASHED in caplog.text


@pytest.mark.parametrize(
    "fault", ["no json", "outside", "pointers", *slow("no outputs", "deep", "huge", "before")]
)
def test_nonsense_ends_the_worker_and_not_the_host(open_session, fault):
    with pytest.raises(armnn.ExecutionError, match="damaged message"):
        open_session("Kernels").run(causing(fault))
    assert open_session.workers() == []


def test_a_death_just_before_a_threads_first_step_is_noticed(open_session):
    session = open_session("Kernels", fallback=True)
    (worker,) = open_session.workers()
    worker.suspend()  # so that it never takes the thread's new channel
    threading.Timer(0.2, worker.kill).start()
    assert is_right(session.run(SOUND, timeout=30))


def test_short_timeouts_do_not_keep_a_new_worker_from_starting(open_session):
    session = open_session("Kernels")
    with pytest.raises(armnn.ExecutionError):
        session.run(causing("exit"))

    def answers():
        try:
            return is_right(session.run(SOUND, timeout=0.08))
        except armnn.RunTimeoutError:
            return False

    wait_until(answers)


@pytest.mark.parametrize("fault", ["hang", "sleep"])
def test_close_ends_a_hung_step_and_waits_for_a_slow_one(open_session, monkeypatch, fault):
    monkeypatch.setattr(keeper, "CLOSING_SECONDS", 0.2 if fault == "hang" else 60)
    session = open_session("Kernels")
    (worker,) = open_session.workers()
    threads = worker.num_threads()
    with ThreadPoolExecutor() as pool:
        run = pool.submit(session.run, causing(fault))
        wait_until(lambda: worker.num_threads() > threads)
        time.sleep(0.05)
        session.close()
    if fault == "hang":
        assert "was killed" in str(run.exception())
    else:
        assert is_right(run.result(), causing(fault))


def test_ctrl_c_ends_a_hung_step_and_the_session_goes_on(open_session, request):
    # A shell starts its background jobs with SIGINT ignored, and Python leaves it so.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    session = open_session("Kernels")
    if sys.platform == "win32":
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    else:
        threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        session.run(causing("hang"))
    assert is_right(session.run(SOUND))


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["Kernels", "Compiler"])
def test_a_fork_gets_a_worker_of_its_own(open_session, backend):
    session = open_session(backend)
    session.run(SOUND)
    workers = open_session.workers()
    if not (pid := os.fork()):
        try:
            with session:
                answered = is_right(session.run({"x": [-5]}), {"x": [-5]})
            os._exit(0 if answered else 1)
        finally:
            os._exit(2)
    assert os.waitpid(pid, 0)[1] == 0
    assert is_right(session.run(SOUND))
    assert (open_session.workers(), session.fallbacks) == (workers, ())


def test_a_session_that_is_dropped_ends_its_worker(open_session):
    armnn.Session(model_from(CHAIN), ["CpuRef"], workers=["CpuRef"]).run(SOUND)
    assert open_session.workers() == []


def test_a_hung_worker_ends_with_a_killed_host():
    code = """if True:
        import armnn, psutil
        from tests.support import models, unreliable
        model = models.model_from("(float[2] x) => (float[2] y) { y = Neg(x) }")
        session = armnn.Session(model, "Kernels", registry=unreliable.registry(), workers="Kernels")
        print(psutil.Process().children()[0].pid, flush=True)
        session.run(unreliable.causing("hang"))
    """
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as host:
        pid = host.stdout.readline()
        time.sleep(0.2)
        assert is_alive(pid)
        host.kill()
    wait_until(lambda: not is_alive(pid))


def test_where_no_worker_can_be_had_it_says_why(open_session, monkeypatch, tmp_path):
    def reason(backend="Kernels", **settings):
        with pytest.raises(armnn.BackendUnavailableError) as caught:
            open_session(backend, workers={backend: armnn.Worker(**settings)}, strict=True)
        return str(caught.value)

    assert re.search(r"cannot start: \[(Errno|WinError) 2\]", reason(python=tmp_path / "python"))
    assert f"not installed for {sys.executable}" in reason("Absent", python=sys.executable)
    (tmp_path / "armnn.py").write_text("__version__ = '0.9.0'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "It has armnn-core 0.9.0" in reason(python=sys.executable)
    (tmp_path / "armnn.py").write_text("import absent")
    assert "armnn-core cannot be imported there" in reason(python=sys.executable)
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert "cannot start: this application is frozen" in reason()
