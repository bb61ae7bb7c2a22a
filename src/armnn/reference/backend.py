"""Decides how CpuRef runs each layer."""

from armnn.backend import Backend, Support, Workload, WorkloadFactoryArguments
from armnn.backend.kernels import KernelTable
from armnn.graph import Layer
from armnn.reference import control_flow
from armnn.reference.bodies import Body


class CpuRefBackend(Backend):
    """NumPy kernels for the common operators, and `onnx.reference` for the rest."""

    id = "CpuRef"

    def get_layer_support(self) -> "_Table":
        return _Table(self)

    def create_workload_factory(self, arguments: WorkloadFactoryArguments) -> "_Table":
        return _Table(self)


class _Table:
    def __init__(self, backend: Backend) -> None:
        self._kernels = KernelTable(backend, target=CpuRefBackend.id)

    def is_layer_supported(self, layer: Layer) -> Support:
        if _is_control_flow(layer):
            return self._are_bodies_supported(layer)
        own = self._kernels.is_layer_supported(layer)
        if own or layer.since_version is None:
            return own
        from armnn.reference import fallback  # takes a while, and most models do without it

        return Support(fallback.find_objection(layer))

    def create_workload(self, layer: Layer) -> Workload:
        if _is_control_flow(layer):
            bodies = {name: Body(view, self) for name, view in layer.bodies.items()}
            return control_flow.BUILDERS[layer.op](layer, **bodies)
        if self._kernels.is_layer_supported(layer):
            return self._kernels.create_workload(layer)
        from armnn.reference import fallback

        return fallback.create_workload(layer)

    def _are_bodies_supported(self, layer: Layer) -> Support:
        for name, body in layer.bodies.items():
            for inner in body:
                support = self.is_layer_supported(inner)
                if not support:
                    return Support.no(f"its {name} has {inner!r}, and {support.reason}")
        return Support.yes()


def _is_control_flow(layer: Layer) -> bool:
    return layer.domain == "" and layer.op in control_flow.BUILDERS
