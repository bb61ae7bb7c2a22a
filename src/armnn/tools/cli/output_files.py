"""Writes a command's files so that no failure and no slip of the hand loses another file."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from armnn.errors import InvalidArgumentError

FILE_TO_WRITE = click.Path(path_type=Path, dir_okay=False, readable=False, writable=True)


@contextmanager
def replacing(target: Path, sources: Iterable[Path]) -> Iterator[Path]:
    """Give a path to write to, which takes the target's place only if the block succeeds.

    A target that cannot be written, or is one of the command's `sources`, is refused at once.
    """
    if target.exists() and any(source.exists() and target.samefile(source) for source in sources):
        raise InvalidArgumentError(
            f"{str(target)!r} is read by this command. Choose another file to write to."
        )
    is_stream = target.exists() and not target.is_file()  # a pipe or a device stays one
    destination = Path(os.path.realpath(target))  # and so does a symbolic link
    try:
        scratch = TemporaryDirectory(
            prefix=".armnn-", dir=None if is_stream else destination.parent
        )
    except OSError as error:
        raise InvalidArgumentError(f"Cannot write {str(target)!r}: {error.strerror}.") from error
    with scratch as folder:
        draft = Path(folder, "draft")
        yield draft
        if is_stream:
            with draft.open("rb") as written, target.open("wb") as stream:
                shutil.copyfileobj(written, stream)
        else:
            if destination.exists():
                shutil.copymode(destination, draft)
            draft.replace(destination)
