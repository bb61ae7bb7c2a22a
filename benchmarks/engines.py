"""Each engine behind a `Session`, against that engine called directly.

python -m benchmarks.engines [latency] [openvino] [split] [session]
"""

import gc
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import armnn
from benchmarks.application import OPENVINO_SETTINGS
from benchmarks.harness import compare, print_header, print_row, timed
from tests.support.real_models import REAL_MODELS, RealModel, relative_error

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

MODELS = {
    "ResNet-18": REAL_MODELS["resnet18"],
    "MiniLM": REAL_MODELS["minilm"],
    "Piper": REAL_MODELS["piper"],
}
SPIN_PAUSE = 0.1  # until the threads of the session before have stopped spinning
TURN_SECONDS = 0.15  # the machine drifts between turns, so many short ones tell the most

Run = Callable[[], Any]


def onnxruntime_session(path: Path) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def onnxruntime_run(model: RealModel) -> Run:
    return partial(onnxruntime_session(model.path()).run, None, model.inputs())


def openvino_run(model: RealModel) -> Run:
    import openvino

    compiled = openvino.Core().compile_model(model.path(), "CPU", OPENVINO_SETTINGS)
    return partial(compiled.create_infer_request().infer, model.inputs(), share_inputs=True)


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
    peers = (warm(run, timed(run, 5, TURN_SECONDS)) for run in (peer, control))
    print_row(compare(title, ours, *peers, rounds=63, pause=SPIN_PAUSE, target=target))


def latency(engine: str, direct_run: Callable[[RealModel], Run]) -> None:
    for name, model in MODELS.items():
        with our_session(model.path(), engine) as session:
            ours = partial(session.run, model.inputs())
            peer, control = direct_run(model), direct_run(model)
            check_same_answer(ours, peer)
            title = f"Latency of {name} on {engine}"
            compare_latency(
                title, warm(ours, timed(ours, 5, TURN_SECONDS)), peer, control, target=1.05
            )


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


SECTIONS = {
    "latency": partial(latency, "OnnxRuntime", onnxruntime_run),
    "openvino": partial(latency, "OpenVino", openvino_run),
    "split": split,
    "session": making_a_session,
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
