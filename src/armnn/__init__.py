"""A plug-in system for neural-network backends.

Names are imported on first use, so that loading backends costs neither numpy nor onnx.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from armnn.registry.version import __version__ as __version__

_NAMES_BY_MODULE = {
    "errors": "ArmNNError BackendLoadError BackendUnavailableError ExecutionError "
    "InvalidArgumentError ModelError UnsupportedLayerError",
    "registry": "BACKEND_API_VERSION BackendRegistry BackendVersion OperationRegistry "
    "ProfilingService backend_registry operation_registry register_backend",
    "loader": "LoadRecord LoadReport LoadStatus load_dynamic_backends",
    "graph": "Layer SubgraphView TensorInfo",
    "backend": "Allocate Allocator Backend BackendContext BackendProfilingContext HOST_FACTORY_ID "
    "LayerSupport MemoryBlock MemoryManager MemoryOptimizerStrategy NetworkEvent "
    "OptimizationViews Rewrite Support TensorHandleFactory TensorHandleFactoryRegistry "
    "WorkloadFactory WorkloadFactoryArguments operation",
    "formats": "Model load_model",
    "optimizer": "OptimizedNetwork PackingStrategy Placement SeparateStrategy Transfer optimize",
    "runtime": "LoadedNetwork Profile ProfileEvent Runtime Session",
}
_MODULE_BY_NAME = {
    name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()
}
__all__ = sorted(_MODULE_BY_NAME)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module 'armnn' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"armnn.{_MODULE_BY_NAME[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
