"""A plug-in system for neural-network backends.

Names are imported on first use, so that loading backends costs neither numpy nor onnx.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from armnn.plugins import __version__ as __version__

__all__ = [
    "BACKEND_API_VERSION",
    "HOST_FACTORY_ID",
    "Allocate",
    "Allocator",
    "ArmNNError",
    "ArrayBackend",
    "Backend",
    "BackendContext",
    "BackendLoadError",
    "BackendProfilingContext",
    "BackendRegistry",
    "BackendUnavailableError",
    "BackendVersion",
    "Cancellation",
    "CompiledPart",
    "CompilerBackend",
    "DeviceTensor",
    "ExecutionError",
    "Fallback",
    "InvalidArgumentError",
    "Layer",
    "LayerSource",
    "LayerSupport",
    "LoadRecord",
    "LoadReport",
    "LoadStatus",
    "LoadedNetwork",
    "MemoryBlock",
    "MemoryManager",
    "MemoryOptimizerStrategy",
    "Model",
    "ModelError",
    "NetworkEvent",
    "OperationRegistry",
    "OptimizationViews",
    "OptimizedNetwork",
    "PackingStrategy",
    "ParsedModel",
    "Parser",
    "Placement",
    "Profile",
    "ProfileEvent",
    "ProfilingService",
    "QuantizedGroup",
    "QuantizedTensor",
    "Rewrite",
    "RunDeclinedError",
    "RunTimeoutError",
    "Runtime",
    "SeparateStrategy",
    "Session",
    "SubgraphView",
    "Support",
    "TensorHandleFactory",
    "TensorHandleFactoryRegistry",
    "TensorInfo",
    "Transfer",
    "Tuning",
    "UnsupportedLayerError",
    "Worker",
    "WorkloadFactory",
    "WorkloadFactoryArguments",
    "backend_registry",
    "describe_cpu",
    "load_dynamic_backends",
    "load_model",
    "operation",
    "operation_registry",
    "optimize",
    "pattern",
    "quantized_group",
    "register_backend",
    "tune",
]

# The warm start's first, then the cheapest, so the search imports nothing heavy in vain.
_MODULES = (
    "plugins.registry",
    "plugins.loader",
    "errors",
    "ir.graph",
    "ir.parsers",
    "backend",
    "ir.plan",
    "runtime",
    "workers",
    "session",
    "backend.quantized",
    "backend.patterns",
    "compile.formats",
    "tools.tuning",
)

if TYPE_CHECKING:
    from armnn.backend import (
        HOST_FACTORY_ID,
        Allocate,
        Allocator,
        ArrayBackend,
        Backend,
        BackendContext,
        BackendProfilingContext,
        Cancellation,
        CompiledPart,
        CompilerBackend,
        LayerSupport,
        MemoryBlock,
        MemoryManager,
        MemoryOptimizerStrategy,
        NetworkEvent,
        OptimizationViews,
        Rewrite,
        Support,
        TensorHandleFactory,
        TensorHandleFactoryRegistry,
        WorkloadFactory,
        WorkloadFactoryArguments,
        describe_cpu,
        operation,
    )
    from armnn.backend.patterns import pattern
    from armnn.backend.quantized import QuantizedGroup, QuantizedTensor, quantized_group
    from armnn.compile.formats import Model, load_model
    from armnn.errors import (
        ArmNNError,
        BackendLoadError,
        BackendUnavailableError,
        ExecutionError,
        InvalidArgumentError,
        ModelError,
        RunDeclinedError,
        RunTimeoutError,
        UnsupportedLayerError,
    )
    from armnn.ir.graph import Layer, LayerSource, SubgraphView, TensorInfo
    from armnn.ir.parsers import ParsedModel, Parser
    from armnn.ir.plan import Placement
    from armnn.plugins.loader import LoadRecord, LoadReport, LoadStatus, load_dynamic_backends
    from armnn.plugins.registry import (
        BACKEND_API_VERSION,
        BackendRegistry,
        BackendVersion,
        OperationRegistry,
        ProfilingService,
        backend_registry,
        operation_registry,
        register_backend,
    )
    from armnn.runtime import (
        DeviceTensor,
        Fallback,
        PackingStrategy,
        Profile,
        ProfileEvent,
        SeparateStrategy,
        Transfer,
    )
    from armnn.session import LoadedNetwork, OptimizedNetwork, Runtime, Session, optimize
    from armnn.tools.tuning import Tuning, tune
    from armnn.workers import Worker
else:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module_name in _MODULES:
                if hasattr(module := import_module(f"armnn.{module_name}"), name):
                    return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'armnn' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
