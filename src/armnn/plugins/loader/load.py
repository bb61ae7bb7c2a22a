"""Takes each backend or parser from its entry point to a registry."""

import logging
import os
import sys
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

from armnn.plugins import python_signal_handlers
from armnn.plugins.loader.cache import Cache, third_party_distribution_finders
from armnn.plugins.loader.contract import EntryModule
from armnn.plugins.loader.guard import GuardedFactory
from armnn.plugins.loader.lock import IMPORT, load_lock
from armnn.plugins.loader.markers import Marker
from armnn.plugins.loader.report import (
    BACKEND,
    PARSER,
    Candidate,
    LoadReport,
    ParserReport,
    Refusal,
)
from armnn.plugins.registry import BackendFactory, BackendRegistry, backend_registry
from armnn.plugins.registry.backends import (
    awaits_first_load,
    get_load_report,
    set_load_report,
    set_model_format,
)
from armnn.plugins.registry.declarations import pending, top_package

if TYPE_CHECKING:
    from armnn.plugins.loader.probe import Probe
    from armnn.plugins.loader.records import LoadRecord
    from armnn.plugins.loader.selection import Selection

DEFAULT_TIMEOUT = 30.0

_logger = logging.getLogger("armnn")
_imported: dict[str, str] = {}
"""The module of each probe target that this process has already run, and so need not probe."""
_parsers = BackendRegistry()
"""Holds the parsers' factories, so that each is probed only once in a process."""


def load_dynamic_backends(
    registry: BackendRegistry | None = None,
    *,
    paths: "Iterable[str | os.PathLike[str]] | str | os.PathLike[str] | None" = None,
    only: Iterable[str] | None = None,
    disable: Iterable[str] | None = None,
    strict: bool = False,
    isolate: "Literal['new', 'always', 'never']" = "new",
    timeout: float | None = None,
    observers: Iterable[object] = (),
) -> LoadReport:
    """Register each installed backend that works, and return a report on all of them.

    Args:
        registry: Where to register them. By default, the process-wide registry.
        paths: Search only these folders. They join the end of `sys.path`.
        only: Entry-point or distribution names, in any letter case. The others are disabled.
        disable: The same, for those to leave out. ARMNN_DISABLE_BACKENDS adds to it.
        strict: Raise BackendLoadError if one is neither loaded nor disabled.
        isolate: Which backends are first tried in a child process: "always", "never", or "new"
            for those that have not yet passed that test.
        timeout: Seconds for each backend in that child. By default ARMNN_PROBE_TIMEOUT, or 30.
        observers: Objects whose hooks may refuse a backend, and receive each record.
    """
    folders = None
    if registry is not None or paths is not None:
        from armnn.plugins.loader.arguments import check_registry, find_folders

        check_registry(registry)
        folders = None if paths is None else find_folders(paths)
    registry = backend_registry() if registry is None else registry
    selection = _select(only, disable, observers)
    return _Load(BACKEND, registry, selection, folders, isolate, timeout).run(strict=strict)


def load_parsers(
    *,
    isolate: "Literal['new', 'always', 'never']" = "new",
    timeout: float | None = None,
    observers: Iterable[object] = (),
) -> ParserReport:
    """Load the installed parsers of model formats, with the same checks as for backends.

    The report's `factories` are the guarded factories of the sound parsers, by id. Its records
    give the reason for each of the others. The arguments are those of `load_dynamic_backends`.
    """
    load = _Load(PARSER, _parsers, _select(None, None, observers), None, isolate, timeout)
    return cast(ParserReport, load.run())


def probe_timeout(timeout: float | None) -> float:
    """Return the seconds that a plug-in has in the probe: as given, or else by default."""
    text = os.environ.get("ARMNN_PROBE_TIMEOUT", "").strip()
    if timeout is None and not text:
        return DEFAULT_TIMEOUT
    from armnn.plugins.loader.arguments import read_timeout, read_timeout_variable

    return read_timeout_variable(text) if timeout is None else read_timeout(timeout)


def ensure_loaded(observers: Iterable[object] = ()) -> None:
    """Load into the process-wide registry, unless it is loaded already or swapped."""
    if awaits_first_load(backend_registry()):
        load = _Load(BACKEND, backend_registry(), _select(None, None, observers))
        load.run(only_if_first=True)


def find_rejection(
    registry: BackendRegistry, backend_id: str, observers: Iterable[object] = ()
) -> "LoadRecord | None":
    """Return the record of why an id or entry-point name must not be used.

    The record is from the latest load, or is new if an observer refuses a loaded backend.
    """
    if backend_id in registry and not observers:
        return None
    from armnn.plugins.loader.records import LoadRecord, LoadStatus

    records = [r for r in get_load_report(registry) if backend_id in (r.backend_id, r.name)]
    if backend_id not in registry:
        return next((each for each in records if each.status is not LoadStatus.LOADED), None)
    selection = _select(None, None, observers)
    for record in records:
        is_loaded = record.status is LoadStatus.LOADED
        if is_loaded and selection and (reason := selection.ask_observers(record)):
            return LoadRecord(**vars(record) | {"status": LoadStatus.DISABLED, "reason": reason})
    return None


class _Load:
    """One load of one kind of plug-in into one registry."""

    def __init__(
        self,
        kind: str,
        registry: BackendRegistry,
        selection: "Selection | None",
        paths: Sequence[str] | None = None,
        isolate: str = "new",
        timeout: float | None = None,
    ) -> None:
        if isolate != "new":
            from armnn.plugins.loader.arguments import check_isolate

            check_isolate(isolate)
        self._kind = kind
        self._report_class = ParserReport if kind == PARSER else LoadReport
        self._registry = registry
        self._selection = selection
        self._paths = paths
        self._isolate = isolate
        self._timeout = probe_timeout(timeout)
        self._factories: dict[str, BackendFactory] = {}

    def run(self, strict: bool = False, only_if_first: bool = False) -> LoadReport:
        if not python_signal_handlers():
            return self._run(strict, only_if_first)
        from armnn.plugins.signals import passing_signal_errors

        with passing_signal_errors():
            return self._run(strict, only_if_first)

    def _run(self, strict: bool, only_if_first: bool) -> LoadReport:
        report = self._report_class((), self._registry, {})
        if load_lock.acquire():
            try:
                if not only_if_first or awaits_first_load(self._registry):
                    report = self._load_all()
            finally:
                load_lock.release()
        problems = _warn_of_problems(self._kind, report)
        if self._selection and self._kind == BACKEND:
            self._selection.tell_observers(report)
        if strict and problems:
            from armnn.errors import BackendLoadError

            raise BackendLoadError("\n".join(problems), report)
        return report

    def _load_all(self) -> LoadReport:
        sys.path.extend(folder for folder in self._paths or () if folder not in sys.path)
        cache = Cache(self._paths)
        candidates = [(each, self._refuse_unimported(each)) for each in self._discover(cache)]
        targets = [each.probe_target for each, refusal in candidates if not refusal]
        probe = self._probe(targets, cache)
        cache.save()  # before any plug-in's code runs here
        pending.entry_modules.update(each.module for each, _ in candidates)

        results = []
        with Marker(cache.file if targets else None, IMPORT, targets):
            for candidate, refusal in candidates:
                entry = EntryModule(candidate)
                if not refusal and probe:
                    refusal = probe.find_refusal(candidate.probe_target)
                refusal = refusal or self._import_and_register(candidate, entry)
                details = refusal.details if refusal else ""
                results.append((_describe(candidate, entry, refusal), details))
        report = self._report_class(results, self._registry, self._factories)
        set_load_report(self._registry, report)
        return report

    def _discover(self, cache: Cache) -> list[Candidate]:
        candidates = cache.candidates
        if candidates is None or _imported:
            _forget_folder_listings()
        if candidates is None or third_party_distribution_finders():
            from armnn.plugins.loader.discovery import discover

            candidates = discover(sys.path if self._paths is None else self._paths, cache)
        if self._selection and self._kind == BACKEND:
            self._selection.warn_of_unmatched_names(candidates)
        return [each for each in candidates if each.kind == self._kind]

    def _refuse_unimported(self, candidate: Candidate) -> Refusal | None:
        if self._selection and (reason := self._selection.reason_to_skip(candidate)):
            return Refusal("disabled", reason)
        if candidate.refused_as:
            return Refusal(candidate.refused_as, candidate.refused_because)
        return None

    def _probe(self, targets: list[str], cache: Cache) -> "Probe | None":
        """Try the targets in child processes, unless that would tell nothing new."""
        if self._isolate == "never":
            return None
        ignores_cache = self._isolate == "always"
        running = set()
        if not ignores_cache:
            running = {target for target, module in _imported.items() if module in sys.modules}
            if (cache.find_survivors(IMPORT, targets) | running).issuperset(targets):
                return None
        from armnn.plugins.loader.probe import Probe

        probe = Probe(IMPORT, cache, self._timeout)
        probe.try_in_children(targets, ignores_cache, running)
        return probe

    def _import_and_register(self, candidate: Candidate, entry: EntryModule) -> Refusal | None:
        _imported[candidate.probe_target] = candidate.module
        try:
            load_lock.importing = (candidate.module, time.monotonic() + self._timeout)
            backend_id = pending.collect(candidate.module, entry.import_and_check)
        except Refusal as refusal:
            return refusal
        finally:
            load_lock.importing = None

        guard = GuardedFactory(candidate, entry.factory, self._paths)
        guard.arm(self._isolate, self._timeout)
        holder = self._claim(backend_id, guard, entry.priority)
        if backend_id in self._factories or not (holder is guard or _is_own(holder, candidate)):
            from armnn.plugins.loader.remedies import explain_duplicate

            return explain_duplicate(backend_id, holder)
        if isinstance(holder, GuardedFactory) and self._isolate == "always":
            holder.arm(self._isolate, self._timeout)
        self._factories[backend_id] = holder
        set_model_format(self._registry, backend_id, entry.model_format)

        for declared in pending.release(candidate.module):
            if (further_id := declared.id) == backend_id or self._kind != BACKEND:
                continue
            if self._claim(further_id, declared, 0) is declared:
                self._factories[further_id] = declared
            else:
                message = "%s registers a further backend %r by decorator, but that id is taken."
                _logger.warning(message, candidate.distribution, further_id)
        return None

    def _claim(self, backend_id: str, factory: BackendFactory, priority: int) -> BackendFactory:
        """Register the factory if the id is free, and return the factory that holds the id."""
        try:
            self._registry.register(backend_id, factory, priority=priority)
        except ValueError:  # the id is taken
            return self._registry.get_factory(backend_id)
        return factory


def _select(
    only: Iterable[str] | None, disable: Iterable[str] | None, observers: Iterable[object]
) -> "Selection | None":
    if only is None and disable is None and not (observers or os.getenv("ARMNN_DISABLE_BACKENDS")):
        return None
    from armnn.plugins.loader.selection import Selection

    return Selection(only, disable, observers)


def _forget_folder_listings() -> None:
    """Let imports see what was just installed.

    `importlib.invalidate_caches` does too, but may import all of `importlib.metadata` for it.
    """
    for folder, finder in list(sys.path_importer_cache.items()):
        if finder is None:
            sys.path_importer_cache.pop(folder, None)
        elif hasattr(finder, "invalidate_caches"):
            finder.invalidate_caches()


def _is_own(factory: BackendFactory, candidate: Candidate) -> bool:
    """Tell whether the factory is the candidate's, from an earlier load or from its decorator."""
    if isinstance(factory, GuardedFactory):
        stable = ("distribution", "name", "target")  # an upgrade does not change these
        return all(getattr(factory.candidate, key) == getattr(candidate, key) for key in stable)
    is_class = isinstance(factory, type)
    return is_class and top_package(factory.__module__) == top_package(candidate.module)


def _describe(candidate: Candidate, entry: EntryModule, refusal: Refusal | None) -> dict[str, Any]:
    """Return the fields of a `LoadRecord`."""
    return {
        "name": candidate.name,
        "backend_id": entry.id,
        "distribution": candidate.distribution,
        "distribution_version": candidate.distribution_version,
        "api_version": entry.api_version,
        "status": refusal.status if refusal else "loaded",
        "reason": str(refusal) if refusal else "",
    }


def _warn_of_problems(kind: str, report: LoadReport) -> list[str]:
    problems = []
    for record in report if len(report.loaded) < len(report) else ():
        if record.status not in ("loaded", "disabled"):
            problem = (
                f"{kind.title()} {record.name} of {record.distribution} is not loaded "
                f"({record.status}): {record.reason}"
            )
            _logger.warning("%s", problem, extra={"load_record": record})
            problems.append(problem)
    return problems
