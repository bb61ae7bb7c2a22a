"""ONNX's node cases and the real models, on each backend that runs whole models."""

import numpy as np

import armnn
from armnn.testing.node_cases import node_cases
from tests.engines.walk_node_suite import judge
from tests.support.real_models import REAL_MODELS, onnxruntime_outputs, relative_error

BACKENDS = ["CpuRef", "OnnxRuntime", "OpenVino"]


def count_node_cases(backend: str) -> tuple[int, int]:
    """Return how many pass with CpuRef behind the backend, and how many of those it ran alone."""
    verdicts = [judge(case, backend) for case in node_cases() if case.ordinary]
    passed = [by_itself for by_itself, failure, _ in verdicts if failure is None]
    return len(passed), sum(passed)


def error_of(name: str, backend: str, expected: dict[str, np.ndarray]) -> float:
    model = REAL_MODELS[name]
    with armnn.Session(model.path(), [backend, "CpuRef"], strict=True) as session:
        outputs = session.run(model.inputs())
    return max(relative_error(outputs[key], value) for key, value in expected.items())


def main() -> None:
    total = sum(case.ordinary for case in node_cases())
    print(f"\n## Of {total:,} node cases, and the relative error against ONNX Runtime\n")
    columns = ["Backend", "Pass", "On it alone", *REAL_MODELS]
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    expected = {name: onnxruntime_outputs(m, m.inputs()) for name, m in REAL_MODELS.items()}
    for backend in BACKENDS:
        counts = [f"{count:,}" for count in count_node_cases(backend)]
        errors = [f"{error_of(name, backend, expected[name]):.1e}" for name in REAL_MODELS]
        print(f"| {' | '.join([backend, *counts, *errors])} |", flush=True)


if __name__ == "__main__":
    main()
