"""The backend, which ties the parts together. Only compiling imports onnx."""

import os
from collections.abc import Callable
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import armnn

from . import saved
from .device_tensors import Handles, can_keep_tensors, find_device
from .providers import warn_of_nodes_on_the_cpu
from .settings import DEFAULT_OPTIONS, Settings, read_settings
from .startup import with_working_providers
from .workload import make_workload

if TYPE_CHECKING:
    from .compiler import Compiler


class OnnxRuntimeBackend(
    armnn.CompilerBackend,
    declines_runs=False,
    load_options=["threads"],
    tuning_options={"threads": sorted({1, max((os.cpu_count() or 1) // 2, 1)})},
    low_precision_options={"precision": ["reduced"]},
):
    id = "OnnxRuntime"
    default_options = MappingProxyType(DEFAULT_OPTIONS)

    def get_layer_support(self) -> armnn.LayerSupport:
        from .support import OnnxRuntimeLayerSupport

        return OnnxRuntimeLayerSupport(self._compiler, self.trusted)

    def get_target(self) -> str:
        return saved.describe_target(self._settings)

    def compile(self, part: armnn.SubgraphView) -> bytearray:
        return self._compiler.compile_to_bytes(part)

    def load(self, compiled: armnn.CompiledPart) -> Callable[..., Any]:
        session = saved.load(compiled.data, self._settings)
        warn_of_nodes_on_the_cpu(session, self._settings.providers)
        return make_workload(session, compiled.inputs, compiled.outputs, self._device)

    def compile_and_load(self, part: armnn.SubgraphView) -> Callable[..., Any]:
        session = self._compiler.compile_to_session(part)
        warn_of_nodes_on_the_cpu(session, self._settings.providers)
        return make_workload(session, part.inputs, part.outputs, self._device)

    def register_tensor_handle_factories(self, registry: armnn.TensorHandleFactoryRegistry) -> None:
        if self._device is not None:
            registry.register_factory(Handles())

    def get_handle_factory_preferences(self) -> list[str]:
        return [armnn.HOST_FACTORY_ID, *([] if self._device is None else [Handles.id])]

    @cached_property
    def _device(self) -> Any:
        device = find_device(self._settings.providers)
        return device if device is not None and can_keep_tensors(device, self._settings) else None

    @cached_property
    def _settings(self) -> Settings:
        settings = read_settings({**self.default_options, **self.options}, self.trusted)
        return with_working_providers(settings, self.trusted)

    @cached_property
    def _compiler(self) -> "Compiler":
        from .compiler import Compiler

        return Compiler(self._settings, self.trusted)
