"""A process that loads a model, runs it once, and prints when each phase ended.

`benchmarks.engines` starts it. It imports nothing that an application would not.
"""

import sys
import time

phase_ends = {"Python starts": time.monotonic()}


def end_of(phase: str) -> None:
    phase_ends[phase] = time.monotonic()


def answer_directly(model_path: str, inputs: dict[str, object]) -> None:
    import onnxruntime

    end_of("Importing onnxruntime")
    session = onnxruntime.InferenceSession(model_path, providers=["CPUExecutionProvider"])
    end_of("Placing and compiling")
    session.run(None, inputs)


def answer_through_armnn(model_path: str, inputs: dict[str, object]) -> None:
    import armnn

    armnn.load_dynamic_backends()
    end_of("Loading backends")
    load_model, make_session = armnn.load_model, armnn.Session
    end_of("Importing onnx and the runtime")
    armnn.backend_registry().get_factory("OnnxRuntime")()
    end_of("Importing onnxruntime")
    model = load_model(model_path)
    end_of("Reading, checking and converting")
    session = make_session(model, ["OnnxRuntime", "CpuRef"], strict=True)
    del model
    end_of("Placing and compiling")
    session.run(inputs)


def peak_bytes() -> int:
    # Not getrusage(), whose figure starts at the parent's.
    with open("/proc/self/status") as status:  # noqa: PTH123
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def main(way: str, model_path: str, inputs_path: str) -> None:
    import numpy as np

    inputs = dict(np.load(inputs_path))
    end_of("Importing numpy")
    {"direct": answer_directly, "armnn": answer_through_armnn}[way](model_path, inputs)
    end_of("First run")
    print(repr((phase_ends, peak_bytes())))


if __name__ == "__main__":
    main(*sys.argv[1:])
