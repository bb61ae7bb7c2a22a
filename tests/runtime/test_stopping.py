"""Time-outs, cancellation, signals and closing in the middle of a run."""

import os
import random
import signal
import threading
import time

import pytest

import armnn
from armnn.backend.cancellation import cancelled_after
from tests.support.backends import CountingAllocator
from tests.support.models import floats, model_from, new_backend, registry_with
from tests.support.toy_compiler import Toy

NEG = model_from("(float[1] x) => (float[1] y) { y = Neg(x) }")
FOR_EVER = 2**62


def looping(body):
    return model_from(
        f"""(float[1] x, int64 n) => (float[1] y) {{ y = Loop(n, "", x) <
        body = b(int64 i, bool c, float[1] s) => (bool c, float[1] {"t" if body else "s"})
        {{ {body} }}> }}"""
    )


@pytest.mark.parametrize("body", ["t = Add(s, s)", ""], ids=["steps", "no steps"])
def test_a_time_out_ends_a_loop_and_the_session_goes_on(body):
    with armnn.Session(looping(body), ["SampleDynamic", "CpuRef"], fallback=True) as session:
        with pytest.raises(armnn.RunTimeoutError, match=r"0\.05 s"):
            session.run({"x": [1], "n": FOR_EVER}, timeout=0.05)
        assert session.run({"x": [1], "n": 2}, timeout=float("inf"))["y"] == (4 if body else 1)
    assert not session.fallbacks


def test_another_thread_cancels_a_run():
    cancellation = armnn.Cancellation()
    threading.Timer(0.05, cancellation.cancel).start()
    with armnn.Session(looping("t = Neg(s)"), "CpuRef") as session:
        for timeout in (600, None):  # the second finds it cancelled already
            with pytest.raises(armnn.ExecutionError, match="cancelled"):
                session.run({"x": [1], "n": FOR_EVER}, cancellation=cancellation, timeout=timeout)


def test_a_compiled_part_is_told_to_stop_until_it_hears():
    def load(self, compiled):
        def run(x, *, cancellation):
            if cancellation is None:
                return -x
            told = threading.Semaphore(0)
            with cancellation.calling(told.release):
                for _ in range(2):
                    assert told.acquire(timeout=60)
            raise RuntimeError("terminated")

        return run

    backend = new_backend(Toy, load=load)
    with armnn.Session(NEG, backend.id, registry=registry_with(backend)) as session:
        with pytest.raises(armnn.RunTimeoutError):
            session.run({"x": [1]}, timeout=0.01)
        assert session.run({"x": [1]})["y"] == -1


@pytest.mark.parametrize("timeout", [-1, "1", float("nan")])
def test_a_time_out_is_a_number_of_seconds(timeout):
    with pytest.raises(armnn.InvalidArgumentError, match="timeout is a number"):
        armnn.Session(NEG, "CpuRef").run({"x": [1]}, timeout=timeout)


def session_with_kernel(kernel, model=NEG, registry=None, **keywords):
    backend = new_backend()
    armnn.operation("Neg", target=backend.id)(kernel)
    registry = registry or registry_with()
    registry.register(backend.id, backend)
    listed = [backend.id, "SampleDynamic", "CpuRef"]
    return armnn.Session(model, listed, registry=registry, **keywords)


def test_close_waits_for_a_plain_kernel_too():
    started, ended = threading.Event(), threading.Event()
    session = session_with_kernel(lambda x: (started.set(), time.sleep(0.2), ended.set(), -x)[-1])
    threading.Thread(target=session.run, args=({"x": [1]},)).start()
    started.wait()
    session.close()
    assert ended.is_set()


def test_closing_from_inside_a_run_lets_that_run_end_first():
    model = model_from("(float[1] x) => (float[1] y) { a = Add(x, x) b = Neg(a) y = Add(a, b) }")
    registry, allocator = registry_with(), CountingAllocator()
    registry.register_allocator("SampleDynamic", allocator)
    session = session_with_kernel(lambda x: session.close() or -x, model, registry)
    assert session.run({"x": [1]})["y"] == 0
    assert not allocator.held


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_its_parents_run():
    started, may_end = threading.Event(), threading.Event()
    session = session_with_kernel(lambda x: (started.set(), may_end.wait(), -x)[-1])
    threading.Thread(target=session.run, args=({"x": [1]},)).start()
    started.wait()
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        session.close()
        os._exit(0)
    may_end.set()
    assert os.waitpid(child, 0)[1] == 0


class DeadlineError(Exception):
    pass


@pytest.fixture
def interrupt():
    """Give a function that calls its argument until a signal's handler raises, at any moment."""
    rng = random.Random(0)

    def until_interrupted(call, error, longest):
        def handler(*_):
            raise error

        signal.signal(signal.SIGVTALRM, handler)
        try:
            # It repeats, since Python itself drops what is raised in a finalizer.
            signal.setitimer(signal.ITIMER_VIRTUAL, rng.uniform(1e-4, longest), 0.5)
            while True:
                call()
        except BaseException as caught:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            return caught

    yield until_interrupted
    signal.signal(signal.SIGVTALRM, signal.SIG_DFL)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("profile", [False, True])
def test_close_returns_after_an_interrupted_run(interrupt, profile):
    for _ in range(100):
        session = armnn.Session(
            looping("t = Add(s, s)"), ["SampleDynamic", "CpuRef"], profile=profile
        )
        error = KeyboardInterrupt()
        assert interrupt(lambda s=session: s.run({"x": floats(1), "n": 1}), error, 2e-3) is error
        (closing := threading.Thread(target=session.close, daemon=True)).start()
        closing.join(60)
        assert not closing.is_alive()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("kind", [DeadlineError, TimeoutError])
def test_a_signal_handlers_exception_comes_through_unchanged(interrupt, kind, tmp_path, caplog):
    (path := tmp_path / "m.onnx").write_bytes(looping("t = Add(s, s)").SerializeToString())
    compiler = new_backend(Toy)
    registry = registry_with(compiler)

    def everything():
        for listed in (["SampleDynamic", "CpuRef"], [compiler.id, "CpuRef"]):
            with armnn.Session(path, listed, registry=registry, fallback=True) as session:
                session.run({"x": [1], "n": 5})

    everything()
    for _ in range(100):
        error = kind("the application's deadline")
        assert interrupt(everything, error, 0.02) is error
    assert not caplog.text


def test_steps_under_a_time_out_share_a_thread(monkeypatch):
    started = []
    start = threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda t: (started.append(t), start(t)))
    began = time.monotonic()
    for _ in range(1000):
        with cancelled_after(600).calling(pytest.fail):
            pass
    assert len(started) <= 2 + time.monotonic() - began


def test_a_short_time_out_is_heeded_during_a_longer_one_and_stops_no_other():
    short, long = threading.Event(), threading.Event()
    with cancelled_after(600).calling(long.set):
        for _ in range(3):
            with cancelled_after(0.01).calling(short.set):
                assert short.wait(60)
            short.clear()
    assert not long.is_set()
