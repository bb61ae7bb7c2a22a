"""Reduced models on trusted `OpenVino`, against OpenVINO called directly."""

from functools import partial

import armnn
from benchmarks.engines import TURN_SECONDS, check_same_answer, compare_latency, openvino_run, warm
from benchmarks.harness import print_header, timed
from tests.support.real_models import ALL_MODELS

MODELS = {
    "QDQ ResNet-18": ALL_MODELS["resnet18-qdq"],
    "float16 MiniLM": ALL_MODELS["minilm-float16"],
}


def main() -> None:
    print_header("Trusted OpenVino, against OpenVINO called directly")
    for name, model in MODELS.items():
        listed = ["OpenVino", "CpuRef"]
        with armnn.Session(model.path(), listed, strict=True, trust=["OpenVino"]) as session:
            ours = partial(session.run, model.inputs())
            peer, control = openvino_run(model), openvino_run(model)
            check_same_answer(ours, peer)
            measure = warm(ours, timed(ours, 5, TURN_SECONDS))
            compare_latency(f"Latency of {name}", measure, peer, control, target=1.1)


if __name__ == "__main__":
    main()
