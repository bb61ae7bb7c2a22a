"""Writes a command's files so that no failure and no slip of the hand loses another file."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from armnn.errors import InvalidArgumentError
from armnn.plugins import files

FILE_TO_WRITE = click.Path(path_type=Path, dir_okay=False, readable=False, writable=True)


@contextmanager
def replacing(target: Path, sources: Iterable[Path]) -> Iterator[Path]:
    """Give a path to write to, whose content reaches the target only if the block succeeds.

    A target that cannot be written, holds a model or is one of the command's `sources` is refused
    at once. A pipe or a terminal is written into. Only a saved network replaces a saved network.
    """
    from armnn.ir.plan.file import is_saved_network

    if target.is_fifo() or target.is_char_device():
        with TemporaryDirectory(prefix="armnn-") as folder:
            yield (draft := Path(folder, "draft"))
            with draft.open("rb") as written, target.open("wb") as stream:
                shutil.copyfileobj(written, stream)
        return
    files.refuse_to_overwrite(target, sources, "is read by this command")
    with ExitStack() as stack:
        try:
            draft = Path(stack.enter_context(files.replacing(target)))
        except OSError as error:
            message = f"Cannot write {str(target)!r}: {error.strerror}."
            raise InvalidArgumentError(message) from error
        yield draft
        if is_saved_network(target) and not is_saved_network(draft):
            raise InvalidArgumentError(
                f"{str(target)!r} holds a saved network. Choose another file to write to."
            )
