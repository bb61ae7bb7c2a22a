"""Hashes content with XXH3, which shows a change or damage, but not a deliberate forgery."""

import json
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from xxhash import xxh3_128

from armnn.plugins.files import OWNER_ONLY, replacing
from armnn.plugins.loader.cache import cache_folder

_CHUNK_BYTES = 2**18  # small enough to be hashed while it is still in the processor's cache
_SEGMENT_BYTES = 4 * 2**20  # each is hashed on its own, so that threads can share a file
_MOST_THREADS = 4
_MOST_REMEMBERED = 1000


def digest(content: Any) -> str:
    """Return 32 hexadecimal digits for a buffer of bytes."""
    view = memoryview(content)
    starts = range(0, max(len(view), 1), _SEGMENT_BYTES)
    return _join([xxh3_128(view[start : start + _SEGMENT_BYTES]).hexdigest() for start in starts])


def digest_json(value: Any) -> str:
    return digest(json.dumps(value).encode())


def digest_file(path: str | os.PathLike[str]) -> str:
    """Return what `digest` gives for the file's content, which is read at every call.

    The file is not mapped, since that would be fatal if somebody cut it short meanwhile.
    """
    starts = range(0, max(Path(path).stat().st_size, 1), _SEGMENT_BYTES)
    waiting, digests, errors = list(starts), {}, []

    def work() -> None:
        try:
            with Path(path).open("rb") as file:
                while True:
                    start = waiting.pop()
                    digests[start] = _digest_segment(file, start)
        except IndexError:  # no segment is left
            pass
        except OSError as error:
            errors.append(error)

    count = min(len(starts), os.cpu_count() or 1, _MOST_THREADS)
    helpers = [threading.Thread(target=work, daemon=True) for _ in range(count - 1)]
    try:
        for helper in helpers:
            helper.start()
        work()
    finally:
        waiting.clear()
    for helper in helpers:
        helper.join()
    for error in errors:
        raise error
    return _join([digests[start] for start in starts])


def _digest_segment(file: BinaryIO, start: int) -> str:
    hashed = xxh3_128()
    file.seek(start)
    for _ in range(_SEGMENT_BYTES // _CHUNK_BYTES):
        if not (chunk := file.read(_CHUNK_BYTES)):
            break
        hashed.update(chunk)
    return hashed.hexdigest()


def _join(digests: list[str]) -> str:
    return digests[0] if len(digests) == 1 else xxh3_128("".join(digests).encode()).hexdigest()


def file_identity(status: os.stat_result) -> tuple[int, ...]:
    """Return what changes whenever a file is written to or replaced, and at some other times."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def remembered(key: str, compute: Callable[[], Any]) -> Any:
    """Return the JSON value that `compute` gave for this digest, in this or an earlier process."""
    if (value := recall("digests", key)) is None:
        remember("digests", key, value := compute())
    return value


def recall(topic: str, key: str) -> Any:
    """Return the JSON value that was remembered under this digest, or `None`."""
    if root := cache_folder():
        with suppress(OSError):
            checksum, _, content = Path(root, topic, f"{key}.digest").read_bytes().partition(b"\n")
            if checksum == digest(key.encode() + content).encode():
                return json.loads(content)
    return None


def remember(topic: str, key: str, value: Any) -> None:
    """Store a JSON value in the loader's folder. A full or read-only disk costs only time."""
    if (root := cache_folder()) is None:
        return
    path, content = Path(root, topic, f"{key}.digest"), json.dumps(value).encode()
    with suppress(OSError):
        Path(root).mkdir(0o700, parents=True, exist_ok=True)
        path.parent.mkdir(0o700, exist_ok=True)
        files = list(path.parent.glob(f"{'?' * len(key)}.digest"))
        if len(files) >= _MOST_REMEMBERED:
            for old in sorted(files, key=os.path.getmtime)[: len(files) // 2]:
                old.unlink(missing_ok=True)
        with replacing(path, limits=[OWNER_ONLY], sync=False) as draft:
            Path(draft).write_bytes(digest(key.encode() + content).encode() + b"\n" + content)
