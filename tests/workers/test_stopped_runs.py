"""A run's time-out or cancellation returns at once, and fails no other run."""

import gc
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

import armnn
from armnn.workers import process
from tests.support.processes import posix_only, wait_until
from tests.support.unreliable import causing
from tests.workers.test_recovery import SOUND, is_right


@contextmanager
def runs_that_keep_timing_out(session, fault):
    done = threading.Event()

    def keep_running():
        while not done.is_set():
            with suppress(armnn.RunTimeoutError):
                session.run(causing(fault), timeout=0.05)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(keep_running)
        try:
            yield
        finally:
            done.set()
        running.result()


@pytest.mark.parametrize("backend", ["Kernels", "Followed"])
def test_slow_steps_that_time_out_cost_other_runs_nothing(open_session, backend):
    session = open_session(backend)
    workers = open_session.workers()
    with runs_that_keep_timing_out(session, "sleep"):
        assert is_right(session.run(causing("sleep")), causing("sleep"))
    assert is_right(session.run(SOUND))
    assert open_session.workers() == workers


@pytest.mark.slow
def test_a_run_outlasts_any_number_of_restarts_for_hung_steps(open_session, monkeypatch):
    monkeypatch.setattr(process, "ABANDONED_BUSY_SECONDS", 0.05)
    session = open_session("Kernels")
    (first,) = open_session.workers()
    with runs_that_keep_timing_out(session, "block"):
        assert is_right(session.run(causing("sleep")), causing("sleep"))
    assert not first.is_running()


@pytest.mark.parametrize("step_timeout", [None, 0.8])
def test_a_run_behind_a_hung_step_is_repeated_in_the_next_worker(open_session, step_timeout):
    session = open_session("Kernels", timeout=step_timeout)
    (worker,) = open_session.workers()
    with pytest.raises(armnn.RunTimeoutError):
        session.run(causing("hang"), timeout=0.3)
    assert is_right(session.run(SOUND))
    assert not worker.is_running()


def test_an_idle_worker_with_a_hung_step_is_replaced_before_the_next_run(open_session, caplog):
    session = open_session("Kernels")
    workers = open_session.workers()
    with pytest.raises(armnn.RunTimeoutError):
        session.run(causing("block"), timeout=0.1)
    wait_until(lambda: open_session.workers() not in ([], workers))
    assert is_right(session.run(SOUND))
    assert caplog.messages == []


def test_the_workload_hears_the_cancellation_and_the_worker_stays(open_session, tmp_path):
    log = tmp_path / "log"
    session = open_session("Cancellable", options={"Cancellable": {"log": log}})
    workers = open_session.workers()
    with pytest.raises(armnn.RunTimeoutError):
        session.run(SOUND, timeout=0.3)
    wait_until(log.exists)
    assert open_session.workers() == workers


def test_contexts_hear_the_end_of_an_abandoned_run_before_the_unload(open_session, tmp_path):
    log = tmp_path / "log"
    with (
        open_session("Followed", options={"Followed": {"log": log}}) as session,
        pytest.raises(armnn.RunTimeoutError),
    ):
        session.run(causing("sleep"), timeout=0.2)
    heard = log.read_text().splitlines()
    assert heard.index("after_run with an error") < heard.index("before_unload_network")


@posix_only
@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.timeout(120, method="thread")  # the other method needs the alarm
@pytest.mark.parametrize("has_memfd", [True, False])
def test_a_signal_handlers_error_passes_wherever_it_falls(
    has_memfd, open_session, request, monkeypatch
):
    def give_up(number, frame):
        raise TimeoutError("the application's own")

    if not has_memfd:  # as on macOS, and in conda's Python
        monkeypatch.delattr("os.memfd_create", raising=False)
    session, chance, texts = open_session("Kernels"), random.Random(0), set()
    session.run(SOUND)
    workers, before = open_session.workers(), signal.signal(signal.SIGALRM, give_up)
    request.addfinalizer(lambda: signal.signal(signal.SIGALRM, before))
    gc.disable()  # a finalizer would swallow the error
    request.addfinalizer(gc.enable)
    for _ in range(150):
        try:
            try:
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 5e-4))
                assert is_right(session.run(SOUND))
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        except TimeoutError as error:
            texts.add(str(error))
    assert is_right(session.run(SOUND))
    assert (texts, open_session.workers()) == ({"the application's own"}, workers)
    session.close()
    gc.collect()  # the errors' tracebacks refer to channels


def test_a_step_that_logs_for_ever_still_times_out(open_session, caplog):
    with pytest.raises(armnn.ExecutionError, match="hung for"):
        open_session("Kernels", timeout=0.2).run(causing("log for ever"))
    assert "retrying" in caplog.messages
