"""From the user's list of ids to backends that are ready to claim layers."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import MappingProxyType
from typing import Any

from armnn.backend import Backend, CompilerBackend, LayerSupport, Support
from armnn.backend.tracebacks import log_traceback
from armnn.backend.traits import traits_of
from armnn.errors import (
    BackendUnavailableError,
    InvalidArgumentError,
    describe,
)
from armnn.ir.graph import Layer
from armnn.ir.plan import Constraints, Request
from armnn.ir.plan.records import VERSION_SEPARATOR
from armnn.plugins.loader import find_rejection
from armnn.plugins.loader.guard import GuardedFactory
from armnn.plugins.registry import (
    BackendRegistry,
    did_you_mean,
    environment_list,
    split_names,
)
from armnn.plugins.registry.backends import by_priority, get_model_format
from armnn.runtime.pool import BackendPool

_log = logging.getLogger("armnn")


class _UnknownBackendError(BackendUnavailableError, InvalidArgumentError):
    """The id may be a typing error, or its distribution may be missing."""


class ListedBackends:
    """The backend instances of one plan. Each is started, and imports its engine, on demand.

    One that cannot be used is skipped with a warning, or with `strict` is an error.
    """

    def __init__(
        self,
        request: Request,
        pool: BackendPool,
        constraints: Constraints = Constraints(),  # noqa: B008
        *,
        strict: bool = False,
    ) -> None:
        self.request = request
        self.pool = pool
        self.constraints = constraints
        self.strict = strict
        self._excluded = constraints.on_backends
        self.started: dict[str, Backend] = {}
        self._created: dict[str, Backend] = {}  # with those that then failed to start
        self.asked: set[str] = set()  # those whose answers have shaped the plan
        self.skipped: dict[str, BackendUnavailableError] = {}
        self.interface_faults: list[str] = []  # where a backend broke a rule and was passed over
        self.compile_failures: list[tuple[str, str, str]] = []  # a backend, an operator, the reason
        self._supports: dict[str, LayerSupport] = {}
        self._unreported: list[BackendUnavailableError] = []

    def start(self, backend_id: str) -> Backend:
        """Return the backend with its options set, or raise `BackendUnavailableError`."""
        if backend_id not in self.started:
            if exclusion := self._excluded.get(backend_id):
                raise _unavailable(backend_id, BackendUnavailableError(exclusion.reason))
            if backend_id not in self.pool:
                raise _explain_absence(backend_id, self.pool.registry)
            try:
                backend = self._created[backend_id] = self.pool.create(backend_id)
            except BackendUnavailableError as error:
                raise _unavailable(backend_id, error) from error
            options = self.request.options.get(backend_id, {})
            _check_options(backend, options)
            with self._starting(backend_id):
                backend.options = MappingProxyType({**backend.default_options, **options})
                if isinstance(backend, CompilerBackend):
                    backend.trusted = backend_id in self.request.trust
            self.started[backend_id] = backend
        return self.started[backend_id]

    def get_target(self, backend_id: str) -> str | None:
        """Return what a backend's compiled parts depend on, or `None` if it makes none."""
        backend = self.start(backend_id)
        if not isinstance(backend, CompilerBackend):
            return None
        with self._starting(backend_id):
            target: object = backend.get_target()
            if not isinstance(target, str):
                raise BackendUnavailableError(f"its get_target returned {target!r}, not a str")
        if traits_of(backend).target_covers_version:
            return target
        # Not from the load report, which a later load with `only=` replaces.
        registry = self.pool.registry
        factory = registry.get_factory(backend_id) if backend_id in registry else None
        if isinstance(factory, GuardedFactory):
            return f"{target}{VERSION_SEPARATOR}{factory.candidate.distribution_version}"
        return target

    def is_usable(self, backend_id: str) -> bool:
        """Tell whether the backend can be asked about layers."""
        if backend_id not in self._supports and backend_id not in self.skipped:
            self._prepare_or_skip(backend_id)
            self._report_skipped()
        return backend_id in self._supports

    def start_those_due(self) -> None:
        """Start the first usable backend, and those whose faults the user must hear of at once."""
        request = self.request
        for id in request.backends:
            is_due = self.strict or not self._supports or id in request.options
            if is_due or id in request.hints.values() or id not in self.pool:
                self._prepare_or_skip(id)
        if not self._supports:
            skipped = list(self.skipped.values())
            if len(skipped) == 1:
                raise skipped[0]
            reasons = " ".join(map(str, skipped))
            raise BackendUnavailableError(f"No listed backend is left. {reasons}")
        self._report_skipped()

    def ask(self, backend_id: str, layer: Layer) -> Support:
        """Ask a usable backend about a layer. A broken answer is a refusal."""
        self.asked.add(backend_id)
        try:
            answer: object = self._supports[backend_id].is_layer_supported(layer)
        except Exception as error:
            log_traceback(backend_id, f"to decide on layer {layer.name!r}", error)
            reason = f"its support query raised {describe(error)}"
        else:
            if isinstance(answer, Support):
                is_trusted = answer.is_doubtful and backend_id in self.request.trust
                return Support.yes() if is_trusted else answer
            reason = f"its support query returned {answer!r}, not an armnn.Support"
        self.interface_faults.append(f"{backend_id}: {reason}")
        return Support.no(reason)

    def prepare(self, backend_id: str) -> None:
        """Make a backend ready to be asked about layers, or raise `BackendUnavailableError`."""
        if backend_id not in self._supports:
            backend = self.start(backend_id)
            with self._starting(backend_id):
                support = backend.get_layer_support()
            self.get_target(backend_id)
            self._supports[backend_id] = support

    def take_over(self, other: "ListedBackends") -> bool:
        """Continue with the other's instances, or release them if they do not fit this request."""
        then, now = other.request, self.request
        fits = self._excluded.keys().isdisjoint(other.started) and all(
            (id in then.trust) == (id in now.trust)
            and then.options.get(id, {}).keys() == now.options.get(id, {}).keys()
            and all(
                now.options[id][key] is value for key, value in then.options.get(id, {}).items()
            )
            for id in other.started
            if id in now.backends
        )
        if fits:
            self.started, self._created = other.started, other._created
        else:
            other.release()
        return fits

    def release(self) -> None:
        """Give the instances back to the pool."""
        with ExitStack() as releases:
            while self._created:
                releases.callback(self.pool.release, self._created.popitem()[1])

    def hand_over(self, ids: Collection[str], releases: ExitStack) -> dict[str, Backend]:
        """Return these instances, which `releases` will give back. The others are released now."""
        try:
            backends = {id: self.start(id) for id in ids}
            for id in ids:
                releases.callback(self.pool.release, self._created.pop(id))
        finally:
            self.release()
        return backends

    def _prepare_or_skip(self, backend_id: str) -> None:
        try:
            if backend_id not in self.skipped:
                self.prepare(backend_id)
        except BackendUnavailableError as error:
            # In a run-only install, a backend that has lost some layers cannot compile the rest.
            has_lost_layers = any(each.backend == backend_id for each in self.constraints.on_layers)
            if self.strict and not (has_lost_layers and isinstance(error.__cause__, ImportError)):
                raise
            self.skipped[backend_id] = error
            if not (backend_id in self._excluded and self._excluded[backend_id].is_silent):
                self._unreported.append(error)

    def _report_skipped(self) -> None:
        while self._unreported:
            _log.warning("%s It is skipped.", self._unreported.pop(0))

    @contextmanager
    def _starting(self, backend_id: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.request.options.get(backend_id) and isinstance(error, InvalidArgumentError):
                raise
            log_traceback(backend_id, "to start", error)
            raise _unavailable(backend_id, error) from error


@contextmanager
def started_alone(
    backend_id: str, pool: BackendPool, options: Mapping[str, Mapping[str, Any]]
) -> Iterator[Backend]:
    """Start a backend as a session would, or raise `BackendUnavailableError`."""
    backends = ListedBackends(Request((backend_id,), options), pool)
    try:
        backends.prepare(backend_id)
        yield backends.start(backend_id)
    finally:
        backends.release()


def list_backends(
    backends: str | Iterable[str] | None,
    registry: BackendRegistry | BackendPool,
    model_format: str | None = None,
) -> list[str]:
    """Return the ids to try, in order of preference.

    By default, a backend that is for the models of one parser is listed only for those.
    """
    if backends is None:
        own = registry.registry if isinstance(registry, BackendPool) else registry
        ids = registry.get_backend_ids()
        backends = environment_list("ARMNN_BACKENDS") or by_priority(
            {id for id in ids if get_model_format(own, id) in (None, model_format)},
            registry.get_priority,
        )
        if not backends:
            raise BackendUnavailableError("No backend is registered.")
    elif isinstance(backends, str):
        backends = split_names(backends)
    listed = list(backends) if isinstance(backends, Iterable) else []
    if not listed or not all(isinstance(id, str) for id in listed):
        raise InvalidArgumentError(
            f"backends is a list of ids, such as ['CpuRef'], not {backends!r}"
        )
    return list(dict.fromkeys(listed))


def _unavailable(backend_id: str, cause: Exception) -> BackendUnavailableError:
    return BackendUnavailableError(
        f"Backend {backend_id!r} is unavailable: {describe(cause).rstrip('.')}."
    )


def _check_options(backend: Backend, options: Mapping[str, Any]) -> None:
    for key in options:
        if key not in backend.default_options:
            raise InvalidArgumentError(
                f"Backend {backend.id!r} has no option {key!r}. "
                f"Its options are: {', '.join(backend.default_options) or 'none'}."
            )


def _explain_absence(backend_id: str, registry: BackendRegistry) -> BackendUnavailableError:
    record = find_rejection(registry, backend_id)
    if record is not None:
        return BackendUnavailableError(
            f"Backend {backend_id!r} was rejected by the loader ({record.status}): "
            f"{str(record.reason).rstrip('.')}."
        )
    return _UnknownBackendError(
        f"Backend {backend_id!r} is unknown; "
        f"registered are: {registry.get_backend_ids_as_string() or 'none'}."
        + (did_you_mean(backend_id, registry.get_backend_ids()) or " Install its distribution.")
    )
