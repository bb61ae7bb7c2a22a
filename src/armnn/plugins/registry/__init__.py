"""The backend and operation registries, and the API version. Standard library only."""

from importlib import import_module
from typing import TYPE_CHECKING

from armnn.plugins.registry.backends import (
    CPU_REF,
    BackendFactory,
    BackendRegistry,
    backend_registry,
)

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
    "BACKEND_API_VERSION": "version",
    "BackendVersion": "version",
    "OperationRegistry": "operations",
    "ProfilingService": "profiling",
    "declare_operation": "decorators",
    "did_you_mean": "names",
    "environment_list": "names",
    "nearest": "names",
    "operation_registry": "operations",
    "register_backend": "decorators",
    "split_names": "names",
}

if TYPE_CHECKING:
    from armnn.plugins.registry.decorators import declare_operation, register_backend
    from armnn.plugins.registry.names import did_you_mean, environment_list, nearest, split_names
    from armnn.plugins.registry.operations import OperationRegistry, operation_registry
    from armnn.plugins.registry.profiling import ProfilingService
    from armnn.plugins.registry.version import BACKEND_API_VERSION, BackendVersion
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY_NAMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
