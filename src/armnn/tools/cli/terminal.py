"""Terminal output in which names from models and backends stay text."""

import logging
from collections.abc import Iterable, Sequence

import click


def printable(value: object) -> str:
    """Return the value as one line, with control characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def with_notes(error: BaseException) -> str:
    """Return the error's message, and behind it the notes that were added on its way up."""
    notes = getattr(error, "__notes__", ())
    return " ".join([f"{str(error).rstrip('.')}.", *notes]) if notes else str(error)


def format_size(size: int) -> str:
    for unit, exponent in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >= 2**exponent:
            return f"{size / 2**exponent:,.1f} {unit}"
    return f"{size} bytes"


def format_milliseconds(milliseconds: float) -> str:
    return f"{milliseconds:,.0f} ms" if milliseconds >= 100 else f"{milliseconds:.3g} ms"


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table on standard output. A pipe gets each row on one line."""
    from rich import box  # rich is slow to import, and `armnn exec` prints no table
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(Text(printable(column)), overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 10_000
    with console.capture() as captured:
        console.print(table)
    for line in captured.get().splitlines():
        click.echo(line.rstrip())


class _WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(f"Warning: {printable(record.getMessage())}", err=True)
        if record.exc_info or record.exc_text:
            print_traceback(record.exc_text or logging.Formatter().formatException(record.exc_info))  # type: ignore[arg-type]


def print_traceback(text: str) -> None:
    for line in text.splitlines():
        click.echo(printable(line), err=True)


_HANDLER = _WarningHandler(logging.WARNING)


def log_warnings() -> None:
    """Show the package's warnings on standard error, one line each."""
    logging.getLogger("armnn").addHandler(_HANDLER)
