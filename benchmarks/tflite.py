"""TensorFlow Lite models on our backends, against LiteRT with XNNPACK called directly.

python -m benchmarks.tflite [THREADS [PART_OF_A_NAME...]]

All get the same number of threads, by default 1. The int8 MobileNetV2 is measured if it is in the
folder that TFLITE_MODELS names.
"""

import sys
from contextlib import ExitStack
from functools import partial

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import armnn
from benchmarks.engines import Run, warm
from benchmarks.harness import Row, interleave, print_header, print_row, timed
from tests.litert.real_models import find_model, inputs_for, models_in

LEAST_MILLISECONDS = 1  # below this, a call's own cost decides, and there is no target


def litert_run(model: bytes, threads: int) -> Run:
    interpreter = Interpreter(model_content=model, num_threads=threads)
    interpreter.allocate_tensors()
    indices = (each["index"] for each in interpreter.get_input_details())
    inputs = list(zip(indices, inputs_for(model), strict=True))
    outputs = [each["index"] for each in interpreter.get_output_details()]

    def run() -> object:
        for index, value in inputs:
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def measure(name: str, model: bytes, threads: int, engines: list[str], target: float) -> None:
    runs = {peer: litert_run(model, threads) for peer in ("peer", "control")}
    expected = runs["peer"]()[0]
    with ExitStack() as sessions:
        for id in ["LiteRt", *engines]:
            options = {id: {"threads": threads}}
            session = armnn.Session(model, [id, "CpuRef"], options=options, strict=True)
            feeds = dict(zip(session.inputs, inputs_for(model), strict=True))
            runs[id] = partial(sessions.enter_context(session).run, feeds)
            actual = next(iter(runs[id]().values()))
            # In 8 bits, rounding adds up from layer to layer, also between LiteRT's own kernels.
            limit = (1e-3 if expected.dtype.kind == "f" else 0.5) * max(1, np.abs(expected).max())
            if not np.abs(np.float64(actual) - expected).max() <= limit:
                raise SystemExit(f"The answers of {id} differ, so its time means nothing.")
        turns = {id: warm(run, timed(run, 9, seconds=0.03)) for id, run in runs.items()}
        medians = interleave(turns, rounds=20, pause=0.05 * (threads > 1))
    times = {id: seconds * 1e3 for id, seconds in medians.items()}
    peer, best = times["peer"], min(engines, key=times.__getitem__)
    for id, goal in (("LiteRt", 1.1), (best, target)):
        goal = goal if peer > LEAST_MILLISECONDS else None
        print_row(Row(f"{name} on {id}", times[id], peer, "ms", times["control"], goal))


def main(threads: str = "1", *chosen: str) -> None:
    print_header(f"TensorFlow Lite models against LiteRT with XNNPACK, threads: {threads}")
    models = {
        name: (model, ["OnnxRuntime", "OpenVino"], 1.4)
        for name, model in models_in("mediapipe==0.10.21").items()
        if "attention" not in name  # only MediaPipe itself has its custom operators
    }
    if mobilenet := find_model("mobilenet_v2_1.0_224_ptq"):
        models["int8 MobileNetV2"] = mobilenet, ["OnnxRuntime"], 1.2
    for name, (model, engines, target) in models.items():
        if not chosen or any(part in name for part in chosen):
            measure(name, model, int(threads), engines, target)


if __name__ == "__main__":
    main(*sys.argv[1:])
