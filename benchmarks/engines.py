"""Each engine behind a `Session`, against that engine called directly.

python -m benchmarks.engines [latency] [openvino] [split] [session] [process]
"""

import ast
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import armnn
from benchmarks.harness import Row, compare, print_header, print_row, timed
from tests.support.real_models import REAL_MODELS, RealModel, relative_error

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

MODELS = {
    "ResNet-18": REAL_MODELS["resnet18"],
    "MiniLM": REAL_MODELS["minilm"],
    "Piper": REAL_MODELS["piper"],
}
SPIN_PAUSE = 0.1  # until the threads of the session before have stopped spinning

Run = Callable[[], Any]


def onnxruntime_session(path: Path) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def onnxruntime_run(model: RealModel) -> Run:
    return partial(onnxruntime_session(model.path()).run, None, model.inputs())


def openvino_run(model: RealModel) -> Run:
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(model.path(), "CPU", settings).create_infer_request()
    return partial(request.infer, model.inputs(), share_inputs=True)


def our_session(path: Path, *backends: str) -> armnn.Session:
    return armnn.Session(path, [*backends, "CpuRef"], strict=True)


def check_same_answer(ours: Run, peer: Run) -> None:
    error = relative_error(next(iter(ours().values())), peer()[0])
    if not error < 1e-3:
        raise SystemExit(f"The answers differ by {error:.2g}, so their times mean nothing.")


def warm(run: Run, measure: Callable[[], float]) -> Callable[[], float]:
    """Run once before measuring: the turn of another session has emptied the caches."""

    def warmed() -> float:
        run()
        return measure()

    return warmed


def compare_latency(
    title: str, ours: Callable[[], float], peer: Run, control: Run, target: float
) -> None:
    peers = (warm(run, timed(run, 5)) for run in (peer, control))
    print_row(compare(title, ours, *peers, rounds=63, pause=SPIN_PAUSE, target=target))


def latency(engine: str, direct_run: Callable[[RealModel], Run]) -> None:
    for name, model in MODELS.items():
        with our_session(model.path(), engine) as session:
            ours = partial(session.run, model.inputs())
            peer, control = direct_run(model), direct_run(model)
            check_same_answer(ours, peer)
            title = f"Latency of {name} on {engine}"
            compare_latency(title, warm(ours, timed(ours, 5)), peer, control, target=1.05)


class PythonSoftmax(armnn.Backend):
    id = "PythonSoftmax"
    seconds_inside = 0.0


@armnn.operation("Softmax", target=PythonSoftmax.id)
def softmax(x: np.ndarray, *, axis: int = -1) -> np.ndarray:
    start = time.perf_counter()
    powers = np.exp(x - x.max(axis, keepdims=True))
    powers /= powers.sum(axis, keepdims=True)
    PythonSoftmax.seconds_inside += time.perf_counter() - start
    return powers


def split() -> None:
    model = MODELS["MiniLM"]
    with armnn.backend_registry().registered(PythonSoftmax.id, PythonSoftmax):
        session = our_session(model.path(), PythonSoftmax.id, "OnnxRuntime")
    in_python = sum(placed.backend == PythonSoftmax.id for placed in session.placement)
    ours = partial(session.run, model.inputs())

    def outside_the_kernels() -> float:
        PythonSoftmax.seconds_inside = 0.0
        return timed(ours)() - PythonSoftmax.seconds_inside

    peer, control = onnxruntime_run(model), onnxruntime_run(model)
    check_same_answer(ours, peer)
    compare_latency(
        f"MiniLM with {in_python} Softmax layers in Python, less the time inside them",
        warm(ours, lambda: statistics.median(outside_the_kernels() for _ in range(5))),
        peer,
        control,
        target=1.25,
    )


def time_to_make(make: Callable[[], object]) -> float:
    gc.collect()
    start = time.perf_counter()
    made = make()
    seconds = time.perf_counter() - start
    del made  # only now, so that freeing it is not timed
    return seconds


def making_a_session() -> None:
    for name, model in MODELS.items():
        ours = partial(time_to_make, partial(our_session, model.path(), "OnnxRuntime"))
        peer = partial(time_to_make, partial(onnxruntime_session, model.path()))
        ours()  # the imports and the first probe
        title = f"Making a Session for {name} on OnnxRuntime"
        print_row(compare(title, ours, peer, peer, rounds=12, target=3))


@dataclass(frozen=True)
class Process:
    """What one run of `benchmarks.first_answer` took."""

    phase_seconds: dict[str, float]
    peak_bytes: int


def run_process(way: str, model_path: Path, inputs_path: Path, cache: str) -> Process:
    command = [sys.executable, "-m", "benchmarks.first_answer", way, model_path, inputs_path]
    environment = os.environ | {"ARMNN_CACHE_DIR": cache}
    start = time.monotonic()
    output = subprocess.check_output(command, env=environment, text=True)
    phase_ends, peak_bytes = ast.literal_eval(output)
    seconds = np.diff([start, *phase_ends.values()]).tolist()
    return Process(dict(zip(phase_ends, seconds, strict=True)), peak_bytes)


def run_processes(model: RealModel, rounds: int = 5) -> dict[str, list[Process]]:
    """Interleave ours on its very first start, ours again, the peer and the control."""
    processes: dict[str, list[Process]] = {"first": [], "ours": [], "peer": [], "control": []}
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            inputs_path = Path(folder, "inputs.npz")
            np.savez(inputs_path, **model.inputs())
            for role, runs in processes.items():
                way = "armnn" if role in ("first", "ours") else "direct"
                runs.append(run_process(way, model.path(), inputs_path, folder))
    return processes


def whole_processes() -> None:
    by_model = {name: run_processes(model) for name, model in MODELS.items()}
    for name, processes in by_model.items():
        peak = {
            role: statistics.median(process.peak_bytes for process in runs) / 1e6
            for role, runs in processes.items()
        }
        title = f"Peak memory of a process that runs {name} on OnnxRuntime"
        print_row(Row(title, peak["ours"], peak["peer"], "MB", peak["control"], target=2))
    for name, processes in by_model.items():
        total = {
            role: 1e3 * statistics.median(sum(p.phase_seconds.values()) for p in runs)
            for role, runs in processes.items()
        }
        for role, when in (("ours", ""), ("first", ", on the first start after an install")):
            title = f"From process start to the first answer of {name}{when}"
            print_row(Row(title, total[role], total["peer"], "ms", total["control"]))
    print_phases(by_model)


def print_phases(by_model: dict[str, dict[str, list[Process]]]) -> None:
    columns = {
        f"{name}, {label}": processes[role]
        for name, processes in by_model.items()
        for role, label in (("ours", "ours"), ("peer", "direct"))
    }
    print("\n## Where the time to the first answer goes, in ms\n")
    print(f"| Phase | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for phase in next(iter(columns.values()))[0].phase_seconds:
        cells = [
            f"{1e3 * statistics.median(process.phase_seconds[phase] for process in runs):.0f}"
            if phase in runs[0].phase_seconds
            else ""
            for runs in columns.values()
        ]
        print(f"| {phase} | {' | '.join(cells)} |")


SECTIONS = {
    "latency": partial(latency, "OnnxRuntime", onnxruntime_run),
    "openvino": partial(latency, "OpenVino", openvino_run),
    "split": split,
    "session": making_a_session,
    "process": whole_processes,  # last, since it ends with a table of its own
}


def main(*chosen: str) -> None:
    if unknown := set(chosen) - set(SECTIONS):
        raise SystemExit(f"No section is called {min(unknown)!r}: there are {', '.join(SECTIONS)}.")
    print_header("Engines, against the same engine called directly")
    for name, section in SECTIONS.items():
        if name in chosen or not chosen:
            section()


if __name__ == "__main__":
    main(*sys.argv[1:])
