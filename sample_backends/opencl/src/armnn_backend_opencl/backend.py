"""The backend, which hands the runtime each of its parts."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

import pyopencl as cl

import armnn

from . import elementwise, matmul, pool  # noqa: F401 (they register their kernels)
from .capacity import WithinCapacity
from .commands import Commands
from .device import open_device
from .drivers import choose_device
from .fusion import substitute_convolutions
from .memory import DeviceMemory, DeviceTensors


class OpenClBackend(armnn.Backend):
    id = "OpenCl"
    default_options = MappingProxyType({"device": None})

    @cached_property
    def commands(self) -> Commands:
        """The way to the device, which is opened only once the backend has been given layers."""
        return Commands(open_device(self.options["device"]))

    def get_layer_support(self) -> armnn.LayerSupport:
        device = choose_device(self.options["device"])
        return WithinCapacity(super().get_layer_support(), device.handle.max_mem_alloc_size)

    def optimize_subgraph_view(self, subgraph: armnn.SubgraphView) -> armnn.OptimizationViews:
        try:
            commands = self.commands
        except cl.Error as error:
            reason = f"its device could not be opened with its kernels: {error}"
            return armnn.OptimizationViews().fail(subgraph, reason)
        return substitute_convolutions(subgraph, commands)

    def check_device(self) -> None:
        open_device(self.options["device"])

    def create_memory_manager(self) -> armnn.MemoryManager:
        return DeviceMemory(self.commands)

    def register_tensor_handle_factories(self, registry: armnn.TensorHandleFactoryRegistry) -> None:
        registry.register_factory(DeviceTensors(self.commands))

    def get_handle_factory_preferences(self) -> list[str]:
        return [DeviceTensors.id]

    def create_backend_profiling_context(
        self, options: Mapping[str, Any], profiling: armnn.ProfilingService
    ) -> armnn.BackendProfilingContext:
        return self.commands
