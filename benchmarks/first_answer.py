"""From the start of a process to its first answer, against the engine called directly.

python -m benchmarks.first_answer [--engines ID...] [--models NAME...] [--rounds N]
    [--against PYTHON]
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.application import OPENVINO_SETTINGS
from benchmarks.engines import MODELS
from benchmarks.harness import Row, interleave, print_header, print_row


def save_with_onnxruntime(model: Path, saved: Path) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # it warns that the file fits this CPU only
    options.optimized_model_filepath = str(saved)
    for key, value in {
        "session.optimized_model_external_initializers_file_name": "weights",
        "session.save_external_prepacked_constant_initializers": "1",
    }.items():
        options.add_session_config_entry(key, value)
    onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def save_with_openvino(model: Path, saved: Path) -> None:
    import openvino

    compiled = openvino.Core().compile_model(model, "CPU", OPENVINO_SETTINGS)
    saved.write_bytes(compiled.export_model().getvalue())


@dataclass(frozen=True)
class Engine:
    library: str  # as the functions of `benchmarks.application` begin
    save: Callable[[Path, Path], None]
    cached_targets: dict[str, float]
    uncached_target: float | None


ENGINES = {
    "OnnxRuntime": Engine(
        "onnxruntime", save_with_onnxruntime, {"ResNet-18": 0.8, "MiniLM": 0.75, "Piper": 0.5}, 2
    ),
    "OpenVino": Engine(
        "openvino", save_with_openvino, {"ResNet-18": 0.9, "MiniLM": 0.8, "Piper": 0.35}, None
    ),
}


@dataclass
class Application:
    """One way to get an answer in a new process, and what its starts have shown."""

    folder: Path
    arguments: list[str | Path]
    python: str = sys.executable
    peaks: list[float] = field(default_factory=list)
    answer_norm: float = math.nan
    imports_onnx: bool = False

    def start(self) -> float:
        """Return the seconds to the answer."""
        command = [self.python, "-m", "benchmarks.application", self.folder / "inputs.npz"]
        variables = {k: v for k, v in os.environ.items() if not k.startswith("ARMNN_")}
        variables["ARMNN_CACHE_DIR"] = str(
            self.folder / f"loader{zlib.crc32(self.python.encode())}"
        )
        variables["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its byte code
        start = time.monotonic()
        printed = subprocess.check_output([*command, *self.arguments], env=variables)
        end, peak, self.answer_norm, imports_onnx = map(float, printed.split())
        self.peaks.append(peak)
        self.imports_onnx = bool(imports_onnx)
        return end - start


def prepare(engine_id: str, name: str, folder: Path) -> dict[str, Application]:
    """Fill the caches, and return each way to start."""
    engine, path = ENGINES[engine_id], MODELS[name].path()
    np.savez(folder / "inputs.npz", **MODELS[name].inputs())
    engine.save(path, folder / "saved")
    ways = {
        "cached": ["through_armnn", path, engine_id, folder / "networks"],
        "direct": [f"{engine.library}_on_onnx", path],
        "by hand": [f"{engine.library}_on_its_own_file", folder / "saved"],
        "control": [f"{engine.library}_on_onnx", path],
    }
    if engine.uncached_target:
        ways["uncached"] = ["through_armnn", path, engine_id]
    for way in ("cached", "by hand"):
        Application(folder, ways[way]).start()
    return {way: Application(folder, arguments) for way, arguments in ways.items()}


def check_starts(applications: dict[str, Application]) -> None:
    if applications["cached"].imports_onnx:
        raise SystemExit("The start from the cache imported onnx, so it missed the cache.")
    for way, application in applications.items():
        if not math.isclose(
            application.answer_norm, applications["direct"].answer_norm, rel_tol=1e-3
        ):
            raise SystemExit(f"The start {way!r} gives another answer, so its time means nothing.")


def measure(engine_id: str, name: str, rounds: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        applications = prepare(engine_id, name, Path(folder))
        seconds = interleave({way: each.start for way, each in applications.items()}, rounds)
    check_starts(applications)
    figures = {
        "ms": {way: 1e3 * value for way, value in seconds.items()},
        "MB": {way: statistics.median(each.peaks) / 1e6 for way, each in applications.items()},
    }

    def row(title: str, way: str, unit: str, target: float | None) -> Row:
        ours, direct, control = (figures[unit][each] for each in (way, "direct", "control"))
        return Row(f"{name} on {engine_id}: {title}", ours, direct, unit, control, target)

    engine = ENGINES[engine_id]
    yield row("first answer from the cache", "cached", "ms", engine.cached_targets[name])
    limit = f"{name} on {engine_id}: the same, against the engine loading its own saved form"
    yield Row(limit, figures["ms"]["cached"], figures["ms"]["by hand"], "ms")
    yield row("peak memory from the cache", "cached", "MB", 1.05)
    if engine.uncached_target:
        yield row("first answer with no cache", "uncached", "ms", engine.uncached_target)
        yield row("peak memory with no cache", "uncached", "MB", 2)


def measure_against(python: str, engine_id: str, name: str, rounds: int) -> Iterator[Row]:
    """Compare the start from the cache with that of the release in another interpreter."""
    with tempfile.TemporaryDirectory() as temporary:
        folder, model = Path(temporary), MODELS[name]
        np.savez(folder / "inputs.npz", **model.inputs())
        ours, theirs, control = (
            Application(folder, ["through_armnn", model.path(), engine_id, folder / cache], each)
            for cache, each in (("ours", sys.executable), ("theirs", python), ("theirs", python))
        )
        for application in (ours, theirs):
            application.start()
        starts = {"ours": ours.start, "theirs": theirs.start, "control": control.start}
        ms = {way: 1e3 * seconds for way, seconds in interleave(starts, rounds).items()}
    check_starts({"cached": ours, "direct": theirs})
    check_starts({"cached": theirs, "direct": ours})
    title = f"{name} on {engine_id}"
    yield Row(f"{title}: first answer", ms["ours"], ms["theirs"], "ms", ms["control"], 1.1)
    peaks = [statistics.median(each.peaks) / 1e6 for each in (ours, theirs, control)]
    yield Row(f"{title}: peak memory", peaks[0], peaks[1], "MB", peaks[2], 1.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--against", metavar="PYTHON", help="an interpreter with another release")
    arguments = parser.parse_args()
    if arguments.against:
        print_header("A new process that starts from the cache, against another release")
    else:
        print_header("A new process, against the engine called directly on the ONNX file")
    rows_of = partial(measure_against, arguments.against) if arguments.against else measure
    for engine_id in arguments.engines:
        for name in arguments.models:
            for row in rows_of(engine_id, name, arguments.rounds):
                print_row(row)


if __name__ == "__main__":
    main()
