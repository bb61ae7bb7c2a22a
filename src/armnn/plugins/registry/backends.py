"""Backend factories by id, after Arm NN's `BackendRegistry`."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from armnn.plugins.registry.profiling import ProfilingService

BackendFactory = Callable[[], Any]

CPU_REF = "CpuRef"
"""The id of the built-in backend."""

_CPU_REF_CLASS = "armnn.reference:CpuRefBackend"
_CPU_REF_PRIORITY = -1_000_000
CORE_LOADED_AT = time.time_ns()


class _Contents:
    """Everything that `copy()` copies and `swapped()` puts aside."""

    def __init__(self) -> None:
        self.factories: dict[str, tuple[BackendFactory, int]] = {}
        self.allocators: dict[str, Any] = {}
        self.strategies: dict[str, Any] = {}
        self.model_formats: dict[str, str | None] = {}
        self.load_report: Any = None


class BackendRegistry:
    """Factories, allocators and memory optimizer strategies by backend id. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._contents = _Contents()
        self._put_aside: list[_Contents] = []
        self._profiling_service: ProfilingService | None = None

    def register(self, id: str, factory: BackendFactory, *, priority: int = 0) -> None:
        """Register a factory without calling it. A higher priority is preferred by default."""
        if not isinstance(id, str) or not id:
            raise _invalid_argument(f"A backend id must be a non-empty string, not {id!r}.")
        if not callable(factory):
            raise _invalid_argument(f"The factory of {id!r} must be callable, not {factory!r}.")
        if not isinstance(priority, int):
            raise _invalid_argument(f"The priority of {id!r} must be an int, not {priority!r}.")
        with self._lock:
            _add(self._contents.factories, id, (factory, priority), "factory")
        self._count("backends_registered")

    def deregister(self, id: str) -> None:
        """Drop a backend's factory, allocator and strategy. An absent id is no error."""
        with self._lock:
            # Kept until the lock is free: their finalizers are a backend's code.
            factory, _allocator, _strategy = (
                self._contents.factories.pop(id, None),
                self._contents.allocators.pop(id, None),
                self._contents.strategies.pop(id, None),
            )
            self._contents.model_formats.pop(id, None)
        if factory is not None:
            self._count("backends_deregistered")

    def get_factory(self, id: str) -> BackendFactory:
        """Return a backend's factory. An unknown id raises InvalidArgumentError."""
        return self._get(id)[0]

    def get_priority(self, id: str) -> int:
        """Return a backend's priority. An unknown id raises InvalidArgumentError."""
        return self._get(id)[1]

    def is_backend_registered(self, id: str) -> bool:
        """Tell whether the id has a factory."""
        return id in self

    def get_backend_ids(self) -> set[str]:
        """Return the registered ids."""
        with self._lock:
            return set(self._contents.factories)

    def get_backend_ids_as_string(self) -> str:
        """Return the registered ids, sorted and joined by commas."""
        return ", ".join(sorted(self.get_backend_ids()))

    def __contains__(self, id: object) -> bool:
        with self._lock:
            return id in self._contents.factories

    def __len__(self) -> int:
        with self._lock:
            return len(self._contents.factories)

    def __repr__(self) -> str:
        return f"<BackendRegistry [{self.get_backend_ids_as_string()}]>"

    def register_allocator(self, id: str, allocator: Any) -> None:
        """Let an allocator supply a backend's memory. The backend need not be registered."""
        with self._lock:
            _add(self._contents.allocators, id, allocator, "allocator")

    def get_allocators(self) -> dict[str, Any]:
        """Return a copy of the allocators by backend id."""
        with self._lock:
            return dict(self._contents.allocators)

    def deregister_allocator(self, id: str) -> None:
        """Drop a backend's allocator, if it has one."""
        with self._lock:
            _allocator = self._contents.allocators.pop(id, None)

    def register_memory_optimizer_strategy(self, id: str, strategy: Any) -> None:
        """Let a strategy lay out a backend's tensors. The backend need not be registered."""
        with self._lock:
            _add(self._contents.strategies, id, strategy, "memory optimizer strategy")

    def get_memory_optimizer_strategies(self) -> dict[str, Any]:
        """Return a copy of the strategies by backend id."""
        with self._lock:
            return dict(self._contents.strategies)

    def deregister_memory_optimizer_strategy(self, id: str) -> None:
        """Drop a backend's strategy, if it has one."""
        with self._lock:
            _strategy = self._contents.strategies.pop(id, None)

    def set_profiling_service(self, service: "ProfilingService | None") -> None:
        """Let a service count registrations and deregistrations. `None` removes it."""
        self._profiling_service = service

    def get_profiling_service(self) -> "ProfilingService | None":
        """Return the profiling service, if one is set."""
        return self._profiling_service

    def copy(self) -> "BackendRegistry":
        """Return an independent registry with the same entries and profiling service."""
        twin = BackendRegistry()
        with self._lock:
            twin._contents.factories.update(self._contents.factories)
            twin._contents.allocators.update(self._contents.allocators)
            twin._contents.strategies.update(self._contents.strategies)
            twin._contents.model_formats.update(self._contents.model_formats)
            twin._contents.load_report = self._contents.load_report
        twin._profiling_service = self._profiling_service
        return twin

    @contextmanager
    def registered(self, id: str, factory: BackendFactory, *, priority: int = 0) -> Iterator[Self]:
        """Register a backend for the length of a `with` block."""
        self.register(id, factory, priority=priority)
        try:
            yield self
        finally:
            self.deregister(id)

    @contextmanager
    def swapped(self) -> Iterator[Self]:
        """Empty the registry during a `with` block, for a test. `Session` loads nothing then."""
        with self._lock:
            self._put_aside.append(self._contents)
            self._contents = _Contents()
        try:
            yield self
        finally:
            with self._lock:
                _temporary, self._contents = self._contents, self._put_aside.pop()

    def _get(self, id: str) -> tuple[BackendFactory, int]:
        with self._lock:
            entry = self._contents.factories.get(id)
        if entry is None:
            from armnn.plugins.registry.names import did_you_mean

            suggestion = did_you_mean(str(id), self.get_backend_ids())
            raise _invalid_argument(
                f"No backend {id!r} is registered.{suggestion} "
                f"Registered: {self.get_backend_ids_as_string() or 'none'}."
            )
        return entry

    def _count(self, counter: str) -> None:
        service = self._profiling_service
        if service is not None:
            service.increment(counter)


# For the core alone. They are functions so that the documented class does not show them.


def is_built_in(registry: BackendRegistry, id: str) -> bool:
    """Tell whether the id belongs to the core's own CpuRef, and not to a replacement."""
    return registry._contents.factories.get(id, (None,))[0] is _create_cpu_ref


def replace_factory(registry: BackendRegistry, id: str, factory: BackendFactory) -> None:
    """Set a backend's factory, whether or not it has one, and keep its priority."""
    with registry._lock:
        # Kept until the lock is free: its finalizer is a backend's code.
        former = registry._contents.factories.get(id, (None, 0))
        registry._contents.factories[id] = (factory, former[1])


def by_priority(ids: set[str], get_priority: Callable[[str], int]) -> list[str]:
    """Return the ids in the default order: by falling priority, and with `CpuRef` last."""
    return sorted(ids, key=lambda id: (id == CPU_REF, -get_priority(id), id))


def get_model_format(registry: BackendRegistry, id: str) -> str | None:
    """Return the id of the parser whose models a backend is for, or None if it is for all."""
    return registry._contents.model_formats.get(id)


def set_model_format(registry: BackendRegistry, id: str, model_format: str | None) -> None:
    """Record the `MODEL_FORMAT` of a backend's entry module."""
    with registry._lock:
        registry._contents.model_formats[id] = model_format


def get_load_report(registry: BackendRegistry) -> Any:
    """Return the records of the latest load into the registry. There are none before the first."""
    return registry._contents.load_report or ()


def set_load_report(registry: BackendRegistry, report: Any) -> None:
    """Keep the loader's report in the registry, which copies and swaps it with the factories."""
    with registry._lock:
        registry._contents.load_report = report


def awaits_first_load(registry: BackendRegistry) -> bool:
    """Tell whether a session should load the installed backends into the registry."""
    with registry._lock:
        return registry._contents.load_report is None and not registry._put_aside


def _invalid_argument(message: str) -> Exception:
    from armnn.errors import InvalidArgumentError  # a warm start has no time for this import

    return InvalidArgumentError(message)


def _add(table: dict[str, Any], id: str, value: object, kind: str) -> None:
    if value is None:
        raise _invalid_argument(f"The {kind} of {id!r} must not be None.")
    if id in table:
        raise _invalid_argument(
            f"{id!r} is already registered with another {kind}. Deregister that one first."
        )
    table[id] = value


def _create_cpu_ref() -> Any:
    module, _, name = _CPU_REF_CLASS.partition(":")
    return getattr(import_module(module), name)()


_PROCESS_WIDE = BackendRegistry()
_PROCESS_WIDE.register(CPU_REF, _create_cpu_ref, priority=_CPU_REF_PRIORITY)
if sys.platform != "win32":  # a fork lacks the thread that may hold the lock
    os.register_at_fork(after_in_child=lambda: setattr(_PROCESS_WIDE, "_lock", threading.RLock()))


def backend_registry() -> BackendRegistry:
    """Return the process-wide backend registry. It starts with `CpuRef`."""
    return _PROCESS_WIDE
