"""A session's backends, of which some live in workers."""

import logging
import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

from armnn.backend import Backend
from armnn.errors import BackendUnavailableError, describe
from armnn.plugins.loader.guard import GuardedFactory
from armnn.plugins.registry import BackendRegistry, did_you_mean
from armnn.plugins.registry.backends import get_load_report
from armnn.plugins.registry.operations import find_kernel_modules
from armnn.runtime import BackendPool
from armnn.runtime.failures import blaming
from armnn.workers.keeper import CLOSING_SECONDS, Keeper
from armnn.workers.messages import Description, Recipe
from armnn.workers.process import WorkerDiedError, WorkerProcess
from armnn.workers.proxy import Proxy, make_proxy
from armnn.workers.settings import Worker

_log = logging.getLogger("armnn")


class WorkerPool(BackendPool):
    """Creates a proxy for each backend that has a worker. The real factory is called only there."""

    def __init__(self, registry: BackendRegistry, workers: Mapping[str, Worker]) -> None:
        super().__init__(registry)
        self._workers = {id: w for id, w in workers.items() if id in registry or w.python}
        self._spares: dict[str, list[WorkerProcess]] = {id: [] for id in self._workers}
        self._keepers: WeakSet[Keeper] = WeakSet()
        self._reusers: list[object] = []  # a token for each open `reusing` block
        self._is_closed = False
        for id in workers.keys() - self._workers.keys():
            if not any(id in (each.name, each.backend_id) for each in get_load_report(registry)):
                guess = did_you_mean(id, registry.get_backend_ids())
                _log.warning("A worker is wanted for %r, which is no backend.%s", id, guess)

    def __contains__(self, backend_id: str) -> bool:
        return backend_id in self._workers or backend_id in self.registry

    def get_backend_ids(self) -> set[str]:
        return self.registry.get_backend_ids().union(self._workers)

    def create(self, backend_id: str) -> Backend:
        if backend_id not in self._workers:
            return super().create(backend_id)
        worker = self._workers[backend_id]
        recipe = Recipe(backend_id) if worker.python else self._write_recipe(backend_id)
        keeper = Keeper(backend_id, worker, self._spares[backend_id])
        self._keepers.add(keeper)
        try:
            description = keeper.call("create", recipe, read=Description.read, is_setup=True)
        except BaseException:
            keeper.stop()
            self._end_spares()
            raise
        return make_proxy(keeper, description)

    def fingerprint(self, backend_id: str) -> str | None:
        """Only another interpreter knows what is installed there."""
        if backend_id not in self._workers or self._workers[backend_id].python is None:
            return super().fingerprint(backend_id)
        try:
            proxy = self.create(backend_id)
            assert isinstance(proxy, Proxy)
            try:
                return proxy.keeper.call("fingerprint", read=str) or None
            finally:
                self.release(proxy)
        except BackendUnavailableError:
            return "unavailable"

    def release(self, backend: Backend) -> None:
        if isinstance(backend, Proxy):
            try:
                with blaming(backend.id, "to unload"):
                    backend.stop()
            finally:
                self._end_spares()

    @contextmanager
    def reusing(self) -> Iterator[None]:
        self._reusers.append(token := object())
        try:
            yield
        finally:
            self._reusers.remove(token)
            self._end_spares()

    def close(self) -> None:
        self._is_closed = True
        for keeper in list(self._keepers):
            keeper.hurry()
        self._end_spares()

    def _end_spares(self) -> None:
        if self._reusers and not self._is_closed:
            return
        for backend_id, spares in self._spares.items():
            with suppress(IndexError):
                while True:
                    _end(backend_id, spares.pop())

    def _write_recipe(self, id: str) -> Recipe:
        """Say how the same interpreter gets the factory that this registry has."""
        registry = self.registry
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


def _end(backend_id: str, process: WorkerProcess) -> None:
    try:
        if process.is_alive:
            process.exit(CLOSING_SECONDS)
        else:
            process.end()
    except WorkerDiedError as death:
        _log.warning("Backend %r did not end well: %s", backend_id, death)
