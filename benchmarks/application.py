"""A process that opens a model and runs it once. It prints the time then, and its peak memory.

`benchmarks.first_answer` starts it. It imports nothing that an application would not.
"""

import sys
import time

OPENVINO_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}


def through_armnn(inputs, path, engine, cache=None, **keywords):
    import armnn

    session = armnn.Session(path, [engine, "CpuRef"], strict=True, cache=cache, **keywords)
    return session, next(iter(session.run(inputs).values()))


def unchecked(*arguments):
    return through_armnn(*arguments, verify=False)


def onnxruntime_on_onnx(inputs, path):
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session, session.run(None, inputs)[0]


def onnxruntime_on_its_own_file(inputs, path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return session, session.run(None, inputs)[0]


def openvino_on_onnx(inputs, path):
    import openvino

    compiled = openvino.Core().compile_model(path, "CPU", OPENVINO_SETTINGS)
    return compiled, compiled(inputs)[0]


def openvino_on_its_own_file(inputs, path):
    import numpy as np
    import openvino

    mapped = openvino.Tensor(np.memmap(path, np.uint8, "c"), shared_memory=True)
    compiled = openvino.Core().import_model(mapped, "CPU", OPENVINO_SETTINGS)
    return (mapped, compiled), compiled(inputs)[0]


def peak_bytes():
    # Not getrusage(), whose figure starts at the parent's.
    with open("/proc/self/status") as status:  # noqa: PTH123
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def main(inputs_path, way, *arguments):
    import numpy as np

    # The session is still open when the clock is read.
    _session, answer = globals()[way](dict(np.load(inputs_path)), *arguments)
    print(time.monotonic(), peak_bytes(), np.linalg.norm(answer), int("onnx" in sys.modules))


if __name__ == "__main__":
    main(*sys.argv[1:])
