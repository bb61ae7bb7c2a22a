"""Long chains, many runs, many loads and a model over 2 GiB."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import armnn
from armnn.reference import CpuRefBackend
from benchmarks.harness import Row, compare, print_header, print_row, timed
from tests.support.large_model import write_large_model
from tests.support.models import model_from

BACKENDS = ["SampleDynamic", "CpuRef"]
_PEAK_OF_LOAD_AND_RUN = """
import sys, numpy, armnn
from benchmarks.application import peak_bytes
with armnn.Session(sys.argv[1], "CpuRef") as session:
    session.run({n: numpy.ones(t.shape, t.dtype) for n, t in session.inputs.items()})
print(peak_bytes())
"""


def alternating_chain(layers: int, width: int) -> bytes:
    pairs = layers // 2
    body = " ".join(f"a{i} = Add(v{i}, w) v{i + 1} = Neg(a{i})" for i in range(pairs))
    text = f"(float[N, {width}] v0) => (float[N, {width}] v{pairs}) {{ {body} }}"
    return model_from(text, weights={"w": np.ones(width, np.float32)}).SerializeToString()


def load_and_run(model: bytes, width: int) -> None:
    with armnn.Session(model, BACKENDS) as session:
        session.run({"v0": np.ones((1, width), np.float32)})


def chain_row() -> Row:
    long, short = alternating_chain(20_000, 4), alternating_chain(2_000, 4)
    load_and_run(short, 4)
    ours, peer = timed(lambda: load_and_run(long, 4)), timed(lambda: load_and_run(short, 4))
    measure = "Load and run 20,000 alternating layers, against 2,000"
    return compare(measure, ours, peer, peer, rounds=5, target=15, unit="s")


class _Folding(CpuRefBackend, folding_limit=2**20):
    id = "Folding"


def shape_arithmetic(layers: int) -> armnn.Model:
    """Each block reshapes by sizes that it computes, and multiplies by a transposed weight."""
    block = """s{n} = Shape(v{n})  d{n} = Div(s{n}, one)  r{n} = Reshape(v{n}, d{n})
        t{n} = Transpose(w)  v{m} = MatMul(r{n}, t{n})"""
    blocks = layers // 5
    body = " ".join(block.format(n=n, m=n + 1) for n in range(blocks))
    weights = {"one": np.ones(1, np.int64), "w": np.eye(4, dtype=np.float32)}
    text = f"(float[N, 4] v0) => (float[N, 4] v{blocks}) {{ {body} }}"
    return armnn.load_model(model_from(text, weights=weights))


def folding_row() -> Row:
    registry = armnn.BackendRegistry()
    registry.register("Folding", _Folding)

    def fold(model: armnn.Model, layers: int) -> None:
        network = armnn.optimize(model, "Folding", registry=registry, dims={"N": 2})
        assert len(network.placement) == layers * 2 // 5

    ours, peer = (timed(partial(fold, shape_arithmetic(n), n)) for n in (20_000, 2_000))
    peer()
    measure = "Fix the shapes of 20,000 layers and fold them, against 2,000"
    return compare(measure, ours, peer, peer, rounds=3, target=15, unit="s")


def resident_megabytes() -> float:
    return psutil.Process().memory_info().rss / 1e6


def runs_row() -> Row:
    batches = np.random.default_rng(0).integers(1, 100, 10_000)
    with armnn.Session(alternating_chain(20, 256), BACKENDS) as session:
        for number, batch in enumerate(batches):
            if number == 1000:
                early = resident_megabytes()
            session.run({"v0": np.ones((batch, 256), np.float32)})
        late = resident_megabytes()
    return Row("Memory after 10,000 runs of changing shapes, against 1,000", late, early, "MB")


def loads_row() -> Row:
    model = alternating_chain(20, 2**20)
    for number in range(200):
        if number == 20:
            early = resident_megabytes()
        load_and_run(model, 2**20)
    return Row("Memory after 200 loads, against 20", resident_megabytes(), early, "MB")


def large_model_row() -> Row:
    with tempfile.TemporaryDirectory() as folder:
        model = write_large_model(Path(folder))
        command = [sys.executable, "-c", _PEAK_OF_LOAD_AND_RUN, str(model.path)]
        peak = int(subprocess.check_output(command))
    measure = "Peak memory to load and run a large model on CpuRef, against its size"
    return Row(measure, peak / 1e6, model.size / 1e6, "MB", target=1.3)


def main() -> None:
    print_header("Scale")
    for row in (runs_row, loads_row, chain_row, folding_row, large_model_row):
        print_row(row())


if __name__ == "__main__":
    main()
