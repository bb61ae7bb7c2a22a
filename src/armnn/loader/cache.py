"""The remembered results: one JSON file for each interpreter and search path.

A result counts only while the installation and the files behind it are as they were.
A file that is missing, damaged or cannot be written only costs time.
"""

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from armnn.loader.candidate import Candidate
from armnn.loader.fingerprint import checksum, describe_files, files_unchanged, installation_key

_FORMAT = 2  # raise it when the contents of the file change their meaning
_HANG_SECONDS = 600
_MOST_FILES = 24
_MOST_GROUPS = 32


class Cache:
    """What earlier starts found out about this installation."""

    _results: dict[str, Any]

    def __init__(self, paths: Sequence[str] | None) -> None:
        folders = [_absolute(entry) for entry in sys.path if isinstance(entry, str)]
        owner = [_FORMAT, sys.executable, sys.version, folders, paths and list(paths)]
        self._file = _cache_file(f"loader-{checksum(ascii(owner).encode()):016x}.json")
        self._key = [owner, installation_key(folders)]
        self._changed = False
        stored = self._read()
        if stored and stored["key"] == self._key and files_unchanged(stored["metadata"]):
            self._results = stored
        else:
            self._start_over(None, {})

    @property
    def candidates(self) -> list[Candidate] | None:
        """What discovery found, unless it has to run."""
        stored = self._results["candidates"]
        return None if stored is None else [Candidate(**fields) for fields in stored]

    def remember_candidates(
        self, candidates: list[Candidate], metadata_files: Mapping[str, int]
    ) -> None:
        if candidates != self.candidates:
            self._start_over(candidates, metadata_files)
            self._changed = True

    def find_survivors(self, phase: str, targets: Iterable[str]) -> set[str]:
        """Return the most of these targets that one child was seen to survive."""
        wanted = set(targets)
        groups = [group for group in self._results["survivors"] if group["phase"] == phase]
        for group in sorted(groups, key=lambda group: len(wanted.difference(group["targets"]))):
            found = wanted.intersection(group["targets"])
            if found and files_unchanged(group["files"]):
                return found
        return set()

    def remember_survivors(
        self, phase: str, targets: Sequence[str], files: Mapping[str, int]
    ) -> None:
        """Remember them as a group: the first to import a file hides that the others need it."""
        if not targets:
            return
        kept = [
            group
            for group in self._results["survivors"]
            if group["phase"] != phase or not set(group["targets"]) <= set(targets)
        ]
        group = {"phase": phase, "targets": list(targets), "files": describe_files(files)}
        self._results["survivors"] = [group, *kept][:_MOST_GROUPS]
        for target in targets:
            self._results["hangs"].pop(f"{phase} {target}", None)
        self._changed = True

    def find_hang(self, phase: str, target: str, timeout: float) -> tuple[float, str] | None:
        """Return the seconds and the output of a recent time-out, if it had as long as now."""
        hang = self._results["hangs"].get(f"{phase} {target}")
        if (
            hang
            and 0 <= time.time() - hang["time"] < _HANG_SECONDS
            and timeout <= hang["timeout"]
            and files_unchanged(hang["files"])
        ):
            return hang["timeout"], hang["output"]
        return None

    def remember_hang(
        self, phase: str, target: str, files: Mapping[str, int], timeout: float, output: str
    ) -> None:
        self._results["hangs"][f"{phase} {target}"] = {
            "time": time.time(),
            "timeout": timeout,
            "output": output,
            "files": describe_files(files),
        }
        self._changed = True

    def forget(self, phase: str, target: str) -> None:
        """Drop what was known of a target that has now killed or hung a child."""
        if self._results["hangs"].pop(f"{phase} {target}", None):
            self._changed = True
        for group in self._results["survivors"]:
            if group["phase"] == phase and target in group["targets"]:
                group["targets"].remove(target)
                self._changed = True

    def find_signature_verdict(self, signature: str) -> bool | None:
        verdict: bool | None = self._results["signatures"].get(signature)
        return verdict

    def remember_signature_verdict(self, signature: str, accepted: bool) -> None:
        self._results["signatures"][signature] = accepted
        self._changed = True

    def save(self) -> None:
        """Replace the file atomically, if there is news."""
        if not self._changed or self._file is None:
            return
        self._changed = False
        file = Path(self._file)
        partial = file.with_suffix(f".{os.getpid()}-{threading.get_ident()}.tmp")
        try:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            partial.write_bytes(_seal(json.dumps(self._results).encode()))
            partial.replace(file)
            _remove_old_files(file.parent)
        except OSError as error:
            logging.getLogger("armnn").debug("Results are not remembered: %s", error)
            with suppress(OSError):
                partial.unlink()

    def _start_over(
        self, candidates: list[Candidate] | None, metadata_files: Mapping[str, int]
    ) -> None:
        self._results = {
            "key": self._key,
            "metadata": describe_files(metadata_files),
            "candidates": candidates and [vars(candidate) for candidate in candidates],
            "signatures": {},
            "survivors": [],
            "hangs": {},
        }

    def _read(self) -> Any:
        if self._file is None:
            return None
        try:
            with open(self._file, "rb") as file:
                content = file.read()
        except OSError:
            return None
        results = content.partition(b'"results": ')[2][:-1]
        return json.loads(results) if _seal(results) == content else None


def _seal(results: bytes) -> bytes:
    """Add a checksum, so that damage that is still JSON is noticed too."""
    return b'{"checksum": %d, "results": %s}' % (checksum(results), results)


def _absolute(path: str) -> str:
    try:
        return os.path.abspath(path)
    except FileNotFoundError:  # the current folder has been deleted
        return path


def _cache_file(name: str) -> str | None:
    if getattr(sys, "frozen", False):  # it may be unpacked to another folder at each start
        return None
    if folder := os.environ.get("ARMNN_CACHE_DIR"):
        return _absolute(os.path.join(os.path.expanduser(folder), name))
    # `platformdirs` knows these too, but takes longer to import than a whole warm start.
    if sys.platform == "win32":
        folder = os.environ.get("LOCALAPPDATA", "")
    elif sys.platform == "darwin":
        folder = os.path.expanduser("~/Library/Caches")
    else:
        folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(folder, "armnn", name) if os.path.isabs(folder) else None


def _remove_old_files(folder: Path) -> None:
    ours = "loader-" + "[0-9a-f]" * 16
    files = [*folder.glob(f"{ours}.json"), *folder.glob(f"{ours}.*.tmp")]
    for file in sorted(files, key=lambda file: file.stat().st_mtime_ns)[:-_MOST_FILES]:
        file.unlink(missing_ok=True)
