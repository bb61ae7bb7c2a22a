"""`MockImport`: a second backend on host memory, for tests of transfers."""

from contextlib import AbstractContextManager

from armnn.backend import Backend, LayerSupport, Support, WorkloadFactory, WorkloadFactoryArguments
from armnn.ir.graph import Layer
from armnn.plugins.registry import BackendRegistry, backend_registry
from armnn.reference import CpuRefBackend


class MockImportBackend(Backend):
    """The reference kernels and handles under another id, for `Add` alone."""

    id = "MockImport"

    def get_layer_support(self) -> LayerSupport:
        return _AddAlone(CpuRefBackend().get_layer_support())

    def create_workload_factory(self, arguments: WorkloadFactoryArguments) -> WorkloadFactory:
        return CpuRefBackend().create_workload_factory(arguments)


class _AddAlone:
    def __init__(self, reference: LayerSupport) -> None:
        self._reference = reference

    def is_layer_supported(self, layer: Layer) -> Support:
        if (layer.domain, layer.op) != ("", "Add"):
            return Support.no("it runs Add alone")
        return self._reference.is_layer_supported(layer)


def mock_import(registry: BackendRegistry | None = None) -> AbstractContextManager[BackendRegistry]:
    """Register `MockImport` for a `with` block, by default in the process-wide registry."""
    registry = backend_registry() if registry is None else registry
    return registry.registered(MockImportBackend.id, MockImportBackend)
