"""Writes a command's files so that neither a failure nor a mistyped path loses another file."""

import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from armnn.errors import InvalidArgumentError
from armnn.plugins import files

FILE_TO_WRITE = click.Path(path_type=Path, dir_okay=False, readable=False, writable=True)


_STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


class _OnlyTryingError(Exception):
    """Leaves `replacing` without replacing anything."""


def check_writable(target: Path | None, sources: Iterable[Path]) -> None:
    """Refuse a target that cannot be written, holds a model or is one of the command's `sources`.

    A command calls this before its long work, and `replacing` after it. So no draft is left
    behind if the command is killed in between.
    """
    if target and not _is_stream(target):
        files.refuse_to_overwrite(target, sources, "is read by this command")
        with suppress(_OnlyTryingError), replacing(target):
            raise _OnlyTryingError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Give a path to write to, whose content reaches the target only if the block succeeds.

    A pipe or a terminal is written into. Only a saved network replaces a saved network.
    """
    from armnn.ir.plan.file import is_saved_network

    with ExitStack() as stack:
        _exit_on_stop_signals(stack)
        if _is_stream(target):
            draft = Path(stack.enter_context(TemporaryDirectory(prefix="armnn-")), "draft")
            yield draft
            with draft.open("rb") as written, target.open("wb") as stream:
                shutil.copyfileobj(written, stream)
            return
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


def _is_stream(target: Path) -> bool:
    return target.is_fifo() or target.is_char_device()


def _exit_on_stop_signals(stack: ExitStack) -> None:
    """Until the stack is closed, these signals raise `SystemExit`, so that drafts are removed."""
    for number in _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ():
        if signal.getsignal(number) == signal.SIG_DFL:
            stack.callback(signal.signal, number, signal.SIG_DFL)
            signal.signal(number, lambda received, _: sys.exit(128 + received))
