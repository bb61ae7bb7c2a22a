"""Decides how CpuRef runs each layer."""

from armnn.backend import Backend, Support, Workload, WorkloadFactoryArguments
from armnn.backend.kernels import KernelTable
from armnn.graph import Layer
from armnn.reference import containers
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
        own = self._kernels.is_layer_supported(layer)
        if own or layer.since_version is None or layer.bodies:  # the core runs control flow
            return own
        from armnn.reference import fallback  # takes a while, and most models do without it

        objection = fallback.find_objection(layer)
        return Support.no(f"{own.reason}, and {objection}") if objection else Support.yes()

    def create_workload(self, layer: Layer) -> Workload:
        operator = (layer.domain, layer.op)
        if operator in containers.BUILDERS:
            return containers.BUILDERS[operator](layer)
        if self._kernels.is_layer_supported(layer):
            return self._kernels.create_workload(layer)
        from armnn.reference import fallback

        return fallback.create_workload(layer)
