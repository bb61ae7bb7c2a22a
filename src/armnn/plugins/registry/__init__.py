"""The backend and operation registries, and the API version. Standard library only."""

from importlib import import_module
from typing import TYPE_CHECKING

from armnn.plugins.registry.backends import (
    CPU_REF,
    BackendFactory,
    BackendRegistry,
    backend_registry,
)
from armnn.plugins.registry.declarations import declare_operation, register_backend
from armnn.plugins.registry.version import BACKEND_API_VERSION, BackendVersion

__all__ = [
    "BACKEND_API_VERSION",
    "CPU_REF",
    "BackendFactory",
    "BackendRegistry",
    "BackendVersion",
    "OperationRegistry",
    "ProfilingService",
    "backend_registry",
    "declare_operation",
    "did_you_mean",
    "environment_list",
    "nearest",
    "operation_registry",
    "register_backend",
    "split_names",
]

# What a warm start does not need is imported on first use.
_LAZY_NAMES = {
    "OperationRegistry": "operations",
    "ProfilingService": "profiling",
    "did_you_mean": "names",
    "environment_list": "names",
    "nearest": "names",
    "operation_registry": "operations",
    "split_names": "names",
}

if TYPE_CHECKING:
    from armnn.plugins.registry.names import did_you_mean, environment_list, nearest, split_names
    from armnn.plugins.registry.operations import OperationRegistry, operation_registry
    from armnn.plugins.registry.profiling import ProfilingService
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY_NAMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
