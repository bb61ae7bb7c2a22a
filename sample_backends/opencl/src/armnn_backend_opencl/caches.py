"""Keeps the driver and pyopencl working when the user's cache folder is read-only."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import platformdirs

import armnn

# PoCL lists no device without its cache, and pyopencl makes no kernel without that of pytools.
_CACHES = ("pocl/kcache", "pyopencl", "pytools")


@cache
def spare_cache_folder() -> str | None:
    """Return a folder among the temporary files if the usual ones cannot be written."""
    usual = [platformdirs.user_cache_path() / name for name in _CACHES]
    if sys.platform == "win32" or all(map(_is_writable, usual)):
        return None
    # One name for each user, so that kernels are compiled once and folders do not pile up.
    folder = Path(tempfile.gettempdir(), f"armnn-opencl-{os.getuid()}")
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    status = folder.lstat()
    is_shared = status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if is_shared or not stat.S_ISDIR(status.st_mode):
        raise armnn.BackendUnavailableError(  # the driver runs the code that it finds there
            f"the cache folder is read-only, and {folder} is not a private folder of this user. "
            "Set XDG_CACHE_HOME to a writable folder"
        )
    return str(folder)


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
