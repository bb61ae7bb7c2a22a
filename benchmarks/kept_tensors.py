"""One token of SmolLM2 at a context of 1,024, whose KV cache comes from the run before."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import onnxruntime

import armnn
from benchmarks.harness import Row, interleave, print_header, print_row, timed
from tests.support import model_inputs
from tests.support.real_models import LANGUAGE_MODELS

CONTEXT = 1024
_TOKENS_IN_A_ROUND = 3

Run = Callable[[dict[str, Any]], dict[str, Any]]


def _engine(path: str) -> Run:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def _ours(session: armnn.Session, *, keeps: bool) -> Run:
    keep = [name for name in session.outputs if keeps and name.startswith("present")]
    return lambda inputs: session.run(inputs, keep=keep)


def _next_token(run: Run, prompt_outputs: dict[str, Any]) -> tuple[Callable[[], Any], Any]:
    """Return a call that decodes the token after the context, and that token's logits."""
    outputs = run(model_inputs.smollm2([504], prompt_outputs))
    inputs = model_inputs.smollm2([3575], outputs)
    return lambda: run(inputs), run(inputs)["logits"]


def main() -> None:
    path = str(LANGUAGE_MODELS["smollm2"].path())
    with ExitStack() as stack:
        in_host, in_worker = (
            stack.enter_context(armnn.Session(path, "OnnxRuntime", workers=workers, verify=False))
            for workers in ([], ["OnnxRuntime"])
        )
        runs = {
            "engine": _engine(path),
            "control": _engine(path),
            "In the host, with keep": _ours(in_host, keeps=True),
            "In a worker, with keep": _ours(in_worker, keeps=True),
            "In a worker, without keep": _ours(in_worker, keeps=False),
        }
        prompt = np.random.default_rng(0).integers(100, 40_000, CONTEXT - 1).tolist()
        prompt_outputs = runs["engine"](model_inputs.smollm2(prompt))
        calls = {name: _next_token(run, prompt_outputs) for name, run in runs.items()}
        for _, logits in calls.values():
            np.testing.assert_allclose(logits, calls["engine"][1], atol=1e-2)
        measurements = {name: timed(call, _TOKENS_IN_A_ROUND) for name, (call, _) in calls.items()}
        times = {n: 1e3 * t for n, t in interleave(measurements, rounds=30, pause=0.1).items()}

    print_header(f"A token of SmolLM2 at a context of {CONTEXT:,}, against ONNX Runtime")
    engine, control = times.pop("engine"), times.pop("control")
    for (name, ours), target in zip(times.items(), (1.05, 1.2, None), strict=True):
        print_row(Row(name, ours, engine, "ms", control, target))


if __name__ == "__main__":
    main()
