"""The backend, which hands the runtime each of its parts."""

import armnn

from .memory import SampleMemoryManager, SampleTensorHandleFactory
from .workloads import SampleLayerSupport, SampleWorkloadFactory


class SampleDynamicBackend(armnn.Backend):
    id = "SampleDynamic"

    def get_layer_support(self) -> armnn.LayerSupport:
        return SampleLayerSupport()

    def optimize_subgraph_view(self, subgraph: armnn.SubgraphView) -> armnn.OptimizationViews:
        return armnn.OptimizationViews().leave_untouched(subgraph)

    def create_memory_manager(self) -> armnn.MemoryManager:
        return SampleMemoryManager()

    def register_tensor_handle_factories(self, registry: armnn.TensorHandleFactoryRegistry) -> None:
        registry.register_factory(SampleTensorHandleFactory())

    def get_handle_factory_preferences(self) -> list[str]:
        return [SampleTensorHandleFactory.id]

    def create_workload_factory(
        self, arguments: armnn.WorkloadFactoryArguments
    ) -> armnn.WorkloadFactory:
        return SampleWorkloadFactory()
