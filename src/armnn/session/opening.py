"""Gets from a model, a cache entry or a saved plan to a loaded network."""

import logging
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from armnn.errors import BackendUnavailableError, ExecutionError, InvalidArgumentError
from armnn.ir.plan import Plan, Request
from armnn.plugins.loader import ensure_loaded, find_rejection
from armnn.plugins.registry import BackendRegistry, ProfilingService, backend_registry
from armnn.plugins.signals import passing_signal_errors
from armnn.runtime import BoundPlan, ListedBackends, LoadedNetwork, LoadSettings, Profile
from armnn.runtime.blame import AbsentDeviceError
from armnn.runtime.selection import list_backends
from armnn.runtime.watching import Watcher
from armnn.session.arguments import Arguments
from armnn.session.compiling import compile_graph, compile_model, log_warnings
from armnn.session.restoring import find_difference, restore

if TYPE_CHECKING:
    from armnn.compile.formats import ModelSource
    from armnn.session.caching import CacheSlot
    from armnn.session.verifying import Verification
    from armnn.workers import WorkersArgument

_log = logging.getLogger("armnn")

CacheArgument = bool | str | os.PathLike[str] | None


def is_caching(cache: CacheArgument) -> bool:
    return bool(os.environ.get("ARMNN_NETWORK_CACHE") if cache is None else cache)


class Opened(NamedTuple):
    plan: Plan
    network: LoadedNetwork


class Opener:
    """Holds what stays the same while one way after another is tried."""

    def __init__(
        self,
        registry: BackendRegistry | None = None,
        *,
        strict: bool = False,
        cache: CacheArgument = False,
        profile: bool = False,
        fallback: bool = False,
        observers: Iterable[object] = (),
        workers: "WorkersArgument" = None,
        verify: bool | int = False,
        checks_symbols: bool = True,
        service: ProfilingService | None = None,
    ) -> None:
        if not isinstance(cache, bool | str | os.PathLike | None):
            raise InvalidArgumentError(f"cache is True, False or a folder, not {cache!r}")
        self.is_caching = is_caching(cache)
        self._cache = cache
        if isinstance(observers, Iterator):
            observers = list(observers)
        self._observers = observers
        watcher = Watcher(observers) if observers else None
        if registry is None:
            ensure_loaded(observers)
            registry = backend_registry()
        if workers is not None or os.environ.get("ARMNN_WORKERS"):
            from armnn.workers import with_workers

            registry = with_workers(registry, workers)
        self.registry = registry
        self.strict = strict
        self._excluded: dict[str, str] = {}
        service = service or registry.get_profiling_service()
        if profile and service is None:
            service = ProfilingService()
        self._plain_settings = LoadSettings(
            compile_graph,
            fallback=fallback,
            checks_symbols=checks_symbols,
            service=service,
            profile=Profile(service) if profile and service else None,
            watcher=watcher,
        )
        self.verification: Verification | None = None
        if verify is not False:
            from armnn.session import verifying

            self.verification = verifying.Verification(verify, self._plain_settings, observers)

    @property
    def _settings(self) -> LoadSettings:
        return self.verification.settings if self.verification else self._plain_settings

    def list_backends(self, request: Request) -> ListedBackends:
        for id in request.backends if self._observers else ():
            if id in self.registry and (
                record := find_rejection(self.registry, id, self._observers)
            ):
                self._excluded[id] = str(record.reason)
        return ListedBackends(
            request, self.registry, strict=self.strict, excluded=dict(self._excluded)
        )

    @passing_signal_errors()
    def open_model(self, source: "ModelSource", request: Request) -> Opened:
        backends = self.list_backends(request)
        if (slot := self._find_slot(source, backends)) is None:
            from armnn.compile.formats import load_model

            return self.load(compile_model(load_model(source), backends))
        if verification := self.verification:
            verification.slot = slot
        if bound := slot.read(backends):
            if verification and slot.verified:
                verification.runs_left = slot.verified["runs_left"]
            try:
                opened = self.load(bound)
            except ExecutionError as error:
                _log.debug("The cached network does not load, and is compiled anew: %s", error)
            else:
                log_warnings(bound.plan)
                if verification and slot.verified:
                    verification.recall(slot.verified)
                return opened
        if verification:
            verification.runs_left = verification.runs
        backends.stop_workers()
        backends = self.list_backends(request)
        bound = compile_model(slot.load_model(), backends, wants_bytes=True)
        if not backends.interface_faults:  # their warnings must go on until they are mended
            slot.write(bound.plan)
        elif verification:
            verification.slot = None
        return self.load(bound)

    @passing_signal_errors()
    def open_plan(self, plan: Plan, arguments: Arguments, label: str) -> Opened:
        """Load a plan that was made earlier, or if it does not hold here, the model in it."""
        request = arguments.to_request(self.registry, self.strict, plan.request)
        backends = self.list_backends(request)
        try:
            if (argument := find_difference(plan, backends)) is None:
                bound = restore(plan, backends)
                opened = Opened(bound.plan, LoadedNetwork(bound, self._settings))
                log_warnings(plan)
                return opened
            reason = f"It was compiled with other {argument}."
        except (BackendUnavailableError, ExecutionError) as error:
            if self.strict:
                message = f"{label} cannot be loaded as it was compiled. {error}"
                kind = ExecutionError if type(error) is ExecutionError else BackendUnavailableError
                raise kind(message) from error.__cause__
            if isinstance(error, AbsentDeviceError):
                self._excluded[error.backend_id] = str(error.__cause__)
            reason = str(error)
            if not arguments.names_backends and len(self.registry):
                others = list_backends(None, self.registry)
                request = request._replace(
                    backends=tuple(dict.fromkeys((*request.backends, *others)))
                )
        backends.stop_workers()
        _log.warning("%s is placed and compiled anew. %s", label, reason)
        from armnn.compile.formats.model import model_of

        for name, size in plan.request.dims.items():
            if request.dims[name] != size:
                raise InvalidArgumentError(
                    f"{label} has the dimension {name!r} fixed at {size}. "
                    f"For {request.dims[name]}, compile the ONNX model again."
                )
        return self.open_model(model_of(plan, label), _without_spent_hints(plan, request))

    def load(self, bound: BoundPlan) -> Opened:
        """Load a plan. A backend that now finds its device absent is skipped like any other."""
        while True:
            try:
                return Opened(bound.plan, LoadedNetwork(bound, self._settings))
            except AbsentDeviceError as error:
                if self.strict or error.backend_id in self._excluded:
                    raise
                self._excluded[error.backend_id] = str(error.__cause__)
            from armnn.compile.formats.model import model_of

            request = _without_spent_hints(bound.plan, bound.plan.request)
            bound = compile_model(model_of(bound.plan), self.list_backends(request))

    def _find_slot(self, source: "ModelSource", backends: ListedBackends) -> "CacheSlot | None":
        if not self.is_caching:
            return None
        from armnn.session.caching import CacheSlot

        folder = None if isinstance(self._cache, bool) else self._cache
        checked_runs = self.verification.runs if self.verification else 0
        return CacheSlot.find(folder, source, backends, checked_runs)


def _without_spent_hints(plan: Plan, request: Request) -> Request:
    """Drop the hints on layers that the plan's model has lost, to folding or to `outputs`."""
    spent = plan.request.hints.keys() - {placed.layer for placed in plan.placement}
    return request._replace(hints={n: id for n, id in request.hints.items() if n not in spent})
