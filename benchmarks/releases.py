"""Latencies against another release, which is installed for another interpreter.

python -m benchmarks.releases PYTHON [NAME...]

`benchmarks.first_answer --against PYTHON` compares the time to the first answer.
"""

import contextlib
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from benchmarks.engines import MODELS
from benchmarks.harness import compare, print_header, print_row
from tests.support.models import model_from
from tests.support.real_models import PACKAGED_MODELS

# Times one turn for each line that it reads. One thread keeps the idle processes really idle.
_SERVER = """
import statistics, sys, time, numpy, armnn
model, inputs, backend, workers = sys.argv[1], dict(numpy.load(sys.argv[2])), *sys.argv[3:]
options = {} if backend == "CpuRef" else {backend: {"threads": 1}}
session = armnn.Session(model, [backend, "CpuRef"], options=options, workers=workers.split())
session.run(inputs)
for _ in sys.stdin:
    times, end = [], time.perf_counter() + 0.02
    while (start := time.perf_counter()) < end:
        session.run(inputs)
        times.append(time.perf_counter() - start)
    print(statistics.median(times), flush=True)
"""


def take_turn(server: subprocess.Popen[str]) -> float:
    print(file=server.stdin, flush=True)
    return float(server.stdout.readline())


def main(python: str, *chosen: str) -> None:
    print_header("Latency on one thread, against another release")
    with tempfile.TemporaryDirectory() as folder:
        add, inputs_file = Path(folder, "add.onnx"), Path(folder, "inputs.npz")
        onnx.save(model_from("(float[4] a, float[4] b) => (float[4] y) { y = Add(a, b) }"), add)
        small = add, dict.fromkeys("ab", np.ones(4, np.float32))
        real = {"Silero VAD": PACKAGED_MODELS["silero"], **MODELS}
        rows = [("Add", id, "") for id in ("OnnxRuntime", "CpuRef")]
        rows += [("Add", "OnnxRuntime", "OnnxRuntime"), ("Silero VAD", "OnnxRuntime", "")]
        rows += [(name, id, "") for name in MODELS for id in ("OnnxRuntime", "OpenVino")]
        for name, backend, workers in (row for row in rows if row[0] in chosen or not chosen):
            path, inputs = (real[name].path(), real[name].inputs()) if name in real else small
            np.savez(inputs_file, **inputs)
            arguments = ["-c", _SERVER, path, inputs_file, backend, workers]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            with contextlib.ExitStack() as stack:
                turns = [
                    partial(
                        take_turn,
                        stack.enter_context(subprocess.Popen([each, *arguments], **pipes)),
                    )
                    for each in (sys.executable, python, python)
                ]
                for turn in turns:
                    turn()
                title = f"{name} on {backend}" + " in a worker" * bool(workers)
                target = 1.1 if name in MODELS else None
                print_row(compare(title, *turns, rounds=30, target=target, unit="µs"))


if __name__ == "__main__":
    main(*sys.argv[1:])
