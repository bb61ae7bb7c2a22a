"""Checks a session's arguments, and fills in what the caller left out."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from armnn.errors import InvalidArgumentError
from armnn.ir.plan import Request
from armnn.ir.plan.cache import NetworkCache
from armnn.plugins.loader import ensure_loaded
from armnn.plugins.registry import BackendRegistry, backend_registry, environment_list, split_names
from armnn.runtime import BackendPool
from armnn.runtime.selection import list_backends

if TYPE_CHECKING:
    from armnn.workers import Worker, WorkersArgument

_log = logging.getLogger("armnn")


CacheArgument = bool | str | os.PathLike[str] | None


class Environment(NamedTuple):
    """The arguments that say where backends come from."""

    registry: BackendRegistry | None = None  # None for the process-wide one
    workers: "Mapping[str, Worker] | None" = None
    strict: bool = False

    @classmethod
    def read(
        cls, registry: BackendRegistry | None, workers: "WorkersArgument", strict: bool = False
    ) -> Self:
        if workers is None and not os.environ.get("ARMNN_WORKERS"):
            return cls(registry, None, strict)
        from armnn.workers import read_workers

        return cls(registry, read_workers(workers), strict)

    def has_backends_of(self, other: "Environment") -> bool:
        ours, theirs = (
            backend_registry() if e.registry is None else e.registry for e in (self, other)
        )
        return ours is theirs and (self.workers or {}) == (other.workers or {})

    def create_pool(self, observers: Iterable[object] = ()) -> BackendPool:
        """Return a new pool. The installed backends are loaded if nobody has loaded them."""
        registry = self.registry
        if registry is None:
            ensure_loaded(observers)
            registry = backend_registry()
        if not self.workers:
            return BackendPool(registry)
        from armnn.workers.pool import WorkerPool

        return WorkerPool(registry, self.workers)


def is_caching(cache: CacheArgument) -> bool:
    if not isinstance(cache, bool | str | os.PathLike | None):
        raise InvalidArgumentError(f"cache is True, False or a folder, not {cache!r}")
    return bool(os.environ.get("ARMNN_NETWORK_CACHE") if cache is None else cache)


def open_cache(cache: CacheArgument) -> NetworkCache | None:
    return NetworkCache(None if isinstance(cache, bool) else cache) if is_caching(cache) else None


def as_list(values: Any) -> Any:
    """Return a list for an iterator, which can be read only once, and anything else as it is."""
    return list(values) if isinstance(values, Iterator) else values


class Arguments(NamedTuple):
    """The arguments that decide a plan, in plain types. What is `None` or empty was left out."""

    backends: tuple[str, ...] | None
    options: dict[str, dict[str, Any]]
    hints: dict[str, str]
    dims: dict[str, int]
    outputs: tuple[str, ...] | None
    trust: tuple[str, ...] | bool | None
    import_enabled: bool

    @classmethod
    def read(
        cls,
        backends: str | Iterable[str] | None = None,
        *,
        options: Mapping[str, Mapping[str, Any]] | None = None,
        hints: Mapping[str, str] | None = None,
        dims: Mapping[str, int] | None = None,
        outputs: str | Iterable[str] | None = None,
        trust: bool | str | Iterable[str] | None = None,
        import_enabled: bool = True,
    ) -> Self:
        if outputs is not None:
            outputs = _names("outputs", [outputs] if isinstance(outputs, str) else outputs)
            if not outputs:
                raise InvalidArgumentError("outputs is empty. Name at least one value.")
        if isinstance(trust, str):
            trust = split_names(trust)
        return cls(
            backends=None
            if backends is None
            else tuple(list_backends(backends, BackendRegistry())),
            options={
                id: _as_dict(f"options[{id!r}]", values)
                for id, values in _as_dict("options", options).items()
            },
            hints=_as_dict("hints", hints),
            dims=_as_dict("dims", dims),
            outputs=outputs,
            trust=trust if trust is None or isinstance(trust, bool) else _names("trust", trust),
            import_enabled=bool(import_enabled),
        )

    @property
    def names_backends(self) -> bool:
        return self.backends is not None or bool(environment_list("ARMNN_BACKENDS"))

    def to_request(
        self,
        registry: BackendRegistry | BackendPool,
        strict: bool,
        saved: Request | None = None,
        model_format: str | None = None,
    ) -> Request:
        """Return the request. What was left out is taken from that of a saved network."""
        if saved is None or self.names_backends:
            listed = tuple(list_backends(self.backends, registry, model_format))
        else:
            listed = saved.backends
        saved = saved or Request(listed)
        trust = saved.trust if self.trust is None else self.trust
        named_as_trusted = self.trust if isinstance(self.trust, tuple) else ()
        _check_listed("options name", self.options, listed, strict)
        _check_listed("hints name", self.hints.values(), listed, strict)
        _check_listed("argument trust names", named_as_trusted, listed, strict)
        options = {
            id: {**saved.options.get(id, {}), **self.options.get(id, {})}
            for id in listed
            if id in saved.options or id in self.options
        }
        hints = {**saved.hints, **self.hints}
        return saved._replace(
            backends=listed,
            options=options,
            hints={layer: id for layer, id in hints.items() if id in listed},
            dims={**saved.dims, **self.dims},
            outputs=self.outputs or saved.outputs,
            trust=tuple(id for id in listed if trust is True or id in (trust or ())),
            import_enabled=self.import_enabled and saved.import_enabled,
        )


def _as_dict(keyword: str, value: Mapping[str, Any] | None) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InvalidArgumentError(f"{keyword} is a dict, not {value!r}")
    return dict(value or {})


def _names(keyword: str, value: Iterable[str]) -> tuple[str, ...]:
    names = tuple(value) if isinstance(value, Iterable) else (None,)
    if not all(isinstance(name, str) for name in names):
        raise InvalidArgumentError(f"{keyword} is a list of names, not {value!r}")
    return tuple(dict.fromkeys(map(str, names)))


def _check_listed(naming: str, named: Iterable[str], listed: Sequence[str], strict: bool) -> None:
    for backend_id in dict.fromkeys(map(str, named)):
        if backend_id not in listed:
            message = (
                f"The {naming} the backend {backend_id!r}, "
                f"which is not among the listed ones ({', '.join(listed)})."
            )
            if strict:
                raise InvalidArgumentError(message)
            _log.warning("%s They are ignored.", message)
