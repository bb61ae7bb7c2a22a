"""An engine on an emulated Arm CPU: special values, ONNX's node cases and random graphs.

    python -m tests.platforms.set_up arm .tox/arm/machine    # or: tox -e arm
    python -m benchmarks.arm OpenVino
    QEMU_CPU=neoverse-n1 python -m benchmarks.arm OnnxRuntime --only graphs

CpuRef on this machine is the judge. The default check is off, so an engine's own faults show.
"""

import os
import re
import sys
from collections import Counter
from pathlib import Path

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import click

from tests.platforms import sweeps
from tests.platforms.emulated_engine import EmulatedEngine

_KINDS = ("special", "ranges", "known", "layers", "nodes", "graphs")


@click.command(help=__doc__)
@click.argument("engine")
@click.option("--python", type=Path, default=".tox/arm/machine/venv/bin/python", show_default=True)
@click.option("--only", type=click.Choice(_KINDS), multiple=True, help="One kind of case.")
@click.option("--graphs", default=300, show_default=True, help="How many random graphs.")
@click.option("--names", default="", help="A regular expression that a case's name must match.")
@click.option("--portable", is_flag=True, help="For OnnxRuntime: compile here, and run there.")
def main(
    engine: str, python: Path, only: tuple[str, ...], graphs: int, names: str, portable: bool
) -> None:
    emulated = EmulatedEngine(python, engine, portable=portable)
    sources = {
        "special": sweeps.special_values,
        "ranges": sweeps.wide_ranges,
        "known": sweeps.known_faults,
        "layers": lambda: sweeps.random_layers(20),
        "nodes": sweeps.all_node_cases,
        "graphs": lambda: sweeps.random_graphs(graphs),
    }
    wrong = 0
    for kind in only or _KINDS:
        counts: Counter[str] = Counter()
        for source in (each for each in sources[kind]() if re.search(names, each.name)):
            verdict, text = sweeps.judge(emulated, source)
            counts[verdict] += 1
            if text:
                print(f"{source.name}: {verdict}. {text}", flush=True)
        wrong += counts["wrong"]
        summary = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.most_common())
        print(f"{engine}, {kind}: {summary}", flush=True)
    emulated.close()
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
