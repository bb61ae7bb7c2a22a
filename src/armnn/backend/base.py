"""The base class of every backend."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar

from armnn.backend.contexts import BackendContext, BackendProfilingContext
from armnn.backend.handles import HOST_FACTORY_ID, TensorHandleFactoryRegistry
from armnn.backend.kernels import KernelTable
from armnn.backend.memory import MemoryManager
from armnn.backend.subgraphs import Optimization, OptimizationViews
from armnn.backend.traits import declare_traits
from armnn.backend.workloads import LayerSupport, WorkloadFactory, WorkloadFactoryArguments
from armnn.ir.graph import SubgraphView
from armnn.plugins.registry import ProfilingService


class Backend:
    """A way to run layers. Every method has a default: override only what you need.

    One instance claims, compiles and runs one network. All methods are called from the thread
    that optimizes or loads it. The workloads that they return are called from any number of
    threads at once.
    """

    id: str
    """The backend's id, such as `Foo`. It must equal what `get_backend_id()` returns."""
    default_options: ClassVar[Mapping[str, Any]] = MappingProxyType({})
    """The options that users may set, with their defaults. Any other key is an error."""

    options: Mapping[str, Any] = MappingProxyType({})
    """`default_options`, overridden by the user's values. It is set before any method is called."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**declare_traits(cls, keywords))

    def get_layer_support(self) -> LayerSupport:
        """Return what claims or declines each layer. By default, the `@operation` kernels do.

        This is the first call, and so the place to raise `InvalidArgumentError` for a bad option.
        """
        return KernelTable(self)

    def get_optimizations(self) -> Sequence[Optimization]:
        """Return the passes that rewrite each of this backend's subgraphs, in order."""
        return ()

    def optimize_subgraph_view(self, subgraph: SubgraphView) -> OptimizationViews:
        """Compile parts of a subgraph of claimed layers, leave them, or give them back."""
        return OptimizationViews().leave_untouched(subgraph)

    def check_device(self) -> None:
        """Raise `BackendUnavailableError` if the device or its driver is absent.

        This is the first call when a network is loaded. It is never called just to compile.
        """

    def create_memory_manager(self) -> MemoryManager | None:
        """Return the source of the memory behind this backend's own tensor handles."""
        return MemoryManager()

    def register_tensor_handle_factories(self, registry: TensorHandleFactoryRegistry) -> None:
        """Register the kinds of tensor that this backend keeps in memory of its own."""

    def get_handle_factory_preferences(self) -> Sequence[str]:
        """Return the ids of the factories whose handles the workloads accept, best first."""
        return (HOST_FACTORY_ID,)

    def create_workload_factory(self, arguments: WorkloadFactoryArguments) -> WorkloadFactory:
        """Return what makes a workload for each untouched layer. By default, from the kernels."""
        return KernelTable(self)

    def create_backend_context(self, options: Mapping[str, Any]) -> BackendContext | None:
        """Return an object that is notified of the network's load, runs and unload."""
        return None

    def create_backend_profiling_context(
        self, options: Mapping[str, Any], profiling: ProfilingService
    ) -> BackendProfilingContext | None:
        """Return an object that reports counters. Called only if there is a profiling service."""
        return None
