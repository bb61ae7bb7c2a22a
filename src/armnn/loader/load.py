"""The loader's front: arguments in, report and warnings out."""

import logging
import os
import sys
from collections.abc import Iterable
from typing import Literal

from armnn.errors import BackendLoadError, InvalidArgumentError
from armnn.loader.admission import Admission
from armnn.loader.candidate import Selection
from armnn.loader.report import LoadRecord, LoadReport, LoadStatus
from armnn.loader.turns import turn
from armnn.registry import BackendRegistry, backend_registry

DEFAULT_TIMEOUT = 30.0
_LONGEST_TIMEOUT = 1e6  # what every platform's timers can hold

_logger = logging.getLogger("armnn")


def load_dynamic_backends(
    registry: BackendRegistry | None = None,
    *,
    paths: "Iterable[str | os.PathLike[str]] | str | os.PathLike[str] | None" = None,
    only: Iterable[str] | None = None,
    disable: Iterable[str] | None = None,
    strict: bool = False,
    isolate: "Literal['new', 'always', 'never']" = "new",
    timeout: float = DEFAULT_TIMEOUT,
) -> LoadReport:
    """Register the installed backends that are sound, and report on all of them.

    Args:
        registry: Where to register them. By default, the process-wide registry.
        paths: Search only these folders. They join the end of `sys.path`.
        only: Entry-point or distribution names, in any letter case. The others are disabled.
        disable: The same, for those to leave out. ARMNN_DISABLE_BACKENDS adds to it.
        strict: Raise BackendLoadError if one is neither loaded nor disabled.
        isolate: Which to try in a child process first. "new": those not yet seen to survive.
        timeout: Seconds for each backend in that child.
    """
    registry = backend_registry() if registry is None else registry
    if not isinstance(registry, BackendRegistry):
        raise InvalidArgumentError(f"registry must be a BackendRegistry, not {registry!r}.")
    if isolate not in ("new", "always", "never"):
        raise InvalidArgumentError(f"isolate must be 'new', 'always' or 'never', not {isolate!r}.")
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise InvalidArgumentError(f"timeout must be a positive number, not {timeout!r}.")
    timeout = float(min(timeout, _LONGEST_TIMEOUT))
    selection = Selection(only, disable)
    folders = None if paths is None else _folders(paths)

    with turn(timeout) as granted:
        if not granted:
            return LoadReport((), registry, {}, ())
        report = _load(registry, folders, selection, isolate, timeout)
    problems = _warn_of_problems(report)
    if strict and problems:
        raise BackendLoadError("\n".join(problems), report)
    return report


def ensure_loaded() -> None:
    """Load into the process-wide registry, unless somebody has or it is swapped."""
    registry = backend_registry()
    if not registry._awaits_first_load():
        return
    with turn(DEFAULT_TIMEOUT) as granted:
        if not granted or not registry._awaits_first_load():
            return
        report = _load(registry, None, Selection(None, None), "new", DEFAULT_TIMEOUT)
    _warn_of_problems(report)


def find_rejection(registry: BackendRegistry, backend_id: str) -> LoadRecord | None:
    """Return the latest load's record of why an id or entry-point name is not registered."""
    records: tuple[LoadRecord, ...] = registry._get_load_records()
    for record in records:
        if record.status is not LoadStatus.LOADED and backend_id in (
            record.backend_id,
            record.name,
        ):
            return record
    return None


def _load(
    registry: BackendRegistry,
    folders: list[str] | None,
    selection: Selection,
    isolate: str,
    timeout: float,
) -> LoadReport:
    sys.path.extend(folder for folder in folders or () if folder not in sys.path)
    report = Admission(registry, folders, isolate, timeout).run(selection)
    registry._set_load_records(tuple(report))
    return report


def _folders(paths: object) -> list[str]:
    entries = paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    folders = []
    for entry in entries:
        if not isinstance(entry, str | os.PathLike):
            raise InvalidArgumentError(f"paths must be a folder or a list of them, not {paths!r}.")
        folder = os.path.abspath(os.path.expanduser(entry))
        if os.path.exists(folder):
            folders.append(folder)
        else:
            _logger.warning("%s in paths= does not exist.", folder)
    return list(dict.fromkeys(folders))


def _warn_of_problems(report: LoadReport) -> list[str]:
    problems = []
    for record in report:
        if record.status not in (LoadStatus.LOADED, LoadStatus.DISABLED):
            problem = (
                f"Backend {record.name} of {record.distribution} is not loaded "
                f"({record.status}): {record.reason}"
            )
            _logger.warning("%s", problem, extra={"load_record": record})
            problems.append(problem)
    return problems
