"""What the author of a backend implements. Importing this package does not import onnx."""

from armnn.backend.arrays import ArrayBackend
from armnn.backend.base import Backend
from armnn.backend.cancellation import Cancellation
from armnn.backend.compiler import CompiledPart, CompilerBackend
from armnn.backend.contexts import BackendContext, BackendProfilingContext, NetworkEvent
from armnn.backend.cpu import describe_cpu
from armnn.backend.handles import (
    HOST_FACTORY_ID,
    TensorHandleFactory,
    TensorHandleFactoryRegistry,
)
from armnn.backend.kernels import operation
from armnn.backend.memory import Allocator, MemoryBlock, MemoryManager, MemoryOptimizerStrategy
from armnn.backend.subgraphs import Optimization, OptimizationViews, Rewrite
from armnn.backend.workloads import (
    Allocate,
    LayerSupport,
    Support,
    Workload,
    WorkloadFactory,
    WorkloadFactoryArguments,
)

__all__ = [
    "HOST_FACTORY_ID",
    "Allocate",
    "Allocator",
    "ArrayBackend",
    "Backend",
    "BackendContext",
    "BackendProfilingContext",
    "Cancellation",
    "CompiledPart",
    "CompilerBackend",
    "LayerSupport",
    "MemoryBlock",
    "MemoryManager",
    "MemoryOptimizerStrategy",
    "NetworkEvent",
    "Optimization",
    "OptimizationViews",
    "Rewrite",
    "Support",
    "TensorHandleFactory",
    "TensorHandleFactoryRegistry",
    "Workload",
    "WorkloadFactory",
    "WorkloadFactoryArguments",
    "describe_cpu",
    "operation",
]
