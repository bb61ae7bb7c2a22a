"""The entry module. It is imported at every start, so it imports nothing heavy."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import armnn

PRIORITY = -10


def get_backend_id() -> str:
    return "OnnxRuntime"


def get_version() -> tuple[int, int]:
    return (1, 1)


def backend_factory() -> "armnn.Backend":
    # ONNX Runtime reads this when it is imported; disable_telemetry_events() comes too late.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from .backend import OnnxRuntimeBackend

    return OnnxRuntimeBackend()
