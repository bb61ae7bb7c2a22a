"""What an application calls. The optimizer and onnx are imported only to compile.

`api` reads the `arguments`, `opening` finds a plan, `network` loads and checks that plan, and
`loaded` takes the runs.
"""

from armnn.session.api import (
    LenientSession,
    Session,
    description_of,
    inferred_outputs_of,
)
from armnn.session.loaded import LoadedNetwork
from armnn.session.optimized import OptimizedNetwork, optimize
from armnn.session.runtime import Runtime

__all__ = [
    "LenientSession",
    "LoadedNetwork",
    "OptimizedNetwork",
    "Runtime",
    "Session",
    "description_of",
    "inferred_outputs_of",
    "optimize",
]
