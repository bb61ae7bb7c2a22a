"""The backend. Loading a saved part imports neither onnx nor the rules."""

import os
from functools import cached_property
from types import MappingProxyType

import armnn

from .engine import DEFAULT_OPTIONS, Engine
from .executable import FORMAT, Executable
from .workload import OpenVinoWorkload


class OpenVinoBackend(
    armnn.CompilerBackend,
    load_options=["threads"],
    tuning_options={"threads": sorted({1, max((os.cpu_count() or 1) // 2, 1)})},
    low_precision_options={"precision": ["reduced"]},
):
    id = "OpenVino"
    default_options = MappingProxyType(DEFAULT_OPTIONS)

    def get_layer_support(self) -> armnn.LayerSupport:
        from .support import OpenVinoLayerSupport, TrustingLayerSupport

        self._engine.check_device()
        return TrustingLayerSupport() if self.trusted else OpenVinoLayerSupport()

    def get_target(self) -> str:
        self._engine.check_device()
        return f"{self._engine.describe_target()}, format {FORMAT}"

    def compile(self, part: armnn.SubgraphView) -> memoryview:
        return self._compile(part).to_bytes()

    def load(self, compiled: armnn.CompiledPart) -> OpenVinoWorkload:
        self._engine.check_device()
        return OpenVinoWorkload(Executable.from_bytes(compiled.data, self._engine), self._engine)

    def compile_and_load(self, part: armnn.SubgraphView) -> OpenVinoWorkload:
        return OpenVinoWorkload(self._compile(part), self._engine)

    def _compile(self, part: armnn.SubgraphView) -> Executable:
        from .compiler import compile_part

        return compile_part(part, self._engine, self.trusted)

    @cached_property
    def _engine(self) -> Engine:
        return Engine({**self.default_options, **self.options})
