"""What earlier starts found out: one JSON file for each interpreter and search path.

It holds only facts about the installed files, and each counts only while folder listings and
`stat` show those files as they were. A missing, damaged or unwritable file only costs time.
"""

import json
import logging
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from armnn.plugins.loader.report import Candidate
from armnn.plugins.registry.version import __version__

_FORMAT = 3  # raise it when the contents of the file change their meaning
_MOST_FILES = 24
_METADATA_SUFFIXES = (".dist-info", ".egg-info", "EGG-INFO")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


class Cache:
    """The remembered results of discovery and of the probe."""

    def __init__(self, paths: Sequence[str] | None) -> None:
        folders = [_absolute(entry) for entry in sys.path if isinstance(entry, str)]
        owner = [_FORMAT, sys.executable, sys.version, folders, paths and list(paths)]
        self._file = _find_file(f"loader-{_checksum(ascii(owner).encode()):016x}.json")
        listings = [_sum_up(folder) for folder in folders if not in_standard_library(folder)]
        key = [owner, __version__, len(third_party_distribution_finders()), listings]
        self.results: dict[str, Any] = json.loads(self._read() or "{}")
        if self.results.get("key") != key or not files_unchanged(self.results["metadata"]):
            self.results = {"key": key}
            self.start_over(None, {})
        self.has_news = False

    @property
    def candidates(self) -> list[Candidate] | None:
        """What discovery found, unless it has to run."""
        stored = self.results["candidates"]
        return None if stored is None else [Candidate(**fields) for fields in stored]

    def start_over(self, candidates: list[Candidate] | None, metadata: Mapping[str, int]) -> None:
        """Forget all, and remember these candidates while their metadata files stay the same."""
        self.results["candidates"] = candidates and [vars(each) for each in candidates]
        self.results.update(metadata=describe_files(metadata), survivors=[], hangs={})
        self.has_news = True

    def find_survivors(self, phase: str, targets: Iterable[str]) -> set[str]:
        """Return the most of these targets that one child was seen to survive."""
        wanted = set(targets)
        groups = [group for group in self.results["survivors"] if group["phase"] == phase]
        for group in sorted(groups, key=lambda group: len(wanted.difference(group["targets"]))):
            found = wanted.intersection(group["targets"])
            if found and files_unchanged(group["files"]):
                return found - {t for t, name in group["missing"].items() if can_import(name)}
        return set()

    def save(self) -> None:
        """Replace the file atomically, if there is news."""
        if not self.has_news or self._file is None:
            return
        self.has_news = False
        folder = os.path.dirname(self._file)
        partial = f"{self._file}.{os.urandom(6).hex()}"
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
            try:
                with open(partial, "wb") as file:
                    file.write(_seal(json.dumps(self.results).encode()))
                os.replace(partial, self._file)
            except BaseException:
                os.remove(partial)
                raise
            _remove_old_files(folder)
        except OSError as error:
            logging.getLogger("armnn").debug("Results are not remembered: %s", error)

    def _read(self) -> bytes | None:
        try:
            with open(self._file or "", "rb") as file:
                content = file.read()
        except OSError:
            return None
        results = content.partition(b'"results": ')[2][:-1]
        return results if _seal(results) == content else None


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
    """Return the files' state, as JSON that is quick to read."""
    return {"paths": list(signatures), "digest": hash(tuple(signatures.values()))}


def files_unchanged(description: Mapping[str, Any]) -> bool:
    """Tell whether the files are as `describe_files` had them."""
    return bool(hash(tuple(map(signature, description["paths"]))) == description["digest"])


def in_standard_library(path: str) -> bool:
    """Tell whether a file or folder changes only together with the interpreter."""
    return (path + os.sep).startswith(_STANDARD_LIBRARY) and "-packages" not in path


def can_import(module: str) -> bool:
    """Tell whether this process may have a module that a child missed. No code of it runs."""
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


def _sum_up(folder: str) -> int:
    """Return a number that changes with the folder's distributions and their entry points."""
    # A folder's own time will not do: it is coarse, and blind to edits further down.
    try:
        names = [name for name in os.listdir(folder) if name.endswith(_METADATA_SUFFIXES)]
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


def _seal(results: bytes) -> bytes:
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


def _remove_old_files(folder: str) -> None:
    from pathlib import Path

    files = list(Path(folder).glob(f"loader-{'?' * 16}.json*"))
    for file in sorted(files, key=lambda file: file.stat().st_mtime_ns)[:-_MOST_FILES]:
        file.unlink(missing_ok=True)
