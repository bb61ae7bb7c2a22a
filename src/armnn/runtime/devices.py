"""Sets up each backend's memory, tensor handle factories and workload factory."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from armnn.backend import (
    Backend,
    MemoryManager,
    TensorHandleFactory,
    TensorHandleFactoryRegistry,
    WorkloadFactory,
    WorkloadFactoryArguments,
)
from armnn.errors import ExecutionError
from armnn.optimizer import PackingStrategy, Plan
from armnn.optimizer.transfers import HOST
from armnn.runtime.blame import blaming
from armnn.runtime.memory import MemoryPool


@dataclass(frozen=True)
class Device:
    """A backend as the runtime uses it."""

    factories: Sequence[TensorHandleFactory]  # those that it accepts, best first
    workloads: WorkloadFactory


class Devices:
    """The backends of one network. `resources` gives back what they take."""

    def __init__(self, plan: Plan, resources: ExitStack) -> None:
        self._factories: dict[str, TensorHandleFactory] = {HOST.id: HOST}
        self.pool_by_factory: dict[str, MemoryPool] = {}
        managers = {}
        for id, backend in plan.backends.items():
            with blaming(id, "to set up its memory"):
                managers[id] = self._acquire(backend, plan, resources)
        self.has_own_managers = any(
            manager is not None and type(manager) is not MemoryManager
            for manager in managers.values()
        )
        self.by_id: dict[str, Device] = {}
        for id, backend in plan.backends.items():
            with blaming(id, "to set up its factories"):
                arguments = WorkloadFactoryArguments(memory_manager=managers[id])
                self.by_id[id] = Device(
                    self._preferences(backend), backend.create_workload_factory(arguments)
                )

    def _acquire(self, backend: Backend, plan: Plan, resources: ExitStack) -> MemoryManager | None:
        manager = backend.create_memory_manager()
        if manager is not None:
            manager.acquire()
            resources.callback(blaming(backend.id, "to release its memory")(manager.release))
        registry = TensorHandleFactoryRegistry()
        backend.register_tensor_handle_factories(registry)
        own = {f.id: f for f in registry._factories if f.id not in self._factories}
        if own:
            source = MemoryManager() if manager is None else manager
            pool = MemoryPool(
                backend.id,
                source,
                plan.registry.get_allocators().get(backend.id, source),
                plan.registry.get_memory_optimizer_strategies().get(backend.id, PackingStrategy()),
            )
            resources.callback(blaming(backend.id, "to free its memory")(pool.give_back_all))
            self._factories |= own
            self.pool_by_factory |= dict.fromkeys(own, pool)
        return manager

    def _preferences(self, backend: Backend) -> list[TensorHandleFactory]:
        wanted = backend.get_handle_factory_preferences()
        found = [self._factories[id] for id in wanted if id in self._factories]
        if not found:
            raise ExecutionError(
                f"it prefers {wanted!r}, and the registered factories are {list(self._factories)}; "
                "register one of them in register_tensor_handle_factories"
            )
        return found
