"""The cause and the remedy for a plug-in that raised, is incompatible or is a duplicate."""

import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path

from armnn.errors import describe
from armnn.plugins.loader.guard import GuardedFactory
from armnn.plugins.loader.report import Candidate, Refusal
from armnn.plugins.registry import BACKEND_API_VERSION, BackendFactory, BackendVersion
from armnn.plugins.registry.declarations import top_package


def explain_failure(candidate: Candidate, activity: str, error: BaseException) -> Refusal:
    """Return the refusal of a plug-in whose code raised."""
    try:
        cause = describe(error)
    except Exception:  # its `__str__` is broken too
        cause = type(error).__name__
    reason = f"{activity} raised {cause.rstrip('.')}. {_find_remedy(candidate, error)}"
    return Refusal("failed", reason, "".join(traceback.format_exception(error)))


def explain_incompatibility(candidate: Candidate, version: tuple[int, int]) -> Refusal:
    """Return the refusal of a plug-in that is written for another Backend API."""
    theirs, ours = BackendVersion(*version), BACKEND_API_VERSION
    remedy = (
        f"Upgrade armnn-core, or install an older {candidate.distribution}."
        if theirs > ours
        else f"Upgrade {candidate.distribution}."
    )
    reason = f"It is written for Backend API {theirs}, and this host has {ours}. {remedy}"
    return Refusal("incompatible", reason)


def explain_duplicate(backend_id: str, holder: BackendFactory) -> Refusal:
    """Return the refusal of a plug-in whose id another factory holds."""
    if isinstance(holder, GuardedFactory):
        winner = f"{holder.candidate.distribution} (entry point {holder.candidate.name})"
        remedy = "Uninstall one of the two, or name it in ARMNN_DISABLE_BACKENDS."
    else:
        is_built_in = top_package(getattr(holder, "__module__", None) or "") == "armnn"
        winner = "a backend built into armnn-core" if is_built_in else "the application"
        remedy = "Give this one another id, or uninstall it."
    return Refusal("duplicate", f"The id {backend_id!r} is taken by {winner}. {remedy}")


def _find_remedy(candidate: Candidate, error: BaseException) -> str:
    distribution = candidate.distribution
    if isinstance(error, ModuleNotFoundError) and error.name:
        missing = top_package(error.name)
        if _awaits_a_restart(error.name):
            return (
                f"{missing} was installed as editable, which Python notices only when it starts. "
                "Restart the application."
            )
        if missing not in sys.modules and missing != top_package(candidate.module):
            return f"Install the package that provides {missing}, or uninstall {distribution}."
    return (
        f"Reinstall, upgrade or uninstall {distribution}. "
        "`armnn backends --verbose` shows the traceback."
    )


def _awaits_a_restart(module: str) -> bool:
    """Tell whether a .pth file that this process has not read would provide the module."""
    folders = [Path(entry) for entry in sys.path if isinstance(entry, str)]
    for file in (file for folder in folders for file in folder.glob("*.pth")):
        with suppress(FileNotFoundError, PermissionError, IsADirectoryError, UnicodeError):
            lines = filter(None, map(str.strip, file.read_text(encoding="utf-8").splitlines()))
            if any(_would_provide(line, file.parent, module) for line in lines):
                return True
    return False


def _would_provide(line: str, folder: Path, module: str) -> bool:
    if line.startswith("import "):  # an import hook, whose source names its modules
        hook = line.split()[1].partition(";")[0]
        source = folder / f"{hook}.py"
        return hook not in sys.modules and source.is_file() and module in source.read_text("utf-8")
    added = os.path.abspath(folder / line)
    stem = os.path.join(added, *module.split("."))
    return added not in sys.path and (os.path.isdir(stem) or os.path.isfile(stem + ".py"))
