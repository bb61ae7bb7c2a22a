"""Sets up each backend's memory, tensor handle factories and workload factory."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from armnn.backend import (
    Backend,
    MemoryManager,
    TensorHandleFactory,
    TensorHandleFactoryRegistry,
    WorkloadFactory,
    WorkloadFactoryArguments,
)
from armnn.backend.handles import registered_factories
from armnn.errors import BackendUnavailableError, ExecutionError, describe
from armnn.plugins.registry import BackendRegistry
from armnn.plugins.signals import raised_by_signal_handler
from armnn.runtime.failures import blaming
from armnn.runtime.layout import PackingStrategy
from armnn.runtime.memory import MemoryPool
from armnn.runtime.transfers import HOST


def check_device(backend: Backend) -> None:
    """Raise `BackendUnavailableError` unless the backend finds its device."""
    try:
        backend.check_device()
    except Exception as error:
        if isinstance(error, BackendUnavailableError) or raised_by_signal_handler(error):
            raise
        raise BackendUnavailableError(f"its check_device raised {describe(error)}") from error


class Device(NamedTuple):
    """A backend as the runtime uses it."""

    backend: Backend
    factories: Sequence[TensorHandleFactory]  # those that it accepts, best first
    workloads: WorkloadFactory


class Devices:
    """The backends of one network. `resources` gives back what they take."""

    def __init__(
        self, backends: Mapping[str, Backend], registry: BackendRegistry, resources: ExitStack
    ) -> None:
        self._registry = registry
        self._resources = resources
        self._factories: dict[str, TensorHandleFactory] = {HOST.id: HOST}
        self._managers: dict[str, MemoryManager | None] = {}
        self.owners: dict[str, str] = {}  # for each factory but the host's, the backend behind it
        for id, backend in backends.items():
            with blaming(id, "to set up its memory"):
                self._acquire(backend)
        self.hold_resources = bool(self.owners) or any(
            manager is not None and type(manager) is not MemoryManager
            for manager in self._managers.values()
        )
        self.by_id: dict[str, Device] = {}
        for id, backend in backends.items():
            with blaming(id, "to set up its factories"):
                arguments = WorkloadFactoryArguments(memory_manager=self._managers[id])
                self.by_id[id] = Device(
                    backend, self._preferences(backend), backend.create_workload_factory(arguments)
                )

    def create_pool(self, backend_id: str) -> MemoryPool:
        """Return memory of this backend's for the tensors of one graph."""
        manager = self._managers[backend_id]
        source = MemoryManager() if manager is None else manager
        pool = MemoryPool(
            backend_id,
            source,
            self._registry.get_allocators().get(backend_id, source),
            self._registry.get_memory_optimizer_strategies().get(backend_id, PackingStrategy()),
        )
        self._resources.callback(blaming(backend_id, "to free its memory")(pool.give_back_all))
        return pool

    def _acquire(self, backend: Backend) -> None:
        manager = self._managers[backend.id] = backend.create_memory_manager()
        if manager is not None:
            manager.acquire()
            self._resources.callback(blaming(backend.id, "to release its memory")(manager.release))
        registry = TensorHandleFactoryRegistry()
        backend.register_tensor_handle_factories(registry)
        own = {f.id: f for f in registered_factories(registry) if f.id not in self._factories}
        self._factories |= own
        self.owners |= dict.fromkeys(own, backend.id)

    def _preferences(self, backend: Backend) -> list[TensorHandleFactory]:
        wanted = backend.get_handle_factory_preferences()
        found = [self._factories[id] for id in wanted if id in self._factories]
        if not found:
            raise ExecutionError(
                f"it prefers {wanted!r}, and the registered factories are {list(self._factories)}; "
                "register one of them in register_tensor_handle_factories"
            )
        return found
