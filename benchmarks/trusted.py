"""Reduced models on `OpenVino`, trusted and untrusted, against OpenVINO called directly."""

from collections.abc import Callable
from functools import partial
from typing import Any

import armnn
from benchmarks.engines import TURN_SECONDS, compare_latency, openvino_run, warm
from benchmarks.harness import print_header, timed
from tests.support.real_models import ALL_MODELS, relative_error

# The title, the model, whether the backend is trusted, and the target.
ROWS = [
    ("QDQ ResNet-18", "resnet18-qdq", True, 1.1),
    ("QDQ ResNet-18", "resnet18-qdq", False, 1.15),
    ("float16 MiniLM", "minilm-float16", True, 1.1),
]


def check_same_answer(ours: Callable[[], Any], peer: Callable[[], Any], trusted: bool) -> None:
    """The untrusted backend runs other kernels, which round some ties to the other step."""
    error = relative_error(next(iter(ours().values())), peer()[0])
    if not error < (1e-3 if trusted else 0.02):
        raise SystemExit(f"The answers differ by {error:.2g}, so their times mean nothing.")


def main() -> None:
    print_header("Reduced models on OpenVino, against OpenVINO called directly")
    for title, name, trusted, target in ROWS:
        model, listed = ALL_MODELS[name], ["OpenVino", "CpuRef"]
        with armnn.Session(model.path(), listed, strict=True, trust=trusted) as session:
            ours = partial(session.run, model.inputs())
            peer, control = openvino_run(model), openvino_run(model)
            check_same_answer(ours, peer, trusted)
            measure = warm(ours, timed(ours, 5, TURN_SECONDS))
            backend = f"{'trusted' if trusted else 'untrusted'} OpenVino"
            compare_latency(f"Latency of {title} on {backend}", measure, peer, control, target)


if __name__ == "__main__":
    main()
