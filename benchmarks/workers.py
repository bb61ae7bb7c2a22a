"""What a worker costs: in latency, for the smallest call, and to recover from a crash.

python -m benchmarks.workers [latency] [call] [recovery]
"""

import contextlib
import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import armnn
from benchmarks.engines import MODELS, SPIN_PAUSE, TURN_SECONDS, check_same_answer, warm
from benchmarks.harness import compare, print_header, print_row, timed
from tests.support.models import model_from

ENGINE = "OnnxRuntime"
ENGINE_ALONE = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
session.run(None, dict(numpy.load(sys.argv[2])))
print(flush=True)
"""

_pool_session: Any = None


def open_session(model: Any, in_a_worker: bool) -> armnn.Session:
    return armnn.Session(model, [ENGINE, "CpuRef"], strict=True, workers=[ENGINE] * in_a_worker)


def latency() -> None:
    for name, model in MODELS.items():
        with contextlib.ExitStack() as stack:
            sessions = [stack.enter_context(open_session(model.path(), n == 0)) for n in range(3)]
            runs = [partial(session.run, model.inputs()) for session in sessions]
            check_same_answer(runs[0], lambda peer=runs[1]: list(peer().values()))
            turns = [warm(run, timed(run, 3, TURN_SECONDS)) for run in runs]
            title = f"Latency of {name} in a worker, to the host"
            print_row(compare(title, *turns, rounds=21, pause=SPIN_PAUSE, target=1.05))


def _open_in_the_pool(model: bytes) -> None:
    global _pool_session
    _pool_session = open_session(model, False)


def _run_in_the_pool(inputs: Any) -> Any:
    return _pool_session.run(inputs)


def call() -> None:
    text = "(float[4] a, float[4] b) => (float[4] y) { y = Add(a, b) }"
    model, inputs = model_from(text).SerializeToString(), dict.fromkeys("ab", np.ones(4, "f"))
    spawn = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        runs = [partial(stack.enter_context(open_session(model, True)).run, inputs)]
        for _ in range(2):
            pool = stack.enter_context(ProcessPoolExecutor(1, spawn, _open_in_the_pool, [model]))
            runs.append(lambda pool=pool: pool.submit(_run_in_the_pool, inputs).result())
        assert all(run()["y"].tolist() == [2] * 4 for run in runs)
        turns = [warm(run, timed(run, 200)) for run in runs]
        title = "One small Add in a worker, to ProcessPoolExecutor"
        print_row(compare(title, *turns, rounds=31, target=0.25, unit="µs"))


def recovery() -> None:
    model = MODELS["MiniLM"]
    inputs, others = model.inputs(), set(psutil.Process().children())
    with open_session(model.path(), True) as session, tempfile.TemporaryDirectory() as folder:
        np.savez(saved := Path(folder, "inputs.npz"), **inputs)
        session.run(inputs)

        def recover() -> float:
            (worker,) = set(psutil.Process().children()) - others
            start = time.perf_counter()
            worker.kill()
            try:
                session.run(inputs)
            except armnn.ExecutionError:  # unless its death was seen before the run began
                session.run(inputs)
            assert not worker.is_running()
            return time.perf_counter() - start

        def start_alone() -> float:
            start = time.perf_counter()
            command = [sys.executable, "-c", ENGINE_ALONE, model.path(), saved]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                assert process.stdout.readline()
                return time.perf_counter() - start

        title = "From a crash to the next answer on MiniLM, to a new process with the engine"
        turns = (recover, start_alone, start_alone)
        print_row(compare(title, *turns, rounds=11, pause=SPIN_PAUSE, target=1))


def main(*chosen: str) -> None:
    parts = {"latency": latency, "call": call, "recovery": recovery}
    print_header("Workers")
    for name in chosen or parts:
        parts[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
