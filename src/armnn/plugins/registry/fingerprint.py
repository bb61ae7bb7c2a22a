"""Tells from listings and `stat` alone whether a backend's code is what it was."""

import os
import sys
import zlib
from collections.abc import Iterator

from armnn.plugins.registry.backends import CORE_LOADED_AT
from armnn.plugins.registry.declarations import top_package
from armnn.plugins.registry.operations import operation_registry


def core_fingerprint() -> str | None:
    """Return the fingerprint of the core's own code, whatever kernels CpuRef has been given."""
    return fingerprint("", "armnn", CORE_LOADED_AT)


def fingerprint(backend_id: str, entry_module: str, loaded_at: int) -> str | None:
    """Sum up the files of the entry module's package, and the versions of all distributions.

    All, since one may stand in for another that the backend requires. None, if a file has changed
    since it may have been imported, or if somebody else has given the backend kernels.
    """
    givers = set(map(top_package, operation_registry()._find_modules(backend_id)))
    if givers - {top_package(entry_module)}:
        return None
    try:
        files = sorted(_stat_code(entry_module))
        distributions = [name for entry in sys.path for name in _list_distributions(entry)]
    except OSError:
        return None
    if not files or max(changed for _, changed, _, _ in files) > loaded_at:
        return None
    return "-".join(f"{zlib.crc32(ascii(part).encode()):08x}" for part in (files, distributions))


def _stat_code(entry_module: str) -> Iterator[tuple[str, int, int, int]]:
    for path in _list_code(entry_module):
        status = os.stat(path)
        changed = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
        yield os.path.basename(path), changed, status.st_mtime_ns, status.st_size


def _list_code(entry_module: str) -> Iterator[str]:
    """Yield the files of the outermost package around the module that is no namespace."""
    parts = entry_module.split(".")
    modules = (sys.modules.get(".".join(parts[: n + 1])) for n in range(len(parts)))
    module = next((each for each in modules if getattr(each, "__file__", None)), None)
    if getattr(sys, "frozen", False):
        yield sys.executable
    elif archive := getattr(getattr(module, "__loader__", None), "archive", None):
        yield archive
    elif module is not None:
        folder = os.path.dirname(str(module.__file__))
        if hasattr(module, "__path__"):
            yield from _walk(folder)
        elif _list_distributions(folder):  # among everybody's modules
            yield str(module.__file__)
        else:  # in a project's folder, whose other modules it may import
            yield from (each.path for each in os.scandir(folder) if each.name.endswith(".py"))


def _walk(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        if entry.name.startswith(".") or entry.name == "__pycache__":
            continue
        if entry.is_dir():
            yield from _walk(entry.path)
        else:
            yield entry.path


def _list_distributions(folder: object) -> list[str]:
    """Return the names of the metadata folders, which hold the versions."""
    try:
        names = os.listdir(str(folder) or ".")
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    return sorted(name for name in names if name.endswith(".dist-info"))
