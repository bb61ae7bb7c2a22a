"""`armnn backends`: what is installed, what became of it, and why."""

import dataclasses
import json
import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

import click

from armnn.errors import BackendUnavailableError
from armnn.plugins.loader import DEFAULT_TIMEOUT, LoadRecord, LoadStatus, load_dynamic_backends
from armnn.plugins.loader.guard import GuardedFactory
from armnn.plugins.loader.lock import SUPPORT
from armnn.plugins.registry import backend_registry
from armnn.tools.cli.terminal import print_table, printable


@dataclasses.dataclass
class _Row:
    record: LoadRecord
    details: str
    usable: bool


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the records as a JSON list.")
@click.option(
    "--check",
    is_flag=True,
    help="Start every backend afresh, as a session does. Fail if an enabled one is unusable.",
)
@click.option(
    "-v", "--verbose", is_flag=True, help="Show the traceback or last output of each that failed."
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=DEFAULT_TIMEOUT,
    show_default=True,
    metavar="SECONDS",
    help="The time that each backend has in the child process.",
)
def command(as_json: bool, check: bool, verbose: bool, timeout: float) -> None:
    """List the installed backends, with the reason for each that is not loaded."""
    with _stdout_reserved() as stdout, _refusals_not_logged():
        report = load_dynamic_backends(isolate="always" if check else "new", timeout=timeout)
        rows = [
            _Row(record, report.get_details(record), record.status is LoadStatus.LOADED)
            for record in report
        ]
        if check:
            rows = [_try_to_start(each, timeout) if each.usable else each for each in rows]
        with redirect_stdout(stdout):
            (_print_json if as_json else _print_table)(rows, check)
            if verbose:
                _print_details(rows, on_stderr=as_json)

    unusable = [
        each.record.name
        for each in rows
        if not each.usable and each.record.status is not LoadStatus.DISABLED
    ]
    if check and unusable:
        raise click.ClickException(printable(f"Cannot be used: {', '.join(unusable)}."))


def _try_to_start(row: _Row, timeout: float) -> _Row:
    """Go as far as a session does before it asks about layers, and first in a child."""
    from armnn.runtime.selection import start_alone

    backend_id = str(row.record.backend_id)
    factory = backend_registry().get_factory(backend_id)
    if isinstance(factory, GuardedFactory):
        factory.arm("always", timeout, SUPPORT)
    try:
        start_alone(backend_id, backend_registry(), {})
    except BackendUnavailableError as error:
        reason = str(error).replace(f"Backend {backend_id!r}", "It", 1)
        cause: BaseException = error
        while isinstance(cause, BackendUnavailableError) and cause.__cause__:
            cause = cause.__cause__
        # A child's last output, or else the traceback.
        details = getattr(cause, "__notes__", None) or traceback.format_exception(cause)
        return _Row(dataclasses.replace(row.record, reason=reason), "".join(details), False)
    return row


def _print_json(rows: list[_Row], check: bool) -> None:
    objects = [
        dataclasses.asdict(each.record) | ({"usable": each.usable} if check else {})
        for each in rows
    ]
    click.echo(json.dumps(objects, indent=2))


def _print_table(rows: list[_Row], check: bool) -> None:
    if not rows:
        click.echo("No backend plug-in is installed. CpuRef is built in.")
        return
    columns = ["Backend", "Distribution", "API", "Status", *(["Usable"] if check else []), "Reason"]
    print_table(columns, [_cells(row, check) for row in rows])


def _cells(row: _Row, check: bool) -> list[object]:
    record = row.record
    has_other_id = record.backend_id not in (None, record.name)
    return [
        f"{record.name} (id {record.backend_id})" if has_other_id else record.name,
        f"{record.distribution} {record.distribution_version or ''}",
        record.api_version,
        record.status,
        *(["yes" if row.usable else "no"] if check else []),
        record.reason,
    ]


def _print_details(rows: list[_Row], on_stderr: bool) -> None:
    for row in rows:
        if row.details:
            click.echo(f"\n{printable(row.record.name)}:", err=on_stderr)
            for line in row.details.splitlines():
                click.echo(f"  {printable(line)}".rstrip(), err=on_stderr)


@contextmanager
def _stdout_reserved() -> Iterator[TextIO]:
    """Yield standard output, and send whatever backends print to standard error instead."""
    stdout = sys.stdout
    is_inside_another_program = sys.__stdout__ is None or stdout is not sys.__stdout__
    if is_inside_another_program:
        with redirect_stdout(sys.stderr):
            yield stdout
        return
    with os.fdopen(os.dup(1), "w", encoding=stdout.encoding, errors=stdout.errors) as reserved:
        os.dup2(2, 1)  # for good: native code flushes its buffers only when the process ends
        yield reserved


@contextmanager
def _refusals_not_logged() -> Iterator[None]:
    """Leave out the warnings that would only repeat the table."""

    def is_news(entry: logging.LogRecord) -> bool:
        return not hasattr(entry, "load_record")

    logger = logging.getLogger("armnn")
    logger.addFilter(is_news)
    try:
        yield
    finally:
        logger.removeFilter(is_news)
