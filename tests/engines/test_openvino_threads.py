"""OpenVino on one thread, on one core, and in a forked child. Each could end the process."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile

import pytest

import armnn
from tests.support.models import floats, model_from

PRELUDE = """
import os, signal, sys
import numpy as np
import armnn
from tests.support.models import model_from

def session_of(text, threads=0):
    return armnn.Session(model_from(text), ["OpenVino"], options={"OpenVino": {"threads": threads}})

def ones(*shape):
    return np.ones(shape, np.float32)
"""


@pytest.fixture
def printed_by(pytestconfig):
    def run(script):
        command = [sys.executable, "-c", PRELUDE + script]
        child = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
        assert child.returncode == 0, child.stderr
        return child.stdout.splitlines()

    return run


@pytest.mark.parametrize("limit", ["threads", "cores"])
def test_on_one_thread_an_error_is_neither_lost_nor_fatal(limit, printed_by):
    if limit == "cores" and not hasattr(os, "sched_setaffinity"):
        pytest.skip("this system cannot limit a process to one core")
    pinning = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])" if limit == "cores" else ""
    script = f"""{pinning}
threads = {int(limit == "threads")}
adding = session_of("(float[n] x, float[k] w) => (y) {{ y = Add(x, w) }}", threads)
for size in (4, 5, 1):
    try:
        print(adding.run({{"x": size * ones(size), "w": ones(4)}})["y"].tolist())
    except armnn.ExecutionError:
        print("error")

pooling = '''(float[n, 8, 6, 4] x) => (y) {{
    a = Concat<axis = 1>(x, x)  y = AveragePool<kernel_shape = [3, 1]>(a)
}}'''
print({{session_of(pooling, threads).run({{"x": ones(0, 8, 6, 4)}})["y"].shape for _ in range(5)}})
"""
    assert printed_by(script) == [str([5.0] * 4), "error", str([2.0] * 4), "{(0, 16, 4, 4)}"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_a_forked_child_runs_closes_compiles_and_exits(printed_by):
    script = """
def new():
    return session_of("(float[n, 64] x) => (y) { y = Neg(x) }")

def run(session):
    assert (session.run({"x": ones(4096, 64)})["y"] == -1).all()
    return session

def in_a_child(action):
    if not (child := os.fork()):
        signal.alarm(120)
        action()
        sys.exit()
    print(os.waitpid(child, 0)[1], flush=True)

session = run(new())
in_a_child(lambda: None)
in_a_child(lambda: run(session).close())
in_a_child(lambda: run(new()))
session.close()
del session
in_a_child(lambda: run(new()))
"""
    assert printed_by(script) == ["0"] * 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
@pytest.mark.parametrize("threads", [1, 2])
def test_a_child_that_is_forked_during_another_threads_run_runs_too(threads, printed_by):
    script = f"""
import threading
session = session_of("(float[n, n] x) => (y) {{ y = MatMul(x, x) }}", {threads})
runs, has_run = True, threading.Event()

def serve():
    while runs:
        session.run({{"x": ones(400, 400)}})
        has_run.set()

thread = threading.Thread(target=serve)
thread.start()
for _ in range(3):
    has_run.clear()
    has_run.wait()
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(int(session.run({{"x": ones(9, 9)}}, timeout=60)["y"][0, 0] != 9))
    print(os.waitpid(child, 0)[1], flush=True)
runs = False
"""
    assert printed_by(script) == ["0"] * 3


def test_an_interrupt_at_any_point_of_a_run_leaves_the_part_to_other_threads():
    session = armnn.Session(
        model_from("(float[1] x) => (y) { y = Neg(x) }"), ["OpenVino"], verify=False
    )
    inputs = {"x": floats(1)}

    def is_interrupted_at(point):
        """Raise where a signal handler can: on entering a function, and after a call into C."""
        points = count()

        def interrupt(frame, event, _):
            is_ours = frame.f_globals["__name__"].endswith(("openvino.inference", "cancellation"))
            if is_ours and event in ("call", "c_return") and next(points) == point:
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            session.run(inputs, timeout=600)
        except KeyboardInterrupt:
            return True
        finally:
            sys.setprofile(None)
        return False

    with ThreadPoolExecutor(1) as other_thread:
        for point in takewhile(is_interrupted_at, count()):
            assert other_thread.submit(session.run, inputs, timeout=20).result()["y"] == -1, point
    assert point > 10
    assert not session.fallbacks
