"""Hashes content with XXH3, which shows a change or damage, but not a deliberate forgery."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from armnn.plugins.files import OWNER_ONLY, replacing
from armnn.plugins.loader.cache import cache_folder

# Large, since a thread that hashes has to wait for the interpreter's lock after each chunk.
CHUNK_BYTES = 8 * 2**20

_MOST_REMEMBERED = 1000


def digest(*buffers: Any) -> str:
    """Return 32 hexadecimal digits for the joined buffers."""
    hashed = xxh3_128()
    for buffer in buffers:
        hashed.update(buffer)
    return hashed.hexdigest()


def digest_json(value: Any) -> str:
    return digest(json.dumps(value).encode())


def digest_file(path: str | os.PathLike[str]) -> str:
    """Return what `digest` gives for the file's content, which is read at every call."""
    hashed = xxh3_128()
    with Path(path).open("rb", buffering=0) as file:
        chunk = memoryview(bytearray(min(os.fstat(file.fileno()).st_size + 1, CHUNK_BYTES)))
        while size := file.readinto(chunk):
            hashed.update(chunk[:size])
    return hashed.hexdigest()


def file_identity(status: os.stat_result) -> tuple[int, ...]:
    """Return what changes whenever a file is written to or replaced, and at some other times."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def remembered(key: str, compute: Callable[[], Any]) -> Any:
    """Return the JSON value that `compute` gave for this digest, in this or an earlier process."""
    if (root := cache_folder()) is None:
        return compute()
    path = Path(root, "digests", f"{key}.digest")
    with suppress(OSError):
        checksum, _, content = path.read_bytes().partition(b"\n")
        if checksum == digest(key.encode(), content).encode():
            return json.loads(content)
    value = compute()
    content = json.dumps(value).encode()
    with suppress(OSError):  # a full or read-only disk costs only time
        Path(root).mkdir(0o700, parents=True, exist_ok=True)
        path.parent.mkdir(0o700, exist_ok=True)
        files = list(path.parent.glob(f"{'?' * len(key)}.digest"))
        if len(files) >= _MOST_REMEMBERED:
            for old in sorted(files, key=os.path.getmtime)[: len(files) // 2]:
                old.unlink(missing_ok=True)
        with replacing(path, limits=[OWNER_ONLY], sync=False) as draft:
            Path(draft).write_bytes(digest(key.encode(), content).encode() + b"\n" + content)
    return value
