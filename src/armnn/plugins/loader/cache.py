"""What earlier starts found out: one JSON file for each interpreter and search path.

The file holds only facts about the installed files. Each fact counts only while folder listings
and `stat` show those files unchanged. A missing, damaged or unwritable file only costs time.
"""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from armnn.plugins import __version__
from armnn.plugins.loader.lock import IMPORT
from armnn.plugins.loader.markers import find_abandoned_markers
from armnn.plugins.loader.report import Candidate

_FORMAT = 4  # raise it when the contents of the file change their meaning
_METADATA_SUFFIXES = ("dist-info", "egg-info")
_LINKER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "DYLD_LIBRARY_PATH")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


class Cache:
    """The remembered results of discovery and of the probe."""

    def __init__(self, paths: Sequence[str] | None) -> None:
        folders = [_absolute(entry) for entry in sys.path if isinstance(entry, str)]
        owner = [_FORMAT, sys.executable, sys.version, folders, paths and list(paths)]
        owner.append([os.environ.get(name) for name in _LINKER_VARIABLES])
        self.file = _find_file(f"loader-{_checksum(ascii(owner).encode()):016x}.json")
        listings = [_digest_folder(each) for each in folders if not in_standard_library(each)]
        key = [owner, __version__, len(third_party_distribution_finders()), listings]
        # Markers first: another start may be correcting the file, and deletes them afterwards.
        markers = find_abandoned_markers(self.file) if self.file else {}
        self.results: dict[str, Any] = json.loads(self._read() or "{}")
        if self.results.get("key") != key or not files_unchanged(self.results["metadata"]):
            self.results = {"key": key}
            self.start_over(None, {})
        self.has_changes = False
        for phase, *targets in markers.values():
            for target in targets:
                self.forget(phase, target)
        if markers and self.save():
            for path in markers:
                with suppress(OSError):  # another start was faster, or the folder is read-only
                    os.remove(path)

    @property
    def candidates(self) -> list[Candidate] | None:
        """The result of the last discovery, or None if discovery has to run."""
        stored = self.results["candidates"]
        return None if stored is None else [Candidate(**fields) for fields in stored]

    def start_over(self, candidates: list[Candidate] | None, metadata: Mapping[str, int]) -> None:
        """Forget everything, and remember these candidates until their metadata files change."""
        self.results["candidates"] = candidates and [vars(each) for each in candidates]
        self.results.update(metadata=describe_files(metadata), survivors=[], hangs={})
        self.has_changes = True

    def find_survivors(self, phase: str, targets: Iterable[str]) -> set[str]:
        """Return the largest subset of the targets that a single child has survived."""
        wanted = set(targets)
        groups = [group for group in self.results["survivors"] if group["phase"] == phase]
        for group in sorted(groups, key=lambda group: len(wanted.difference(group["targets"]))):
            found = wanted.intersection(group["targets"])
            if found and files_unchanged(group["files"]):
                return found - {t for t, name in group["missing"].items() if can_import(name)}
        return set()

    def forget(self, phase: str, target: str) -> None:
        """Drop the remembered survival or time-out of a target, so that it is probed again."""
        if self.results["hangs"].pop(f"{phase} {target}", None):
            self.has_changes = True
        for group in self.results["survivors"]:
            # Both of the later phases call the factory, so a failure in one disproves the other.
            if (group["phase"] == IMPORT) == (phase == IMPORT) and target in group["targets"]:
                group["targets"].remove(target)
                self.has_changes = True

    def save(self) -> bool:
        """Write the results if they have changed. Return False if that fails."""
        if not self.has_changes or self.file is None:
            return True
        from armnn.plugins.loader.cache_writer import write_cache_file

        self.has_changes = False
        return write_cache_file(self.file, _add_checksum(json.dumps(self.results).encode()))

    def _read(self) -> bytes | None:
        try:
            with open(self.file or "", "rb") as file:
                content = file.read()
        except OSError:
            return None
        results = content.partition(b'"results": ')[2][:-1]
        return results if _add_checksum(results) == content else None


def signature(path: str) -> int:
    """Return a number that changes whenever the file does, and is 0 while there is none."""
    try:
        return sign(os.stat(path))
    except (OSError, ValueError):
        return 0


def sign(status: os.stat_result) -> int:
    # A copy may keep the modification time. The change time shows it, and on Windows, where that
    # is the time of creation, the file's number does. Hashes of ints are stable.
    return hash((status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino))


def describe_files(signatures: Mapping[str, int]) -> dict[str, Any]:
    """Return the files' state, as JSON that is fast to read."""
    return {"paths": list(signatures), "digest": hash(tuple(signatures.values()))}


def files_unchanged(description: Mapping[str, Any]) -> bool:
    """Tell whether the files are as `describe_files` had them."""
    return bool(hash(tuple(map(signature, description["paths"]))) == description["digest"])


def in_standard_library(path: str) -> bool:
    """Tell whether a file or folder changes only together with the interpreter."""
    return (path + os.sep).startswith(_STANDARD_LIBRARY) and "-packages" not in path


def can_import(module: str) -> bool:
    """Tell, without running it, whether this process may find a module that a child did not."""
    parent = module.rpartition(".")[0]
    if module in sys.modules:
        return True
    if parent and parent not in sys.modules:
        return False
    path = getattr(sys.modules.get(parent), "__path__", None)
    finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
    try:
        return any(finder.find_spec(module, path) for finder in finders)
    except Exception:
        return True


def third_party_distribution_finders() -> list[Any]:
    """Return the finders whose distributions no listing shows."""
    standard = ("_frozen_importlib_external", "importlib_metadata")  # the latter also vendored
    return [
        finder
        for finder in sys.meta_path
        if hasattr(finder, "find_distributions")
        and not getattr(finder, "__module__", "").endswith(standard)
    ]


def _digest_folder(folder: str) -> int:
    """Return a number that changes with the folder's distributions and their entry points."""
    # The folder's modification time is too coarse, and does not change with edits in subfolders.
    try:
        names = [name for name in os.listdir(folder) if name.lower().endswith(_METADATA_SUFFIXES)]
    except (OSError, ValueError):
        return signature(folder)  # a zip file, or nothing
    names.sort()
    files = [f"{folder}{os.sep}{name}{os.sep}entry_points.txt" for name in names]
    # Most have none, and `access` says so in a third of the time of an exception.
    entry_points = [os.access(file, os.F_OK) and signature(file) for file in files]
    return hash((_checksum(os.fsencode("/".join(names))), *entry_points))


def _checksum(data: bytes) -> int:
    """Return the data modulo a large prime. Unlike `zlib` or `hashlib`, this costs no import."""
    return hash(int.from_bytes(data))


def _add_checksum(results: bytes) -> bytes:
    """Add a checksum, so that damage that is still JSON is noticed too."""
    return b'{"checksum": %d, "results": %s}' % (_checksum(results), results)


def _absolute(path: str) -> str:
    try:
        return os.path.abspath(path)
    except FileNotFoundError:  # the current folder has been deleted
        return path


def _find_file(name: str) -> str | None:
    if getattr(sys, "frozen", False):  # it may be unpacked to another folder at each start
        return None
    folder = cache_folder()
    return folder and os.path.join(folder, name)


def cache_folder() -> str | None:
    """Return the folder for all that armnn remembers, if the user has one."""
    if folder := os.environ.get("ARMNN_CACHE_DIR"):
        return _absolute(os.path.expanduser(folder))
    # `platformdirs` knows these too, but takes longer to import than a whole warm start.
    if sys.platform == "win32":
        folder = os.environ.get("LOCALAPPDATA", "")
    elif sys.platform == "darwin":
        folder = os.path.expanduser("~/Library/Caches")
    else:
        folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(folder, "armnn") if os.path.isabs(folder) else None
