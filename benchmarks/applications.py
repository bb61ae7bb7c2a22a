"""Small models, as applications run them, against ONNX Runtime called directly.

python -m benchmarks.applications
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

import armnn
from armnn import ort
from benchmarks.harness import compare, print_header, print_row, timed
from tests.support.real_models import ALL_MODELS

CALLS_IN_A_TURN = 200


def write_forest(path: Path) -> dict[str, Any]:
    """Export scikit-learn's default forest as skl2onnx does by default, and return one sample."""
    from skl2onnx import to_onnx
    from sklearn.datasets import load_digits
    from sklearn.ensemble import RandomForestClassifier

    samples, labels = load_digits(return_X_y=True)
    samples = samples.astype(np.float32)
    forest = RandomForestClassifier(random_state=0).fit(samples, labels)
    path.write_bytes(to_onnx(forest, samples[:1]).SerializeToString())
    return {"X": samples[:1]}


def run_through(api: Any, path: Path, inputs: dict[str, Any]) -> Callable[[], Any]:
    options = api.SessionOptions()
    options.intra_op_num_threads = 1  # as silero-vad sets it; more do not help models this small
    return partial(api.InferenceSession(path, options).run, None, inputs)


def run_in_a_session(path: Path, inputs: dict[str, Any], *first: str) -> Callable[[], Any]:
    options = {"OnnxRuntime": {"threads": 1}}
    session = armnn.Session(path, [*first, "OnnxRuntime", "CpuRef"], options=options, strict=True)
    return partial(session.run, inputs)


def print_against_the_engine(
    title: str, ours: Callable[[], float], path: Path, inputs: dict[str, Any], target: float | None
) -> None:
    peers = (timed(run_through(onnxruntime, path, inputs), CALLS_IN_A_TURN) for _ in range(2))
    print_row(compare(title, ours, *peers, rounds=90, target=target, unit="µs"))


def check_same_answer(ours: Any, path: Path, inputs: dict[str, Any]) -> None:
    first = next(iter(ours.values())) if isinstance(ours, dict) else ours[0]
    if not np.allclose(first, run_through(onnxruntime, path, inputs)()[0], rtol=1e-3):
        raise SystemExit("The answers differ, so their times mean nothing.")


def whole(name: str, path: Path, inputs: dict[str, Any]) -> None:
    ways = {"Session": run_in_a_session(path, inputs), "armnn.ort": run_through(ort, path, inputs)}
    for way, run in ways.items():
        check_same_answer(run(), path, inputs)
        title = f"{name} through {way}"
        print_against_the_engine(title, timed(run, CALLS_IN_A_TURN), path, inputs, 1.1)


class PythonSigmoid(armnn.Backend):
    id = "PythonSigmoid"
    seconds_inside = 0.0


@armnn.operation("Sigmoid", target=PythonSigmoid.id)
def sigmoid(x: np.ndarray) -> np.ndarray:
    start = time.perf_counter()
    y = 1 / (1 + np.exp(-x))
    PythonSigmoid.seconds_inside += time.perf_counter() - start
    return y


def with_python_sigmoids(path: Path, inputs: dict[str, Any]) -> None:
    with armnn.backend_registry().registered(PythonSigmoid.id, PythonSigmoid):
        run = run_in_a_session(path, inputs, PythonSigmoid.id)
    check_same_answer(run(), path, inputs)
    if not PythonSigmoid.seconds_inside:
        raise SystemExit("The Python kernel was not called.")

    def outside_the_kernel() -> float:
        PythonSigmoid.seconds_inside = 0.0
        return timed(run)() - PythonSigmoid.seconds_inside

    def measure() -> float:
        return statistics.median(outside_the_kernel() for _ in range(CALLS_IN_A_TURN))

    title = "Silero VAD with Sigmoid in Python, less the time inside it"
    print_against_the_engine(title, measure, path, inputs, None)


def main() -> None:
    os.environ["ARMNN_BACKENDS"] = "OnnxRuntime,CpuRef"
    print_header("One run of a small model, against ONNX Runtime directly, on one thread")
    silero = ALL_MODELS["silero"]
    whole("Silero VAD", silero.path(), silero.inputs())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "forest.onnx")
        whole("A scikit-learn forest", path, write_forest(path))
    with_python_sigmoids(silero.path(), silero.inputs())


if __name__ == "__main__":
    main()
