"""The entry module. It is imported at every start, so it imports nothing heavy."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import armnn

PRIORITY = -20
THREADS_OPTION = "threads"  # the option that gets a program's own number of threads


def get_backend_id() -> str:
    return "OpenVino"


def get_version() -> tuple[int, int]:
    return (1, 1)


def backend_factory() -> "armnn.Backend":
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # else `import openvino` reports to Intel
    from .backend import OpenVinoBackend
    from .engine import shared_core

    shared_core().get_versions("CPU")  # loads the plug-in here, where a crash is contained
    return OpenVinoBackend()
