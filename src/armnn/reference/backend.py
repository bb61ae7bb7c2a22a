"""Decides how CpuRef runs each layer."""

from collections.abc import Callable
from importlib.util import find_spec

from armnn.backend import Backend, Support, Workload, WorkloadFactoryArguments
from armnn.backend.kernels import KernelTable
from armnn.ir.graph import Layer
from armnn.plugins.registry import CPU_REF
from armnn.reference import containers
from armnn.runtime import control_flow


class CpuRefBackend(Backend):
    """NumPy kernels for the common operators, and `onnx.reference` for the rest."""

    id = CPU_REF

    def get_layer_support(self) -> "_SupportAndFactory":
        return _SupportAndFactory(self)

    def create_workload_factory(self, arguments: WorkloadFactoryArguments) -> "_SupportAndFactory":
        return _SupportAndFactory(self)


class _SupportAndFactory:
    """The layer support and the workload factory, so that the two cannot disagree."""

    def __init__(self, backend: Backend) -> None:
        self._kernels = KernelTable(backend, target=CpuRefBackend.id)

    def is_layer_supported(self, layer: Layer) -> Support:
        own = self._kernels.is_layer_supported(layer)
        if own or _find_builder(layer):
            return Support.yes()
        # The core runs control flow, and offers the layers inside it one by one.
        if layer.since_version is None or (layer.domain, layer.op) in control_flow.BUILDERS:
            return own
        if find_spec("onnx") is None:
            return Support.no(
                f"{own.reason}, and onnx.reference needs onnx, which is not installed"
            )
        from armnn.reference import fallback  # slow to import, and most models do not need it

        refusal = fallback.find_refusal(layer)
        return Support.no(f"{own.reason}, and {refusal}") if refusal else Support.yes()

    def create_workload(self, layer: Layer) -> Workload:
        if self._kernels.is_layer_supported(layer):
            return self._kernels.create_workload(layer)
        if builder := _find_builder(layer):
            return builder(layer)
        from armnn.reference import fallback

        return fallback.create_workload(layer)


def _find_builder(layer: Layer) -> Callable[[Layer], Workload] | None:
    """Return what makes the workload, for an operator that does not fit an `@operation` kernel."""
    if layer.domain == "ai.onnx.ml":
        from armnn.reference import ml

        return ml.BUILDERS.get(layer.op) if (layer.since_version or 0) <= ml.NEWEST_OPSET else None
    return None if layer.domain else containers.BUILDERS.get(layer.op)
