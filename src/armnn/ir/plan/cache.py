"""A folder of saved networks, each named by its key. Any of its files is safe to delete."""

import hashlib
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from armnn.errors import InvalidArgumentError, ModelError
from armnn.ir.plan.decoding import decode_plan
from armnn.ir.plan.file import map_container, replacing, write_plan
from armnn.ir.plan.records import Plan
from armnn.plugins.loader import cache_folder

DEFAULT_LIMIT_BYTES = 8 * 2**30

_ENTRY = r"[0-9a-f]{32}\.armnn"
_DIGEST = r"[0-9a-f]{32}\.digest"
_UNFINISHED = rf"\.({_ENTRY}|{_DIGEST})\.[0-9a-f]+\.tmp"
_ABANDONED_SECONDS = 600
_DIGESTS_KEPT = 1000
_QUICK_TO_HASH_BYTES = 2**20
# File times tick as slowly as this, so a younger file could change and keep its times.
_SETTLED_SECONDS = 2


class CacheEntry(NamedTuple):
    path: Path
    size: int
    last_used: float

    def describe(self) -> tuple[str, list[str]] | None:
        """Return the model's name and the backends that run it, or `None` if it is damaged."""
        try:
            with self.path.open("rb") as file:
                container = map_container(file)
            return container.header["notes"]["model"], decode_plan(container).busy_backends
        except (OSError, ModelError, LookupError, ValueError):
            return None


class NetworkCache:
    """The folder of `cache=`: by default `ARMNN_NETWORK_CACHE`, else one in the user's cache."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        folder = folder or os.environ.get("ARMNN_NETWORK_CACHE")
        if not folder:
            if (ours := cache_folder()) is None:
                raise InvalidArgumentError("This user has no cache folder. Name one with cache=.")
            folder = Path(ours, "networks")
        self.folder = Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111  (never raises)
        limit = os.environ.get("ARMNN_NETWORK_CACHE_BYTES") or str(DEFAULT_LIMIT_BYTES)
        if not limit.isdecimal():
            raise InvalidArgumentError(f"ARMNN_NETWORK_CACHE_BYTES is a number, not {limit!r}.")
        self.limit = int(limit)

    def read(self, key: str) -> tuple[Plan, Mapping[str, Any]]:
        """Return an entry and its notes, or raise `OSError`, `ValueError` or `ModelError`."""
        path = self.folder / f"{key}.armnn"
        with path.open("rb") as file:
            container = map_container(file)
            modified = os.fstat(file.fileno()).st_mtime
        notes = container.header["notes"]
        # Any write moves the time of the last change off the stamp. Only then is all of it read.
        if modified != notes["stamp"] and not container.is_intact():
            raise ModelError("has changed since it was written")
        self._stamp(path, notes["stamp"])
        return decode_plan(container), notes

    def write(self, key: str, plan: Plan, notes: Mapping[str, Any]) -> None:
        """Add an entry, and remove those used longest ago until all fit the limit."""
        path = self.folder / f"{key}.armnn"
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self._remove_leftovers()
        stamp = int(time.time()) // 2 * 2 - 2  # in the past, and exact on any file system
        write_plan(plan, path, {**notes, "stamp": stamp})
        self._stamp(path, stamp)
        if (size := path.stat().st_size) > self.limit:
            path.unlink(missing_ok=True)
            raise OSError(f"its {size:,} bytes are over the cache's limit of {self.limit:,}")
        for entry in self.entries():
            size += entry.size * (entry.path != path)
            if size > self.limit and entry.path != path:
                entry.path.unlink(missing_ok=True)

    def entries(self) -> list[CacheEntry]:
        """Return the saved networks, the one that was used last first."""
        found = [CacheEntry(path, s.st_size, s.st_atime) for path, s in self._files(_ENTRY)]
        return sorted(found, key=lambda entry: -entry.last_used)

    def clear(self) -> None:
        """Remove the cache's own files, and leave any others."""
        for path, _ in self._files(f"{_ENTRY}|{_DIGEST}|{_UNFINISHED}"):
            path.unlink(missing_ok=True)

    def digest_file(self, path: Path) -> str:
        """Return a hash of a file's content. A large one is read only when it has changed."""
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            memo = self.folder / f"{digest(repr(file_identity(status)).encode())}.digest"
            is_large = status.st_size > _QUICK_TO_HASH_BYTES
            if is_large and os.access(memo, os.R_OK):
                with suppress(FileNotFoundError):
                    if re.fullmatch(rb"[0-9a-f]{32}", remembered := memo.read_bytes()):
                        return remembered.decode()
            age = time.time() - max(status.st_mtime, status.st_ctime)
            found = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        if is_large and age > _SETTLED_SECONDS:
            with suppress(OSError):
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                with replacing(memo) as output:
                    output.write(found.encode())
        return found

    def _stamp(self, path: Path, stamp: int) -> None:
        with suppress(PermissionError, FileNotFoundError):
            if os.access(path, os.W_OK):
                os.utime(path, (time.time(), stamp))

    def _remove_leftovers(self) -> None:
        digests = sorted(self._files(_DIGEST), key=lambda file: -file[1].st_mtime)
        too_old = time.time() - _ABANDONED_SECONDS
        abandoned = [file for file in self._files(_UNFINISHED) if file[1].st_mtime < too_old]
        for path, _ in (*digests[_DIGESTS_KEPT:], *abandoned):
            path.unlink(missing_ok=True)

    def _files(self, pattern: str) -> list[tuple[Path, os.stat_result]]:
        found = []
        for path in self.folder.iterdir() if self.folder.is_dir() else ():
            if re.fullmatch(pattern, path.name):
                with suppress(FileNotFoundError):  # another process has just removed it
                    found.append((path, path.stat()))
        return found


def digest(*buffers: Any) -> str:
    hashed = hashlib.sha256()
    for buffer in buffers:
        hashed.update(buffer)
    return hashed.hexdigest()[:32]


def file_identity(status: os.stat_result) -> tuple[int, ...]:
    """Return what changes whenever a file is written to or replaced."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
