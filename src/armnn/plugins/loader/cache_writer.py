"""Writes the loader's cache file, and keeps its folder small. A warm start writes nothing."""

import logging
import os
import re
import time
from contextlib import suppress

from armnn.plugins.files import replacing

_MOST_FILES = 24
_LEFTOVER_SECONDS = 30 * 24 * 3600


def write_cache_file(path: str, content: bytes) -> bool:
    """Replace the file atomically. Return False if that fails."""
    folder = os.path.dirname(path)
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with replacing(path, sync=False) as draft, open(draft, "wb") as file:
            file.write(content)
    except OSError as error:
        logging.getLogger("armnn").debug("Results are not remembered: %s", error)
        return False
    with suppress(OSError):  # another start is deleting them too
        _remove_old_files(folder)
    return True


def _remove_old_files(folder: str) -> None:
    """Keep the newest cache files. Delete markers and drafts that nobody came back for."""
    cache_files = []
    for entry in list(os.scandir(folder)):
        if re.fullmatch(r"loader-[0-9a-f]{16}\.json", entry.name):
            cache_files.append((entry.stat().st_mtime_ns, entry.path))
        elif re.fullmatch(r"\.?loader-[0-9a-f]{16}\.json\.[0-9a-f]{12}\.(running|tmp)", entry.name):
            with suppress(FileNotFoundError):
                if time.time() - entry.stat().st_mtime > _LEFTOVER_SECONDS:
                    os.remove(entry.path)
    for _, path in sorted(cache_files)[:-_MOST_FILES]:
        os.remove(path)
