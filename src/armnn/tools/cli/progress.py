"""Progress of a long command, on standard error: a bar in a terminal, and lines in a pipe."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from armnn.tools.cli.terminal import printable

ProgressCallback: TypeAlias = Callable[[str, int, int], None]  # the stage, steps done, all steps

_SECONDS_BETWEEN_LINES = 5


@contextmanager
def show_progress(unit: str = "") -> Iterator[ProgressCallback]:
    """Give a function to call with the stage's name, its steps done and its number of steps."""
    console = Console(stderr=True)
    if not console.is_interactive:
        yield _ProgressLines(unit)
        return
    stage_name = TextColumn("{task.description}", markup=False)
    count = TextColumn("{task.completed}/{task.total}" + unit)
    columns = (stage_name, BarColumn(), count, TimeElapsedColumn())
    # Drawn only when called: a thread that redraws it would disturb timings.
    with Progress(*columns, console=console, transient=True, auto_refresh=False) as bar:
        task = bar.add_task("")
        yield lambda stage, done, total: bar.update(
            task, description=printable(stage), completed=done, total=total, refresh=True
        )


class _ProgressLines:
    """Prints a line when a stage begins, and then every few seconds."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._stage: str | None = None
        self._next_line_at = 0.0

    def __call__(self, stage: str, done: int, total: int) -> None:
        if stage != self._stage or time.monotonic() >= self._next_line_at:
            self._stage, self._next_line_at = stage, time.monotonic() + _SECONDS_BETWEEN_LINES
            click.echo(f"[{done:,}/{total:,}{self._unit}] {printable(stage)}", err=True)
