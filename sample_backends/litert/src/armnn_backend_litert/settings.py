"""The backend's options."""

import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import armnn

DEFAULT_OPTIONS: dict[str, Any] = {"threads": 1, "delegates": ()}

_LIBRARY_FOLDERS = ("/usr/local/lib", "/usr/lib", "/lib")


class Delegate(NamedTuple):
    library: str
    options: dict[str, str]

    def describe(self) -> str:
        """Name the library's content too: what was checked of one build says nothing of another."""
        folders = [".", *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep), *_LIBRARY_FOLDERS]
        paths = [Path(folder, self.library) for folder in folders]
        paths += Path("/usr/lib").glob(f"*-linux-gnu*/{Path(self.library).name}")
        found = next((path for path in paths if path.is_file()), None)
        checksum = f"{zlib.crc32(found.read_bytes()):08x}" if found else "not found"
        return f"{Path(self.library).name} ({checksum})"


class Settings(NamedTuple):
    threads: int = 1
    delegates: tuple[Delegate, ...] = ()


def read_settings(options: Mapping[str, Any]) -> Settings:
    threads, delegates = options["threads"], options["delegates"]
    if type(threads) is not int or threads < 0:
        raise armnn.InvalidArgumentError(
            f"LiteRt's option threads is a count, or 0 for one on each core, not {threads!r}."
        )
    entries = delegates if isinstance(delegates, list | tuple) else [delegates]
    if len(entries) == 2 and isinstance(entries[1], Mapping):  # one pair, and no list around it
        entries = [entries]
    return Settings(threads or os.cpu_count() or 1, tuple(map(_read_delegate, entries)))


def _read_delegate(entry: Any) -> Delegate:
    match entry:
        case str() | os.PathLike():
            return Delegate(os.fspath(entry), {})
        case (str() | os.PathLike() as library, Mapping() as options):
            return Delegate(os.fspath(library), {str(k): str(v) for k, v in options.items()})
    raise armnn.InvalidArgumentError(
        "Each of LiteRt's delegates is the path of a library, or a pair of a path and a dict of "
        f"options, not {entry!r}."
    )
