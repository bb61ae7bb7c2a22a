"""The backend, which ties the parts together. LiteRT is imported only to run or compile a part."""

import os
from functools import cached_property
from importlib.metadata import version
from types import MappingProxyType
from typing import TYPE_CHECKING

import armnn

from .settings import DEFAULT_OPTIONS, Settings, read_settings

if TYPE_CHECKING:
    from .program import Program
    from .workload import Workload


class LiteRtBackend(
    armnn.CompilerBackend,
    declines_runs=False,
    load_options=["threads"],
    tuning_options={"threads": sorted({max((os.cpu_count() or 1) // 2, 1), os.cpu_count() or 1})},
):
    id = "LiteRt"
    default_options = MappingProxyType(DEFAULT_OPTIONS)

    def get_layer_support(self) -> armnn.LayerSupport:
        from .support import LiteRtLayerSupport

        read_settings(self.options)
        return LiteRtLayerSupport()

    def get_target(self) -> str:
        from .program import LAYOUT_VERSION

        delegates = [delegate.describe() for delegate in self._settings.delegates]
        return ", ".join(
            [f"LiteRT {version('ai-edge-litert')}", f"layout {LAYOUT_VERSION}", *delegates]
        )

    def compile(self, part: armnn.SubgraphView) -> bytes:
        from .workload import Workload

        program = self._compile(part)
        # A trial shows which operators LiteRT lacks. With delegates it would need their device.
        if not self._settings.delegates:
            Workload(program, part.inputs, self._settings)
        return program.encode()

    def load(self, compiled: armnn.CompiledPart) -> "Workload":
        from .program import Program
        from .workload import Workload

        return Workload(Program.decode(compiled.data), compiled.inputs, self._settings)

    def compile_and_load(self, part: armnn.SubgraphView) -> "Workload | None":
        from .workload import Workload

        try:
            return Workload(self._compile(part), part.inputs, self._settings)
        except armnn.BackendUnavailableError:  # a host without the device can still compile
            return None

    def _compile(self, part: armnn.SubgraphView) -> "Program":
        from .compiler import compile_part
        from .engine import check_custom_operators

        program = compile_part(part)
        # With open sizes, a workload would find a missing operator only at its first run.
        is_open = any(tensor.fixed_shape is None for tensor in part.inputs)
        if is_open and not self._settings.delegates and any(layer.domain for layer in part):
            check_custom_operators(program.model)
        return program

    @cached_property
    def _settings(self) -> Settings:
        return read_settings({**self.default_options, **self.options})
