"""Sums up a backend's code in a digest, which is the key for whatever that code has produced."""

import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from armnn.plugins.digests import digest, digest_file, digest_json, file_identity, remembered
from armnn.plugins.registry.backends import CORE_LOADED_AT, BackendRegistry, is_built_in
from armnn.plugins.registry.declarations import top_package
from armnn.plugins.registry.operations import find_kernel_modules

_CODE_SUFFIXES = (".py", ".so", ".pyd", ".dll", ".dylib")
_INSTALLATION_FOLDERS = {"site-packages", "dist-packages"}
_LARGE_PACKAGE_FILES = 50
# File times tick as slowly as this, so a younger file could change and keep its times.
_SETTLED_NS = 2 * 10**9
_IMPORT = (
    rb"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+([\w., \t]+))"
    rb"""|(?:import_module|__import__)\(\s*["'](\w+)"""
)

_first_digests: dict[str, str] = {}
"""For each list of files, their digest when this process first looked."""


def backend_fingerprint(registry: BackendRegistry, backend_id: str) -> str | None:
    """Return a digest of the backend's package, what that imports, and the installed versions.

    It is `None` if a change could go unseen: the backend was registered by hand, has kernels from
    another package, or its files may no longer hold the code that this process runs.
    """
    if backend_id not in registry:
        return None
    factory: Any = registry.get_factory(backend_id)
    if is_built_in(registry, backend_id):
        entry_module, loaded_at = "armnn", CORE_LOADED_AT
    elif hasattr(factory, "entry_module"):  # the loader's
        entry_module, loaded_at = factory.entry_module, factory.loaded_at
    else:
        return None
    if set(map(top_package, find_kernel_modules(backend_id))) - {top_package(entry_module)}:
        return None
    return _fingerprint(entry_module, loaded_at)


def core_fingerprint() -> str | None:
    """Return the fingerprint of the core's own code, whatever kernels CpuRef has been given."""
    return _fingerprint("armnn", CORE_LOADED_AT)


def digest_files(paths: Sequence[str]) -> str:
    """Return a digest of the files' names and content. They are read only if `stat` is new."""
    return _summarize(paths, list(map(os.stat, paths)))[0]


def walk_files(folder: str) -> Iterator[str]:
    """Yield the files under a folder, without hidden ones and byte code."""
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__pycache__":
            continue
        if entry.is_dir():
            yield from walk_files(entry.path)
        elif entry.is_file():
            yield entry.path


def list_code_of(modules: Sequence[str]) -> list[str]:
    """Return the files of those imported modules that no distribution's version stands for."""
    foreign = (sys.modules.get(name) for name in modules if _is_foreign(top_package(name)))
    # An attribute lookup would set off a lazy module's import.
    files = (
        object.__getattribute__(m, "__dict__").get("__file__") for m in foreign if _is_module(m)
    )
    return sorted({f for f in files if f and not _is_installed(f) and Path(f).is_file()})


def _is_module(value: object) -> bool:
    return issubclass(type(value), type(sys))


def _fingerprint(entry_module: str, loaded_at: int) -> str | None:
    """The versions of all distributions count, since one may stand in for a required one."""
    digests: list[str] = []
    top = top_package(entry_module)
    seen = {top}
    try:
        waiting = [list(_list_own_files(entry_module))]
        if not waiting[0]:
            return None
        if not getattr(sys.modules.get(top), "__file__", None):  # a namespace has other members
            waiting.append(_list_imported_files(top))
        for paths in waiting:
            statuses = list(map(os.stat, paths))
            if _has_changed_since(loaded_at, paths, statuses):
                return None
            content, imported = _summarize(paths, statuses, finds_imports=entry_module != "armnn")
            if paths and _first_digests.setdefault(digest_json(paths), content) != content:
                return None
            digests.append(content)
            waiting += [_list_imported_files(name) for name in imported if name not in seen]
            seen.update(imported)
        versions = {name for entry in sys.path for name in _list_distributions(entry)}
    except OSError:
        return None
    return digest_json([digests, sorted(versions)])


def _summarize(
    paths: Sequence[str], statuses: Sequence[os.stat_result], finds_imports: bool = False
) -> tuple[str, list[str]]:
    """Return the files' digest, and the top-level modules that they import."""

    def read() -> tuple[str, list[str]]:
        digests, imported = [], set[str]()
        for path in paths:
            if finds_imports and path.endswith(".py"):
                source = Path(path).read_bytes()
                imported.update(_find_imports(source))
                digests.append(digest(source))
            else:
                digests.append(digest_file(path))
        names = [Path(path).name for path in paths]
        return digest_json([names, digests]), sorted(filter(_is_foreign, imported))

    # Only the time of the last status change moves with every write, and Windows has none.
    newest = max((status.st_ctime_ns for status in statuses), default=None)
    if sys.platform == "win32" or newest is None or time.time_ns() - newest < _SETTLED_NS:
        return read()
    key = digest_json([paths, list(map(file_identity, statuses)), finds_imports])
    content, imported = remembered(key, read)
    return content, imported


def _has_changed_since(start: int, paths: Sequence[str], statuses: list[os.stat_result]) -> bool:
    """A time in the future is no change, since the clock is behind, and nor is a new hard link."""
    period = range(start + 1, time.time_ns() + 1)
    return any(
        status.st_mtime_ns in period
        # An installer may put a file in place with an old time, which changes its folder's time.
        or (status.st_ctime_ns in period and Path(path).parent.stat().st_mtime_ns in period)
        for path, status in zip(paths, statuses, strict=True)
    )


def _find_imports(source: bytes) -> Iterator[str]:
    for found in re.findall(_IMPORT, source):
        for clause in b"".join(found).decode().split(","):
            yield from map(top_package, clause.split()[:1])


def _is_foreign(name: str) -> bool:
    is_known = name in sys.stdlib_module_names or name in ("armnn", "__main__")
    return name.isidentifier() and not is_known


def _list_own_files(entry_module: str) -> Iterator[str]:
    """Yield the files of the outermost package around the module that is no namespace."""
    parts = entry_module.split(".")
    modules = (sys.modules.get(".".join(parts[: n + 1])) for n in range(len(parts)))
    module = next((each for each in modules if getattr(each, "__file__", None)), None)
    if getattr(sys, "frozen", False):
        yield sys.executable
    elif archive := getattr(getattr(module, "__loader__", None), "archive", None):
        yield archive
    elif module is not None and hasattr(module, "__path__"):
        yield from walk_files(str(Path(str(module.__file__)).parent))
    elif module is not None:
        yield str(module.__file__)


def _list_imported_files(name: str) -> list[str]:
    """Return the code of a top-level module, without importing it.

    A large installed package, such as an engine, is represented by its installer's `RECORD`, which
    lists a hash of each file.
    """
    spec = PathFinder.find_spec(name)
    with suppress(ImportError, ValueError):
        spec = spec or find_spec(name)  # an editable install has a finder of its own
    if spec is None:
        return []
    if archive := getattr(spec.loader, "archive", None):
        return [archive]
    files = [spec.origin] if spec.origin and spec.has_location else []
    for folder in map(Path, spec.submodule_search_locations or ()):
        code = (path for path in walk_files(str(folder)) if path.endswith(_CODE_SUFFIXES))
        files += islice(code if folder.is_dir() else (), _LARGE_PACKAGE_FILES)
        if len(files) >= _LARGE_PACKAGE_FILES and _is_installed(str(folder)):
            own = (
                n for n in _list_distributions(folder.parent) if n.lower().startswith(name.lower())
            )
            records = (folder.parent / each / "RECORD" for each in own)
            return [str(record) for record in records if record.is_file()]
        files += code if folder.is_dir() else ()
    return [path for path in dict.fromkeys(files) if os.path.isfile(path)]


def _is_installed(path: str) -> bool:
    return not _INSTALLATION_FOLDERS.isdisjoint(path.split(os.sep))


def _list_distributions(folder: object) -> list[str]:
    """Return the names of the metadata folders, which hold the versions."""
    try:
        names = os.listdir(str(folder) or ".")
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    return sorted(name for name in names if name.lower().endswith(".dist-info"))
