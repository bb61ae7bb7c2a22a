"""Loads plans and runs them. Importing this package does not import onnx.

`executor` loads a plan: `loading` gets the workloads, and `assembly` lays them out as a `program`,
whose loop is the only place where steps are called. `profiling` and `observing` wrap that call,
and `recovery` takes over when it fails.
"""

from armnn.runtime.bound import BoundPlan, LiveStep
from armnn.runtime.device_tensors import DeviceTensor
from armnn.runtime.executor import Executor, LoadSettings
from armnn.runtime.fallbacks import Fallback
from armnn.runtime.layout import PackingStrategy, SeparateStrategy
from armnn.runtime.pool import BackendPool
from armnn.runtime.profiling import Profile, ProfileEvent
from armnn.runtime.selection import ListedBackends
from armnn.runtime.transfers import Transfer

__all__ = [
    "BackendPool",
    "BoundPlan",
    "DeviceTensor",
    "Executor",
    "Fallback",
    "ListedBackends",
    "LiveStep",
    "LoadSettings",
    "PackingStrategy",
    "Profile",
    "ProfileEvent",
    "SeparateStrategy",
    "Transfer",
]
