"""Decides how CpuRef runs each layer."""

from armnn.backend import Backend, Support, Workload, WorkloadFactoryArguments
from armnn.backend.kernels import KernelTable
from armnn.graph import Layer
from armnn.reference import containers, control_flow
from armnn.reference.bodies import Body
from armnn.registry import CPU_REF


class CpuRefBackend(Backend):
    """NumPy kernels for the common operators, and `onnx.reference` for the rest."""

    id = CPU_REF

    def get_layer_support(self) -> "_Table":
        return _Table(self)

    def create_workload_factory(self, arguments: WorkloadFactoryArguments) -> "_Table":
        return _Table(self)


class _Table:
    """The layer support and the workload factory, so that the two cannot disagree."""

    def __init__(self, backend: Backend) -> None:
        self._kernels = KernelTable(backend, target=CpuRefBackend.id)

    def is_layer_supported(self, layer: Layer) -> Support:
        operator = (layer.domain, layer.op)
        if operator in containers.BUILDERS:
            return Support.yes()
        if operator in control_flow.BUILDERS and layer.bodies:
            return self._are_bodies_supported(layer)
        own = self._kernels.is_layer_supported(layer)
        if own or layer.since_version is None:
            return own
        from armnn.reference import fallback  # takes a while, and most models do without it

        objection = fallback.find_objection(layer)
        return Support.no(f"{own.reason}, and {objection}") if objection else Support.yes()

    def create_workload(self, layer: Layer) -> Workload:
        operator = (layer.domain, layer.op)
        if operator in containers.BUILDERS:
            return containers.BUILDERS[operator](layer)
        if operator in control_flow.BUILDERS and layer.bodies:
            bodies = {name: Body(view, self) for name, view in layer.bodies.items()}
            return control_flow.BUILDERS[operator](layer, **bodies)
        if self._kernels.is_layer_supported(layer):
            return self._kernels.create_workload(layer)
        from armnn.reference import fallback

        return fallback.create_workload(layer)

    def _are_bodies_supported(self, layer: Layer) -> Support:
        for name, body in layer.bodies.items():
            for inner in body:
                support = self.is_layer_supported(inner)
                if not support:
                    return Support.no(
                        f"for layer {inner.name!r} ({inner.op}) in its {name}, {support.reason}"
                    )
        return Support.yes()
