"""Lists the backends for a drop-in, from their entry modules and without starting them."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from armnn.dropin.settings import user_keywords
from armnn.errors import ArmNNError
from armnn.plugins.loader import ensure_loaded
from armnn.plugins.registry import CPU_REF, BackendRegistry, backend_registry, environment_list
from armnn.plugins.registry.backends import by_priority, get_model_format


def default_backends() -> list[str]:
    """Return the backends that take any model, by falling priority and with `CpuRef` last."""
    registry = _registry_of(user_keywords())
    return [id for id in _ids_by_priority(registry) if get_model_format(registry, id) is None]


def is_backend(name: str) -> bool:
    """Tell whether the name is the id of a registered backend, or of one in a worker."""
    keywords = user_keywords()
    return name in _registry_of(keywords) or name in _workers_of(keywords)


class BackendList:
    """The backends for one model, and where the program's engine stands among them."""

    def __init__(
        self, keywords: Mapping[str, Any], engine: str, before: Sequence[str], after: Sequence[str]
    ) -> None:
        """`before` and `after` are the backends that the program itself names around its engine."""
        self._registry = _registry_of(keywords)
        self.workers = _workers_of(keywords)
        engines = {id: self.declared(id, "ENGINE") for id in _ids_by_priority(self._registry)}
        default = [
            id
            for id, wrapped in engines.items()
            if wrapped == engine or get_model_format(self._registry, id) is None
        ]
        self.engine_backend = next((id for id in default if engines[id] == engine), None)
        """The id of the backend that wraps the engine, if one is installed."""

        chosen = list(keywords.get("backends") or environment_list("ARMNN_BACKENDS"))
        self.is_named = bool(chosen or before or after)
        """Whether the user or the program has named backends."""
        # Without a backend of its own, the engine still goes before the slow reference.
        place = self.engine_backend or (None if chosen else CPU_REF)
        if not chosen and (before or after) and self.engine_backend:
            chosen = [self.engine_backend, *after, CPU_REF]
        elif not chosen:  # a program that was written for one engine does not start on another
            chosen = sorted(
                default, key=lambda id: (id == CPU_REF, engines[id] not in (None, engine))
            )
        self.ids = list(dict.fromkeys([*before, *chosen, *after]))

        self.has_engine = place in self.ids
        self.ahead = self.ids[: self.ids.index(place)] if place in self.ids else self.ids
        """The backends that are asked before the engine."""
        self.unknown = [id for id in self.ids if id not in self._registry]

    def declared(self, backend_id: str, name: str) -> Any:
        """Return a constant of a backend's entry module, or `None`."""
        factory = self._registry.get_factory(backend_id) if backend_id in self._registry else None
        return getattr(sys.modules.get(getattr(factory, "entry_module", "")), name, None)

    def describe_kernels_ahead(self, options: Mapping[str, Mapping[str, Any]]) -> list[Any] | None:
        """Return all that decides which layers the backends before the engine take.

        It is `None` unless they are installed backends of kernels that start in this process. What
        a compiler takes also depends on its device, and on failures that may pass.
        """
        from armnn.backend import CompilerBackend
        from armnn.plugins.registry.fingerprint import backend_fingerprint, core_fingerprint
        from armnn.runtime import BackendPool
        from armnn.runtime.selection import started_alone

        facts: list[Any] = [core_fingerprint()]
        for id in self.ahead:
            if id in self.workers or not (code := backend_fingerprint(self._registry, id)):
                return None
            try:
                with started_alone(id, BackendPool(self._registry), options) as backend:
                    if isinstance(backend, CompilerBackend):
                        return None
            except ArmNNError:
                return None
            facts.append([id, code, repr(options.get(id))])
        return facts if all(facts) else None

    def thread_options(self, ids: Sequence[str], threads: int) -> dict[str, dict[str, Any]]:
        """Return the options that limit these backends to the program's number of threads."""
        names = {id: self.declared(id, "THREADS_OPTION") for id in ids if threads > 0}
        return {id: {name: threads} for id, name in names.items() if name}


def _registry_of(keywords: Mapping[str, Any]) -> BackendRegistry:
    registry: BackendRegistry | None = keywords.get("registry")
    if registry is None:
        ensure_loaded(keywords.get("observers", ()))
        registry = backend_registry()
    return registry


def _workers_of(keywords: Mapping[str, Any]) -> list[str]:
    return list(keywords.get("workers", environment_list("ARMNN_WORKERS")))


def _ids_by_priority(registry: BackendRegistry) -> list[str]:
    return by_priority(registry.get_backend_ids(), registry.get_priority)
