"""Replaces a file in one step, and guards the user's files. Standard library only."""
# ruff: noqa: PTH  (the loader imports this at start-up, where pathlib would cost milliseconds)

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from armnn.errors import InvalidArgumentError

Permissions = tuple[int, int]
"""A file's mode and the id of its group."""

OWNER_ONLY: Permissions = (0o600, -1)

_MODEL_SUFFIXES = (".onnx", ".onnx.data", ".onnx_data", ".ort", ".tflite")
_GROUP, _OTHERS = 0o070, 0o007


@contextmanager
def replacing(
    path: str | os.PathLike[str], *, limits: Iterable[Permissions] = (), sync: bool = True
) -> Iterator[str]:
    """Yield the path of an empty draft, which replaces `path` if the block succeeds.

    No reader ever sees half a file. A symbolic link stays a link, and a special file is an
    `OSError`. The new file is no more readable than the one that it replaces.

    Args:
        limits: The permissions of other files. The new file is no more readable than any of them.
        sync: Whether the content must be on the disk before the old file is given up.
    """
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    draft = os.path.join(folder, f".{name[:56]}.{os.urandom(6).hex()}.tmp")
    try:
        _create_draft(draft, _status_of_replaced(path), list(limits))
        yield draft
        if sync:
            with open(draft, "rb+") as file:
                os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == draft:  # the user knows only the target's name
            error.filename = os.fspath(path)
            del error.filename2  # even None would be printed
        raise
    finally:
        if os.path.lexists(draft):
            os.remove(draft)


def remove_unless_in_use(path: str | os.PathLike[str]) -> bool:
    """Tell whether the file is gone. Windows keeps one that any process has open or mapped."""
    try:
        os.remove(path)
    except FileNotFoundError:
        pass
    except PermissionError:
        if os.name != "nt":
            raise
        return False
    return True


def permissions_of(status: os.stat_result) -> Permissions:
    return stat.S_IMODE(status.st_mode), status.st_gid


def refuse_to_overwrite(
    path: str | os.PathLike[str],
    sources: Iterable[str | os.PathLike[str]] = (),
    role: str = "holds a model or its weights",
) -> None:
    """Raise `InvalidArgumentError` if `path` is one of `sources`, or some other model's file.

    `role` is what the message says about a source.
    """
    if not os.path.isfile(path):
        return
    if any(os.path.exists(source) and os.path.samefile(path, source) for source in sources):
        cause = role
    elif os.path.realpath(path).lower().endswith(_MODEL_SUFFIXES) and os.path.getsize(path):
        cause = "is named like a model or its weights"
    else:
        return
    raise InvalidArgumentError(f"{os.fspath(path)!r} {cause}. Choose another file to write to.")


def _status_of_replaced(path: str | os.PathLike[str]) -> os.stat_result | None:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        code = errno.EISDIR if stat.S_ISDIR(status.st_mode) else errno.EINVAL
        raise OSError(code, "Only a regular file can be replaced", os.fspath(path))
    return status


def _create_draft(draft: str, replaced: os.stat_result | None, limits: list[Permissions]) -> None:
    if replaced:
        limits.append(permissions_of(replaced))
    mode = 0o666
    for limit, _ in limits:
        mode &= ~sum(bits for bits in (_GROUP, _OTHERS) if not limit & bits & 0o444)
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        if os.name != "posix" or not limits:
            return
        with suppress(OSError):  # only a member of the group may do this
            if replaced:
                os.fchown(descriptor, -1, replaced.st_gid)
        created = os.fstat(descriptor)
        mode &= (replaced or created).st_mode | 0o600
        if any(group != created.st_gid and not limit & stat.S_IROTH for limit, group in limits):
            mode &= ~_GROUP  # the same bits would admit other people
        with suppress(PermissionError):  # FAT has no modes
            os.fchmod(descriptor, mode)
    finally:
        os.close(descriptor)
