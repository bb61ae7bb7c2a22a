"""One load into one registry: takes each candidate from discovery to its record."""

import logging
import sys
from collections.abc import Sequence

from armnn.errors import InvalidArgumentError
from armnn.loader import held, turns
from armnn.loader.cache import Cache
from armnn.loader.candidate import Candidate, Refusal, Selection
from armnn.loader.child import IMPORT
from armnn.loader.contract import Inspection
from armnn.loader.fingerprint import third_party_distribution_finders
from armnn.loader.guard import GuardedFactory
from armnn.loader.report import LoadRecord, LoadReport, LoadStatus
from armnn.loader.vetting import vet
from armnn.registry import BackendFactory, BackendRegistry
from armnn.registry.declarations import top_package

_inspected: dict[str, str] = {}
"""The module of each target that this process has run, and so needs no child for."""


class Admission:
    """Probes, imports, checks and registers candidates."""

    def __init__(
        self, registry: BackendRegistry, paths: Sequence[str] | None, isolate: str, timeout: float
    ) -> None:
        self._registry = registry
        self._paths = paths
        self._isolate = isolate
        self._timeout = timeout
        self._factories: dict[str, BackendFactory] = {}

    def run(self, selection: Selection) -> LoadReport:
        cache = Cache(self._paths)
        candidates = self._find_candidates(cache)
        selection.warn_of_unmatched_names(candidates)
        judged = [(each, _refusal_before_import(each, selection)) for each in candidates]
        deadly = self._vet([each.target for each, refusal in judged if not refusal], cache)
        records, details = [], []
        for candidate, refusal in judged:
            inspection = Inspection(candidate, cache)
            refusal = refusal or deadly.get(candidate.target) or self._admit(candidate, inspection)
            records.append(_record(candidate, inspection, refusal))
            details.append(refusal.details if refusal else "")
        cache.save()
        return LoadReport(records, self._registry, self._factories, details)

    def _find_candidates(self, cache: Cache) -> list[Candidate]:
        finders = third_party_distribution_finders()
        candidates = cache.candidates
        if candidates is None or _inspected:
            _forget_folder_listings()
        if candidates is None or finders:
            from armnn.loader.discovery import Discovery

            folders = sys.path if self._paths is None else self._paths
            discovery = Discovery([each for each in folders if isinstance(each, str)], finders)
            candidates = discovery.candidates
            cache.remember_candidates(candidates, discovery.metadata_files)
        return candidates

    def _vet(self, targets: Sequence[str], cache: Cache) -> dict[str, Refusal]:
        if self._isolate == "never":
            return {}
        refusals = vet(
            IMPORT,
            targets,
            cache,
            self._timeout,
            afresh=self._isolate == "always",
            already_running={target for target, name in _inspected.items() if name in sys.modules},
        )
        cache.save()  # before any backend's code runs here
        return refusals

    def _admit(self, candidate: Candidate, inspection: Inspection) -> Refusal | None:
        try:
            with turns.running(candidate.module), held.holding_back(candidate.module):
                _inspected[candidate.target] = candidate.module
                inspection.run()
            assert inspection.backend_id is not None
            self._register(candidate, inspection.backend_id, inspection)
        except Refusal as refusal:
            return refusal
        for backend_class in held.accept(candidate.module, inspection.backend_id):
            if backend_class.id != inspection.backend_id:
                self._register_declared(candidate, backend_class.id, backend_class)
        return None

    def _register(self, candidate: Candidate, backend_id: str, inspection: Inspection) -> None:
        guard = GuardedFactory(
            candidate, inspection.factory, self._paths, self._isolate, self._timeout
        )
        holder = self._claim(backend_id, guard, inspection.priority)
        if backend_id in self._factories or not _is_own(holder, candidate):
            raise _duplicate(backend_id, holder)
        if isinstance(holder, GuardedFactory) and self._isolate == "always":
            holder.arm(self._isolate, self._timeout)
        self._factories[backend_id] = holder

    def _register_declared(self, candidate: Candidate, backend_id: str, factory: type) -> None:
        if self._claim(backend_id, factory, 0) is factory:
            self._factories[backend_id] = factory
        else:
            logging.getLogger("armnn").warning(
                "%s registers a further backend %r by decorator, but that id is taken.",
                candidate.distribution,
                backend_id,
            )

    def _claim(self, backend_id: str, factory: BackendFactory, priority: int) -> BackendFactory:
        """Register the factory if the id is free, and return the factory that holds the id."""
        try:
            self._registry.register(backend_id, factory, priority=priority)
        except InvalidArgumentError:
            return self._registry.get_factory(backend_id)
        return factory


def _forget_folder_listings() -> None:
    """Let imports see what was just installed.

    `importlib.invalidate_caches` does too, but may import all of `importlib.metadata` for it.
    """
    for folder, finder in list(sys.path_importer_cache.items()):
        if finder is None:
            sys.path_importer_cache.pop(folder, None)
        elif hasattr(finder, "invalidate_caches"):
            finder.invalidate_caches()


def _refusal_before_import(candidate: Candidate, selection: Selection) -> Refusal | None:
    if reason := selection.reason_to_skip(candidate):
        return Refusal(LoadStatus.DISABLED, reason)
    if candidate.refused_as:
        return Refusal(LoadStatus(candidate.refused_as), candidate.refused_because)
    return None


def _is_own(factory: BackendFactory, candidate: Candidate) -> bool:
    """Tell whether a load registered this for the candidate, or its own decorator did."""
    if isinstance(factory, GuardedFactory):
        return factory.candidate.identity == candidate.identity
    is_class = isinstance(factory, type)
    return is_class and top_package(factory.__module__) == top_package(candidate.module)


def _duplicate(backend_id: str, holder: BackendFactory) -> Refusal:
    if isinstance(holder, GuardedFactory):
        winner = f"{holder.candidate.distribution} (entry point {holder.candidate.name})"
        remedy = "Uninstall one of the two, or name it in ARMNN_DISABLE_BACKENDS."
    else:
        is_built_in = top_package(getattr(holder, "__module__", None) or "") == "armnn"
        winner = "a backend built into armnn-core" if is_built_in else "the application"
        remedy = "Give this one another id, or uninstall it."
    return Refusal(LoadStatus.DUPLICATE, f"The id {backend_id!r} is taken by {winner}. {remedy}")


def _record(candidate: Candidate, inspection: Inspection, refusal: Refusal | None) -> LoadRecord:
    return LoadRecord(
        name=candidate.name,
        backend_id=inspection.backend_id,
        distribution=candidate.distribution,
        distribution_version=candidate.distribution_version,
        api_version=inspection.api_version,
        status=refusal.status if refusal else LoadStatus.LOADED,
        reason=str(refusal) if refusal else "",
    )
