"""Loads plans and runs them. Importing this package does not import onnx."""

from armnn.runtime.bound import BoundPlan, LiveStep
from armnn.runtime.fallbacks import Fallback
from armnn.runtime.layout import PackingStrategy, SeparateStrategy
from armnn.runtime.network import LoadedNetwork, LoadSettings
from armnn.runtime.profiling import Profile, ProfileEvent
from armnn.runtime.selection import ListedBackends
from armnn.runtime.transfers import Transfer

__all__ = [
    "BoundPlan",
    "Fallback",
    "ListedBackends",
    "LiveStep",
    "LoadSettings",
    "LoadedNetwork",
    "PackingStrategy",
    "Profile",
    "ProfileEvent",
    "SeparateStrategy",
    "Transfer",
]
