"""OpenVino on one thread, on one core, and in a forked child. Each could end the process."""

import os
import subprocess
import sys

import pytest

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
