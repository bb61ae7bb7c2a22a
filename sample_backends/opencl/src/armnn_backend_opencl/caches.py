"""Keeps the driver and pyopencl working when the user's cache folder is read-only."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import platformdirs

# PoCL lists no device without its cache, and pyopencl makes no kernel without that of pytools.
_CACHES = ("pocl/kcache", "pyopencl", "pytools")


@cache
def spare_cache_folder() -> str | None:
    """Return a temporary folder if the usual ones cannot be written, else `None`."""
    if all(_is_writable(platformdirs.user_cache_path() / name) for name in _CACHES):
        return None
    folder, owner = tempfile.mkdtemp(prefix="armnn-opencl-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # a forked child leaves it to its parent
            shutil.rmtree(folder, ignore_errors=True)

    return folder


@contextmanager
def writable_caches() -> Iterator[None]:
    """Show the spare folder to the libraries that start in the block. They look only once."""
    folder, before = spare_cache_folder(), os.environ.get("XDG_CACHE_HOME")
    if folder is None:
        yield
        return
    os.environ["XDG_CACHE_HOME"] = folder
    try:
        yield
    finally:
        if before is None:
            del os.environ["XDG_CACHE_HOME"]
        else:
            os.environ["XDG_CACHE_HOME"] = before


def _is_writable(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
