"""An unchanged onnxruntime program under `armnn exec`, against the same program on `python`.

python -m benchmarks.existing_programs [start] [latency] [tuned] [MODEL...]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from armnn import ort
from armnn.ort.engine import EngineSession
from benchmarks.application import OPENVINO_SETTINGS
from benchmarks.engines import SPIN_PAUSE, TURN_SECONDS, Run, warm
from benchmarks.harness import Row, compare, interleave, print_header, print_row, timed
from tests.support import model_inputs
from tests.support.models import model_from
from tests.support.real_models import ALL_MODELS, RealModel, relative_error

ARMNN = Path(sys.executable).with_name("armnn")
PROGRAM = Path(__file__).with_name("plain_program.py")
TUNED_MODELS = {
    "ocr-detection": RealModel(
        ALL_MODELS["ocr-detection"].path, partial(model_inputs.printed_text, 320, 320)
    ),
    **{
        name: ALL_MODELS[name]
        for name in ("ocr-direction", "ocr-recognition", "resnet18-qdq", "minilm", "silero")
    },
}


def program_for(model: RealModel, folder: str) -> list[Any]:
    np.savez(Path(folder, "inputs.npz"), **model.inputs())
    return [PROGRAM, model.path(), Path(folder, "inputs.npz")]


def start(folder: str) -> None:
    program = program_for(ALL_MODELS["minilm"], folder)
    commands = {"ours": [ARMNN, "exec"], "python": [sys.executable], "control": [sys.executable]}
    peaks: dict[str, list[float]] = {name: [] for name in commands}
    answers = set()

    def seconds_to_answer(name: str) -> float:
        begin = time.monotonic()
        end, peak, answer = subprocess.check_output([*commands[name], *program]).split()
        peaks[name].append(float(peak) / 1e6)
        answers.add(answer)
        return float(end) - begin

    seconds_to_answer("ours")  # the loader remembers the backends
    seconds = interleave({name: partial(seconds_to_answer, name) for name in commands}, 24)
    if len(answers) != 1:
        raise SystemExit("The answers differ, so their times mean nothing.")
    ours, theirs, control = (1e3 * value for value in seconds.values())
    print_row(Row("MiniLM's first answer", ours, theirs, "ms", control, 1.2))
    ours, theirs, control = map(statistics.median, peaks.values())
    print_row(Row("Its peak memory", ours, theirs, "MB", control, 1.05))


def latency(folder: str) -> None:
    strings = model_from("(string[n] x) => (string[n] y) { y = Identity(x) }").SerializeToString()
    words = np.array([f"word {number}" for number in range(1000)], object)
    for title, model, inputs in [
        ("MiniLM", ALL_MODELS["minilm"].path(), ALL_MODELS["minilm"].inputs()),
        ("Silero VAD", ALL_MODELS["silero"].path(), ALL_MODELS["silero"].inputs()),
        ("1,000 strings", strings, {"x": words}),
    ]:
        # One session serves all three, since two sessions of the engine differ by more than 2%.
        session = ort.InferenceSession(model)
        runs = (
            partial(kind.run, session, None, inputs)
            for kind in (type(session), *[EngineSession] * 2)
        )
        turns = (timed(run, 100, 0.03) for run in runs)
        print_row(compare(f"Latency of {title}", *turns, rounds=90, target=1.02, unit="µs"))


def by_hand(model: RealModel) -> Iterator[tuple[str, Any]]:
    """Yield each engine and setting that a careful user would try, with what makes its run."""
    import openvino

    path, inputs = model.path(), model.inputs()

    def on_onnxruntime(threads: int, is_fixed: bool) -> Run:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        for argument in EngineSession(path).get_inputs() if is_fixed else ():
            for symbol, size in zip(argument.shape, inputs[argument.name].shape, strict=True):
                if isinstance(symbol, str):
                    options.add_free_dimension_override_by_name(symbol, size)
        return partial(EngineSession(path, options).run, None, inputs)

    def on_openvino(threads: int, is_fixed: bool) -> Run:
        read = openvino.Core().read_model(path)
        if is_fixed:
            read.reshape({name: list(value.shape) for name, value in inputs.items()})
        settings = OPENVINO_SETTINGS | {"INFERENCE_NUM_THREADS": threads}
        request = openvino.Core().compile_model(read, "CPU", settings).create_infer_request()
        return partial(request.infer, inputs, share_inputs=True)

    for engine, make in (("ONNX Runtime", on_onnxruntime), ("OpenVINO", on_openvino)):
        for threads, is_fixed in ((0, False), (0, True), (1, False), (1, True)):
            name = engine + ", one thread" * threads + ", fixed shapes" * is_fixed
            yield name, partial(make, threads, is_fixed)


def tuned_model(name: str, folder: str) -> float:
    """Print the model's row, and return its time over ONNX Runtime's."""
    model = TUNED_MODELS[name]
    done = subprocess.run(
        [ARMNN, "exec", "--tune", *program_for(model, folder)], capture_output=True, text=True
    )
    done.check_returncode()
    row = done.stderr.partition("From now on")[2].splitlines()[2]  # behind the table's heading
    choice = row.split("  ")[-1].strip()
    ours = partial(ort.InferenceSession(model.path()).run, None, model.inputs())
    plain = partial(EngineSession(model.path()).run, None, model.inputs())
    if not relative_error(ours()[0], plain()[0]) < (0.05 if "qdq" in name else 1e-3):
        raise SystemExit(f"The answers of {name} differ, so their times mean nothing.")

    def turn(run: Run) -> Any:
        return warm(run, timed(run, 200, TURN_SECONDS / 2))

    makers, turns = dict(by_hand(model)), {}
    for way, make in makers.items():
        with suppress(Exception):  # an engine that cannot run the model is no rival
            (run := make())()
            turns[way] = turn(run)
    first_look = interleave(turns, 3, SPIN_PAUSE)
    best = min(first_look, key=first_look.get)
    turns = {"ours": turn(ours), "best": turns[best], "control": turn(makers[best]())}
    seconds = interleave(turns | {"plain": turn(plain)}, 12, SPIN_PAUSE)
    mine, theirs, control, engine = (1e3 * value for value in seconds.values())
    print_row(Row(f"{name} ({choice}), against {best}", mine, theirs, "ms", control, 1.1))
    print_row(Row(f"{name}, against ONNX Runtime", mine, engine, "ms"))
    return mine / engine


def main(*chosen: str) -> None:
    models = [name for name in chosen if name in TUNED_MODELS]
    print_header("An unchanged program under armnn exec")
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"ARMNN_CACHE_DIR": folder, "PYTHONDONTWRITEBYTECODE": ""}
        for part in (start, latency):
            if part.__name__ in chosen or not chosen:
                part(folder)
        if models or "tuned" in chosen or not chosen:
            mean = statistics.geometric_mean(tuned_model(n, folder) for n in models or TUNED_MODELS)
            print_row(Row("The geometric mean, against ONNX Runtime", mean, 1, ""))


if __name__ == "__main__":
    main(*sys.argv[1:])
