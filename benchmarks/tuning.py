"""Tuned networks, with the backends listed in the worst order, against the faster engine.

python -m benchmarks.tuning [NAME...]
"""

import statistics
import sys
import time
from functools import partial

import numpy as np

import armnn
from benchmarks.engines import SPIN_PAUSE, TURN_SECONDS, onnxruntime_run, openvino_run, warm
from benchmarks.harness import Row, compare, interleave, print_header, print_row, timed
from tests.support import model_inputs
from tests.support.models import model_from, registry_with
from tests.support.real_models import ALL_MODELS, RealModel

MODELS = {
    "ResNet-18": ALL_MODELS["resnet18"],
    "QDQ ResNet-18": ALL_MODELS["resnet18-qdq"],
    "MiniLM": ALL_MODELS["minilm"],
    "Piper": ALL_MODELS["piper"],
    "Silero VAD": ALL_MODELS["silero"],
    "Text detector": RealModel(
        ALL_MODELS["ocr-detection"].path, partial(model_inputs.printed_text, 320, 320)
    ),
}
WORST_ORDER = ["SampleDynamic", "OpenCl", "CpuRef", "OpenVino", "OnnxRuntime"]
BUDGET = 60


def measure(name: str, model: RealModel) -> float:
    """Print the model's rows, and return the tuned time over ONNX Runtime's."""
    start = time.monotonic()
    tuning = armnn.tune(model.path(), model.inputs(), WORST_ORDER, seconds=BUDGET)
    print_row(Row(f"{name}: the time to tune", time.monotonic() - start, BUDGET, "s", None, 1.2))
    with armnn.Session(tuning.network, strict=True) as session:
        runs = {"ours": partial(session.run, model.inputs())}
        for engine, direct_run in {
            "ONNX Runtime": onnxruntime_run,
            "OpenVINO": openvino_run,
        }.items():
            try:
                runs |= {engine: direct_run(model), f"{engine} again": direct_run(model)}
                runs[engine]()
            except RuntimeError as error:
                print(f"{engine} alone fails on {name}: {str(error)!r:.200}", file=sys.stderr)
                runs = {key: run for key, run in runs.items() if not key.startswith(engine)}
        turns = {key: warm(run, timed(run, 200, TURN_SECONDS / 2)) for key, run in runs.items()}
        seconds = interleave(turns, 45, SPIN_PAUSE)
    peer = min({"ONNX Runtime", "OpenVINO"} & seconds.keys(), key=seconds.get)
    ours, theirs, control = (1e3 * seconds[key] for key in ("ours", peer, f"{peer} again"))
    title = f"{name}: {tuning.trials[0].name}, against {peer}"
    print_row(Row(title, ours, theirs, "ms", control, 1.1 if theirs < 2 else 1.05))
    return seconds["ours"] / seconds["ONNX Runtime"]


class FastAtProducts(armnn.Backend):
    id = "FastAtProducts"


class FastAtSums(armnn.Backend):
    id = "FastAtSums"


armnn.operation("MatMul", target=FastAtProducts.id)(lambda a, b: a @ b)
armnn.operation("Add", target=FastAtProducts.id)(
    lambda a, b: np.vectorize(float.__add__, otypes=[a.dtype])(a.astype(float), b.astype(float))
)
armnn.operation("MatMul", target=FastAtSums.id)(lambda a, b: (a[:, :, None] * b).sum(1))
armnn.operation("Add", target=FastAtSums.id)(lambda a, b: a + b)


def mix() -> None:
    text = "(float[256, 256] x) => (float[256, 256] y) { p = MatMul(x, x) y = Add(p, x) }"
    model = model_from(text)
    inputs = {"x": np.random.default_rng(0).standard_normal((256, 256), np.float32)}
    registry, ids = registry_with(FastAtProducts, FastAtSums), ["FastAtSums", "FastAtProducts"]
    tuning = armnn.tune(model, inputs, ids, registry=registry)
    alone = [armnn.Session(model, id, registry=registry) for id in ids]
    ours, *peers = (
        timed(partial(s.run, inputs), 5) for s in (armnn.Session(tuning.network), *alone)
    )
    peer = min(peers, key=lambda measure: measure())
    title = f"{tuning.trials[0].name}, against the better one alone"
    print_row(compare(title, ours, peer, peer, rounds=12, target=1))


def main(*chosen: str) -> None:
    print_header("Tuned, against the faster engine called directly")
    ratios = [measure(name, MODELS[name]) for name in chosen or MODELS]
    mean = statistics.geometric_mean(ratios)
    print_row(Row("The geometric mean, against ONNX Runtime", mean, 1, "", None, 1))
    mix()


if __name__ == "__main__":
    main(*sys.argv[1:])
