"""What the default check costs: the first time, in a later process, and once it is over.

python -m benchmarks.checks [first] [later] [latency] [--engines ID...] [--models NAME...]
"""

import argparse
import gc
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import armnn
from benchmarks import engines
from benchmarks.first_answer import Application
from benchmarks.harness import Row, compare, interleave, print_header, print_row, timed
from tests.support.real_models import LANGUAGE_MODELS

MODELS = {**engines.MODELS, "SmolLM2": LANGUAGE_MODELS["smollm2"]}
ENGINES = ["OnnxRuntime", "OpenVino"]


def first_check(engine: str, name: str, folder: Path) -> Iterator[Row]:
    """Our time includes the load and the engine's own first run, so it is an upper bound."""
    path, inputs = MODELS[name].path(), MODELS[name].inputs()
    model = armnn.load_model(path)

    def first_answer(source: object, *backends: str) -> float:
        shutil.rmtree(folder / "checks", ignore_errors=True)
        gc.collect()
        start = time.perf_counter()
        with armnn.Session(source, *backends) as session:
            session.run(inputs)
            seconds = time.perf_counter() - start
            if session.fallbacks:
                raise SystemExit(f"{name} did not stay on {engine}: {session.fallbacks}")
        return seconds

    def ours() -> float:
        seconds = first_answer(armnn.optimize(model, [engine, "CpuRef"], strict=True))
        if not any((folder / "checks").iterdir()):
            raise SystemExit("Nothing was checked, so the time means nothing.")
        return seconds

    peer = partial(first_answer, path, "CpuRef")
    title = f"{name} on {engine}: the first check, against a session and a run on CpuRef"
    yield compare(title, ours, peer, peer, rounds=3, target=2)


def later_process(engine: str, name: str, folder: Path) -> Iterator[Row]:
    path = MODELS[name].path()
    np.savez(folder / "inputs.npz", **MODELS[name].inputs())
    for title, cache in ("from the cache", [folder / "networks"]), ("with no cache", []):
        ways = {"ours": "through_armnn", "peer": "unchecked", "control": "unchecked"}
        starts = {way: Application(folder, [f, path, engine, *cache]) for way, f in ways.items()}
        Application(folder, starts["ours"].arguments).start()
        ms = interleave({way: each.start for way, each in starts.items()}, 6)
        title = f"{name} on {engine} {title}, against verify=False: a later process's"
        ours, peer, control = (1e3 * seconds for seconds in ms.values())
        yield Row(f"{title} first answer", ours, peer, "ms", control, 1.1)
        ours, peer, control = (statistics.median(each.peaks) / 1e6 for each in starts.values())
        yield Row(f"{title} peak memory", ours, peer, "MB", control, 1.1)


def latency(engine: str, name: str, folder: Path) -> Iterator[Row]:
    """A model with open shapes is still watched for new ones, which is the slower case."""
    path, inputs = MODELS[name].path(), MODELS[name].inputs()
    options = {engine: {"threads": 1}}  # two threads on two cores vary by more than the target
    turns = []
    for verify in (None, False, False):
        session = armnn.Session(path, [engine, "CpuRef"], options=options, verify=verify)
        run = partial(session.run, inputs)
        run()
        turns.append(timed(run, 1))
    title = f"{name} on {engine}: latency after the check, against verify=False"
    yield compare(title, *turns, rounds=90, target=1.02)


SECTIONS = {"first": first_check, "later": later_process, "latency": latency}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=[[], *SECTIONS], default=[])
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--models", nargs="+", choices=MODELS)
    arguments = parser.parse_args()
    print_header("The default check")
    os.environ.pop("ARMNN_VERIFY", None)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ARMNN_CACHE_DIR"] = folder
        for section in arguments.sections or SECTIONS:
            usual = MODELS if section == "first" else ["ResNet-18", "MiniLM"]
            for engine in arguments.engines:
                for name in arguments.models or usual:
                    for row in SECTIONS[section](engine, name, Path(folder)):
                        print_row(row)


if __name__ == "__main__":
    main()
