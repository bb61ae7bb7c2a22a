"""The backend and operation registries, and the API version. Standard library only."""

from armnn.registry.backends import CPU_REF, BackendFactory, BackendRegistry, backend_registry
from armnn.registry.declarations import declare_operation, register_backend
from armnn.registry.names import did_you_mean, environment_list, nearest
from armnn.registry.operations import OperationRegistry, operation_registry
from armnn.registry.profiling import ProfilingService
from armnn.registry.version import BACKEND_API_VERSION, BackendVersion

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
]
