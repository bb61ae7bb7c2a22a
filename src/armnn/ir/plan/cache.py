"""A folder of saved networks, each named by its key. Any of its files is safe to delete."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from armnn.errors import InvalidArgumentError, ModelError
from armnn.ir.plan.container import ContainerReader
from armnn.ir.plan.decoding import decode_plan
from armnn.ir.plan.file import map_file, write_plan
from armnn.ir.plan.records import Plan
from armnn.plugins.digests import digest
from armnn.plugins.files import OWNER_ONLY, remove_unless_in_use
from armnn.plugins.loader import cache_folder

DEFAULT_LIMIT_BYTES = 8 * 2**30

_ENTRY = r"(?P<name>(?P<key>[0-9a-f]{32})-[0-9a-f]{12}\.armnn)"
_DRAFT = rf"\.{_ENTRY}\.[0-9a-f]+\.tmp"
_ABANDONED_SECONDS = 600


class CacheEntry(NamedTuple):
    path: Path
    size: int
    last_used: float

    def describe(self) -> tuple[str, list[str]] | None:
        """Return the model's name and the backends that run it, or `None` for a damaged header."""
        try:
            container = _map_entry(self.path)
            return container.header["cache"]["model"], decode_plan(container).busy_backends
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

    def read(self, key: str) -> tuple[ContainerReader, Mapping[str, Any]]:
        """Return an entry, checked in full, and the notes that `write` was given.

        Raises `OSError`, `LookupError`, `ValueError` or `ModelError`.
        """
        path = self.folder / _name_of(key)
        container = _map_entry(path)
        container.check()
        notes = container.header["cache"]
        if notes["key"] != key:
            raise ModelError("is the entry of another key")
        _mark_as_used(path)
        return container, notes

    def write(self, key: str, plan: Plan, notes: Mapping[str, Any]) -> None:
        """Add an entry, and remove those used longest ago until all fit the limit."""
        path = self.folder / _name_of(key)
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        for draft, status in self._own_files(_DRAFT):
            if abs(time.time() - status.st_mtime) > _ABANDONED_SECONDS:
                remove_unless_in_use(draft)
        # A model that was only in memory may have been decrypted.
        limits = () if plan.description.origin.permissions else (OWNER_ONLY,)
        write_plan(plan, path, {**notes, "key": key}, limits)
        _mark_as_used(path)
        if (size := path.stat().st_size) > self.limit:
            remove_unless_in_use(path)
            raise OSError(f"its {size:,} bytes are over the cache's limit of {self.limit:,}")
        others = [entry for entry in self.entries() if entry.path != path]
        size += sum(entry.size for entry in others)
        for entry in reversed(others):
            if size > self.limit and remove_unless_in_use(entry.path):
                size -= entry.size

    def entries(self) -> list[CacheEntry]:
        """Return the saved networks, the one that was used last first."""
        found = [CacheEntry(path, s.st_size, s.st_mtime) for path, s in self._own_files(_ENTRY)]
        return sorted(found, key=lambda entry: -entry.last_used)

    def clear(self) -> list[Path]:
        """Remove the cache's own files, and leave any others. Return those that stay in use."""
        files = (*self._own_files(_ENTRY), *self._own_files(_DRAFT))
        return [path for path, _ in files if not remove_unless_in_use(path)]

    def _own_files(self, pattern: str) -> list[tuple[Path, os.stat_result]]:
        found = []
        for path in self.folder.iterdir() if self.folder.is_dir() else ():
            match = re.fullmatch(pattern, path.name)
            if match and match["name"] == _name_of(match["key"]):
                with suppress(FileNotFoundError):  # another process has just removed it
                    found.append((path, path.stat()))
        return found


def _name_of(key: str) -> str:
    """The name ends in a check of the key, so that no user's file is taken for an entry."""
    return f"{key}-{digest(b'network cache' + key.encode())[:12]}.armnn"


def _map_entry(path: Path) -> ContainerReader:
    """An entry needs no snapshot, since the cache replaces entries and never writes into one."""
    with path.open("rb") as file:
        return ContainerReader(map_file(file))


def _mark_as_used(path: Path) -> None:
    with suppress(OSError):  # a read-only cache serves too
        os.utime(path, ns=(time.time_ns(),) * 2)
