"""The entry module. It is imported at every start, so it imports nothing heavy."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import armnn

PRIORITY = -10
ENGINE = "onnxruntime"  # under `armnn exec`, a model that this backend takes whole stays on it
THREADS_OPTION = "threads"  # the option that gets a program's own number of threads


def get_backend_id() -> str:
    return "OnnxRuntime"


def get_version() -> tuple[int, int]:
    return (1, 2)


def backend_factory() -> "armnn.Backend":
    # ONNX Runtime reads this when it is imported; disable_telemetry_events() comes too late.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from .backend import OnnxRuntimeBackend

    return OnnxRuntimeBackend()
