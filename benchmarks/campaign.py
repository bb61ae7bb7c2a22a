"""Random graphs on a list of backends, judged by ONNX Runtime with its optimizations off.

    python -m benchmarks.campaign OpenVino --seeds 0:5000
    python -m benchmarks.campaign OnnxRuntime,OpenVino,OpenCl --split --seeds 0:1000
    python -m benchmarks.campaign OpenVino --seeds 17,240

`CpuRef` is always behind the list. Each graph runs freshly compiled and from a saved network. Each
failing graph is shrunk, printed and saved.
"""

import faulthandler
import logging
import multiprocessing
import os
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the graphs are too small for more

import click
import numpy as np
import onnx

import armnn
from armnn.plugins.registry import backend_registry
from armnn.reference.comparison.noise import Noise, NoisyRuns, UndefinedResultError
from armnn.reference.comparison.tolerance import Judge
from armnn.testing.behaviour import Run
from armnn.testing.generation.graphs import GraphCase, RandomGraph
from armnn.testing.reproduction import model_as_text
from tests.support.oracle import open_oracle

FAULTS = ("wrong", "error", "crash", "alarm")
GRAPH_JUDGE = Judge(["MatMul"], [np.ones(2, np.float32)])
"""Allows a graph what one sum of terms of about 1 is allowed, however deep it is."""

_ENGINES = ("OnnxRuntime", "OpenVino")
_HANG_SECONDS = 180
_SHRINKING_STEPS, _STEPS_FOR_A_CRASH = 150, 15


@dataclass
class Verdict:
    """What became of one graph: one of `FAULTS`, "passed", or why it does not count as passed."""

    kind: str
    text: str = ""
    counts: Counter[str] = field(default_factory=Counter)


def _answer_or_none(oracle: Callable[..., Any], inputs: dict[str, Any]) -> Any:
    try:
        return oracle(inputs)
    except Exception:  # its errors share no other base class
        return None


def expected_run(model: onnx.ModelProto, inputs: dict[str, Any], expected: dict[str, Any]) -> Run:
    """Return what judges an answer. Runs with noise on `CpuRef` show what rounding explains."""
    noisy = NoisyRuns(
        lambda registry: armnn.Session(model, ["CpuRef"], registry=registry, cache=False),
        backend_registry(),
        inputs,
        Noise.strict(rejects_undefined=True),
    )
    return Run(inputs, expected, GRAPH_JUDGE, noisy)


def _count_fallbacks(session: armnn.Session) -> int:
    return sum(fallback.count for fallback in session.fallbacks)


def open_sessions(
    case: GraphCase, number: int, backends: list[str], split: bool, verify: bool | None
) -> Iterator[tuple[str, armnn.Session]]:
    """Yield a fresh session, and then one from a saved network.

    Three graphs of four run on one thread. A split gives stretches of layers to any backend.
    """
    listed = list(dict.fromkeys([*backends, "CpuRef"]))
    options = {id: {"threads": 1 if number % 4 else 2} for id in _ENGINES if id in listed}
    model = armnn.load_model(case.model)
    hints = {}
    if split:
        for layer in armnn.optimize(model, ["CpuRef"]).placement:
            # By the name, so that a layer stays on its backend while the graph is shrunk.
            digits = "".join(filter(str.isdigit, layer.layer)) or "0"
            stretch = int(digits) // (1, 4, 12)[number % 3]
            hints[layer.layer] = random.Random(f"{number} {stretch}").choice(listed)
    imports = not split or number % 5 > 0
    network = armnn.optimize(
        model, listed, options=options, hints=hints, import_enabled=imports, strict=True
    )
    checked_runs = len(case.runs) if verify else verify
    yield "fresh", armnn.Session(network, strict=True, verify=checked_runs)
    with tempfile.TemporaryDirectory() as folder:
        network.save(path := Path(folder, "graph.armnn"))
        yield "saved", armnn.Session(path, options=options, strict=True, verify=checked_runs)


def judge_graph(
    graph: RandomGraph, backends: list[str], split: bool = False, verify: bool | None = False
) -> Verdict:
    case = graph.build()
    try:
        oracle = open_oracle(case.model)
    except Exception as error:
        return Verdict("no oracle", str(error))
    runs = [(inputs, _answer_or_none(oracle, inputs)) for inputs in case.runs]
    runs = [(inputs, expected) for inputs, expected in runs if expected is not None]
    if not runs:
        return Verdict("no oracle", "ONNX Runtime fails on every run")
    if case.clash and _answer_or_none(oracle, case.clash) is None:
        runs += [(case.clash, None), runs[0]]
    if not backends:
        return Verdict("not claimed")
    counts: Counter[str] = Counter()
    try:
        for form, session in open_sessions(case, graph.number, backends, split, verify):
            with session:
                verdict = _judge_runs(case, session, runs, backends)
            counts += verdict.counts
            if verdict.kind in FAULTS:
                return Verdict(verdict.kind, f"{form}, {verdict.text}", counts)
    except armnn.ArmNNError as error:
        return Verdict("error", f"{type(error).__name__}: {error}")
    return Verdict(verdict.kind, counts=counts)


def _judge_runs(
    case: GraphCase, session: armnn.Session, runs: list[tuple[Any, Any]], backends: list[str]
) -> Verdict:
    counts = Counter(f"layers on {layer.backend}" for layer in session.placement)

    for number, (inputs, expected) in enumerate(runs):
        shapes = ", ".join(f"{name}{list(value.shape)}" for name, value in inputs.items())
        run = f"run {number} on {shapes}"
        fallbacks = _count_fallbacks(session)
        try:
            actual = session.run({name: value.copy() for name, value in inputs.items()})
        except armnn.ArmNNError as error:
            if expected is not None:
                return Verdict("error", f"{run}: {error}", counts)
            counts["runs refused rightly"] += 1
            continue
        if expected is None:
            return Verdict("wrong", f"{run}: the sizes clash, yet it gives an answer", counts)
        if GRAPH_JUDGE.find_difference([actual[n] for n in expected], list(expected.values())):
            with suppress(UndefinedResultError):
                if difference := expected_run(case.model, inputs, expected).find_difference(actual):
                    places = " ".join(f"{layer.op}@{layer.backend}" for layer in session.placement)
                    return Verdict("wrong", f"{run}: {difference}\n{places}", counts)
            counts["runs ill-conditioned"] += 1
        elif _count_fallbacks(session) > fallbacks:
            counts["runs handed over"] += 1
        else:
            counts["runs right"] += 1
        for fallback in session.fallbacks:
            if fallback.error is None:
                return Verdict("alarm", f"{run}: {fallback.reason}", counts)
            if cause := fallback.error and fallback.error.__cause__:
                return Verdict("error", f"{run}: declined after an error: {cause}", counts)
    if not any(counts[f"layers on {id}"] for id in backends):
        return Verdict("not claimed", counts=counts)
    kinds = [kind for kind in ("handed over", "ill-conditioned") if counts[f"runs {kind}"]]
    return Verdict(kinds[0] if kinds else "passed", counts=counts)


def _judge_in_child(
    graph: RandomGraph, backends: list[str], modes: dict[str, Any], log: Path
) -> Verdict:
    logging.disable()  # declined runs are counted instead
    with log.open("w") as file:
        faulthandler.enable(file)
        faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True, file=file)
        try:
            return judge_graph(graph, backends, **modes)
        finally:
            faulthandler.cancel_dump_traceback_later()
            faulthandler.disable()


class GraphRunner:
    """Judges graphs in a child process, which is started again after a crash or a hang."""

    def __init__(self, backends: list[str], out: Path, **modes: bool | None) -> None:
        self._log = out / "traceback.txt"
        self._backends = backends
        self._modes = modes
        self._pool = self._new_pool()

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def _submit(self, graph: RandomGraph, backends: list[str]) -> Verdict:
        try:
            arguments = (graph, backends, self._modes, self._log)
            return self._pool.submit(_judge_in_child, *arguments).result()
        except BrokenExecutor:
            self._pool.shutdown()
            self._pool = self._new_pool()
            return Verdict("crash", "\n".join(self._log.read_text().splitlines()[:7]))

    def judge(self, graph: RandomGraph) -> Verdict:
        verdict = self._submit(graph, self._backends)
        if verdict.kind == "crash" and self._submit(graph, []).kind == "crash":
            return Verdict("no oracle", "ONNX Runtime alone crashes")
        return verdict

    def shrink(self, graph: RandomGraph, verdict: Verdict) -> tuple[RandomGraph, Verdict]:
        steps_left = _SHRINKING_STEPS

        def still_fails(smaller: RandomGraph) -> bool:
            nonlocal steps_left, verdict
            if steps_left <= 0:
                return False
            found = self.judge(smaller)
            steps_left -= _STEPS_FOR_A_CRASH if found.kind == "crash" else 1
            verdict = found if found.kind == verdict.kind else verdict
            return verdict is found

        return graph.shrink(still_fails), verdict

    def second_opinion(self, graph: RandomGraph) -> str:
        kind = self._submit(graph, ["CpuRef"]).kind
        return "CpuRef alone fails too" if kind in FAULTS else "CpuRef alone is right"

    def close(self) -> None:
        self._pool.shutdown()


def save(case: GraphCase, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(case.model, folder / "model.onnx")
    runs = {f"run{number}": inputs for number, inputs in enumerate(case.runs)}
    for name, inputs in (runs | ({"clash": case.clash} if case.clash else {})).items():
        np.savez(folder / f"{name}.npz", **inputs)


def _numbers(seeds: str) -> Iterable[int]:
    for part in seeds.split(","):
        first, _, end = part.partition(":")
        yield from range(int(first), int(end or int(first) + 1))


def _summary(kinds: Counter[str], counts: Counter[str]) -> str:
    graphs = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    details = ", ".join(f"{count} {what}" for what, count in sorted(counts.items()))
    return f"{kinds.total()} graphs: {graphs} ({details})"


@click.command(help=__doc__)
@click.argument("backends")
@click.option("--seeds", default="0:200", help="FIRST:END, single seeds, or several with commas.")
@click.option("--split", is_flag=True, help="Spread each graph's layers over the backends.")
@click.option("--verify", is_flag=True, help="Verify each run. A move of layers is a failure.")
@click.option("--default-check", is_flag=True, help="The same with a session's default check.")
@click.option("--shrink/--no-shrink", default=True, help="Make each failing graph small.")
@click.option("--stop-after", default=20, help="End after so many failing graphs.")
@click.option("--out", type=Path, help="Where failing graphs go. By default a temporary folder.")
def main(
    backends: str,
    seeds: str,
    split: bool,
    verify: bool,
    default_check: bool,
    shrink: bool,
    stop_after: int,
    out: Path | None,
) -> None:
    out = out or Path(tempfile.mkdtemp(prefix="armnn-campaign-"))
    out.mkdir(parents=True, exist_ok=True)
    if default_check:  # which must neither be switched off nor remember an earlier campaign
        os.environ.pop("ARMNN_VERIFY", None)
        os.environ["ARMNN_CACHE_DIR"] = tempfile.mkdtemp(prefix="cache-", dir=out)
    checking = None if default_check else verify
    runner = GraphRunner(backends.split(","), out, split=split, verify=checking)
    kinds: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    failed = []
    for number in _numbers(seeds):
        graph = RandomGraph(0, number)
        verdict = runner.judge(graph)
        kinds[verdict.kind] += 1
        counts += verdict.counts
        if verdict.kind == "no oracle":
            print(f"-- seed {number}: no oracle: {verdict.text:.200}", flush=True)
        if verdict.kind in FAULTS:
            failed.append(number)
            if shrink:
                graph, verdict = runner.shrink(graph, verdict)
            save(case := graph.build(), out / str(number))
            opinion = "" if backends == "CpuRef" else f"{runner.second_opinion(graph)}; "
            print(f"\n== seed {number}: {verdict.kind} ({opinion}saved in {out / str(number)})")
            print(f"{verdict.text}\n{model_as_text(case.model)}", flush=True)
            if len(failed) >= stop_after:
                break
        if kinds.total() % 250 == 0:
            print(f"-- so far {_summary(kinds, counts)}", flush=True)
    runner.close()
    print(f"\n{_summary(kinds, counts)}")
    if failed:
        sys.exit(f"Failing seeds: {','.join(map(str, failed))}")


if __name__ == "__main__":
    main()
