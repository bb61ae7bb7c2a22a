"""The factory that takes a backend's place in a registry, and starts a worker for it."""

import logging
import pickle
import sys
from collections.abc import Mapping
from typing import Any

from armnn.errors import BackendUnavailableError, describe
from armnn.plugins.loader.guard import GuardedFactory
from armnn.plugins.registry import BackendRegistry, did_you_mean
from armnn.plugins.registry.backends import get_load_report, replace_factory
from armnn.plugins.registry.fingerprint import backend_fingerprint
from armnn.plugins.registry.operations import find_kernel_modules
from armnn.workers.keeper import Keeper
from armnn.workers.messages import Description, Recipe
from armnn.workers.process import WorkerProcess
from armnn.workers.proxy import Proxy, make_proxy
from armnn.workers.settings import Worker

_log = logging.getLogger("armnn")


class WorkerFactory:
    """Each call gives a proxy with a process of its own. The real factory is called only there."""

    def __init__(
        self,
        backend_id: str,
        worker: Worker,
        registry: BackendRegistry,
        *,
        reuses_processes: bool = False,
    ) -> None:
        """With `reuses_processes`, a closed network leaves its process to the next one."""
        self._worker = worker
        self._registry = registry
        self._id = backend_id
        self._reuses_processes = reuses_processes
        self._spares: list[WorkerProcess] = []

    def __call__(self) -> Proxy:
        return make_proxy(*self._start(self._spares if self._reuses_processes else None))

    def _armnn_fingerprint(self) -> str | None:
        """For the cache. Only the other interpreter knows what is installed there."""
        if self._worker.python is None:
            return backend_fingerprint(self._registry, self._id)
        try:
            keeper, _ = self._start(self._spares)
            fingerprint: str = keeper.call("fingerprint", read=str)
            keeper.stop()
        except BackendUnavailableError:
            return "unavailable"
        return fingerprint or None

    def _start(self, return_to: list[WorkerProcess] | None) -> tuple[Keeper, Description]:
        recipe = Recipe(self._id) if self._worker.python else self._write_recipe()
        keeper = Keeper(self._id, self._worker, self._spares, return_to)
        try:
            return keeper, keeper.call("create", recipe, read=Description.read, is_setup=True)
        except BaseException:
            keeper.stop()
            raise

    def _write_recipe(self) -> Recipe:
        """Say how the same interpreter gets the factory that this registry has."""
        registry, id = self._registry, self._id
        modules = find_kernel_modules(id)
        if id in registry.get_allocators() or id in registry.get_memory_optimizer_strategies():
            _log.warning("The worker of %r does not use the host's allocator or strategy.", id)
        if "__main__" in modules:
            _log.warning("The worker of %r lacks the kernels that the main script declared.", id)
        # The backend's own come when its factory imports them, and no sooner.
        factory: Any = registry.get_factory(id)
        own = getattr(factory, "entry_module", "armnn").partition(".")[0]
        others = sorted(m for m in modules - {"__main__", ""} if m.partition(".")[0] != own)
        if isinstance(factory, GuardedFactory):
            return Recipe(id, distribution=factory.candidate.distribution, modules=others)
        try:
            if getattr(factory, "__module__", None) == "__main__":
                raise pickle.PicklingError("it is defined in the main script")
            return Recipe(id, pickled_factory=pickle.dumps(factory), modules=others)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise BackendUnavailableError(
                f"a worker cannot be told its factory ({describe(error)}). Define that at the top "
                f"level of a module that {sys.executable} can import"
            ) from error


def replace_factories(registry: BackendRegistry, workers: Mapping[str, Worker]) -> BackendRegistry:
    """Return a copy of the registry with a `WorkerFactory` for each worker."""
    original, replaced = registry._without_workers(), registry.copy()
    replaced._original, replaced._workers = original, {**registry._workers, **workers}
    for id, worker in workers.items():
        if id in original or worker.python is not None:
            replace_factory(replaced, id, WorkerFactory(id, worker, original))
        elif not any(id in (each.name, each.backend_id) for each in get_load_report(original)):
            guess = did_you_mean(id, original.get_backend_ids())
            _log.warning("A worker is wanted for %r, which is no backend.%s", id, guess)
    return replaced


def move_into_reused_workers(registry: BackendRegistry, backend_id: str, worker: Worker) -> None:
    """For the kit, whose thousands of networks cannot each wait for a new process."""
    factory = WorkerFactory(backend_id, worker, registry.copy(), reuses_processes=True)
    replace_factory(registry, backend_id, factory)
    registry._workers[backend_id] = worker
