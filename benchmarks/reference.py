"""CpuRef against ONNX Runtime called directly."""

from functools import partial

import numpy as np

import armnn
from benchmarks.harness import compare, print_header, print_row, timed
from tests.support.models import model_from
from tests.support.real_models import REAL_MODELS  # also switches telemetry off

# Both leave their threads spinning after a run, which would slow the other down.
_PAUSE = 0.3


def _compare(measure, model, inputs, *, repeats, **arguments):
    import onnxruntime

    ours = armnn.Session(model, ["CpuRef"])
    peers = [onnxruntime.InferenceSession(model) for _ in range(2)]
    runs = [partial(ours.run, inputs), *(partial(peer.run, None, inputs) for peer in peers)]
    for run in runs:
        run()
    print_row(compare(measure, *(timed(run, repeats) for run in runs), **arguments))


def main():
    print_header("CpuRef against ONNX Runtime")
    add = model_from("(float[4] a, float[4] b) => (float[4] y) { y = Add(a, b) }")
    operands = {name: np.ones(4, np.float32) for name in "ab"}
    _compare(
        "One small Add",
        add.SerializeToString(),
        operands,
        repeats=2000,
        rounds=9,
        target=2,
        unit="µs",
    )
    for name, model in REAL_MODELS.items():
        target = 3 if name == "resnet18" else None
        _compare(
            name, model.path(), model.inputs(), repeats=5, rounds=15, pause=_PAUSE, target=target
        )


if __name__ == "__main__":
    main()
