"""`armnn backends`: the installed backends and parsers, with the status of each and its reason."""

import dataclasses
import json
import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Literal, TextIO

import click

from armnn.errors import BackendUnavailableError, describe
from armnn.plugins.loader import (
    DEFAULT_TIMEOUT,
    LoadRecord,
    LoadReport,
    LoadStatus,
    load_dynamic_backends,
    load_parsers,
)
from armnn.plugins.loader.guard import GuardedFactory
from armnn.plugins.loader.load import probe_timeout
from armnn.plugins.loader.lock import SUPPORT
from armnn.plugins.loader.report import ParserReport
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
    help="Start every backend afresh, and look for its device. Fail if an enabled one is unusable.",
)
@click.option(
    "-v",
    "--verbose",
    is_flag=True,
    help="Show each backend's options, and the traceback or last output of each that failed.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="The time that each plug-in has in the child process. "
    f"Default: ARMNN_PROBE_TIMEOUT, or {DEFAULT_TIMEOUT:g}.",
)
def command(as_json: bool, check: bool, verbose: bool, timeout: float | None) -> None:
    """List the installed backends and parsers, with the reason for each that is not loaded."""
    timeout = probe_timeout(timeout)
    isolate: Literal["always", "new"] = "always" if check else "new"
    with _stdout_reserved() as stdout, _refusals_not_logged():
        backends = _list_rows(load_dynamic_backends(isolate=isolate, timeout=timeout))
        parser_report = load_parsers(isolate=isolate, timeout=timeout)
        parsers = _list_rows(parser_report)
        if check:
            backends = [_start_backend(row, timeout) if row.usable else row for row in backends]
            parsers = [_start_parser(row, parser_report) if row.usable else row for row in parsers]
        if verbose:
            backends = [_with_options(row) if row.usable else row for row in backends]
        rows = [*backends, *parsers]
        with redirect_stdout(stdout):
            (_print_json if as_json else _print_tables)(backends, parsers, check)
            if verbose:
                _print_details(rows, on_stderr=as_json)

    unusable = [
        each.record.name
        for each in rows
        if not each.usable and each.record.status is not LoadStatus.DISABLED
    ]
    if check and unusable:
        raise click.ClickException(printable(f"Cannot be used: {', '.join(unusable)}."))


def _list_rows(report: LoadReport) -> list[_Row]:
    return [
        _Row(record, report.get_details(record), record.status is LoadStatus.LOADED)
        for record in report
    ]


def _start_backend(row: _Row, timeout: float) -> _Row:
    """Start the backend and look for its device, first in a child process."""
    from armnn.runtime import BackendPool
    from armnn.runtime.devices import check_device
    from armnn.runtime.selection import started_alone

    backend_id = str(row.record.backend_id)
    factory = backend_registry().get_factory(backend_id)
    if isinstance(factory, GuardedFactory):
        factory.arm("always", timeout, SUPPORT)
    try:
        with started_alone(backend_id, BackendPool(backend_registry()), {}) as backend:
            try:
                check_device(backend)
            except BackendUnavailableError as error:
                return _unusable(row, f"It is unavailable: {str(error).rstrip('.')}.", error)
    except BackendUnavailableError as error:
        return _unusable(row, str(error).replace(f"Backend {backend_id!r}", "It", 1), error)
    return row


def _with_options(row: _Row) -> _Row:
    from armnn.runtime.option_text import default_options_of
    from armnn.session.arguments import Environment

    pool = Environment.read(backend_registry(), None).create_pool()
    options = default_options_of(str(row.record.backend_id), pool)
    lines = [f"option {key} = {default!r}" for key, default in options.items()]
    return dataclasses.replace(row, details="\n".join([*lines, *row.details.splitlines()]))


def _start_parser(row: _Row, report: ParserReport) -> _Row:
    try:
        report.factories[str(row.record.backend_id)]()
    except (Exception, SystemExit) as error:
        return _unusable(row, f"It is unavailable: {describe(error).rstrip('.')}.", error)
    return row


def _unusable(row: _Row, reason: str, error: BaseException) -> _Row:
    while isinstance(error, BackendUnavailableError) and error.__cause__:
        error = error.__cause__
    # A child's last output, or else the traceback.
    details = getattr(error, "__notes__", None) or traceback.format_exception(error)
    return _Row(dataclasses.replace(row.record, reason=reason), "".join(details), False)


def _print_json(backends: list[_Row], parsers: list[_Row], check: bool) -> None:
    def fields(row: _Row) -> dict[str, object]:
        return dataclasses.asdict(row.record) | ({"usable": row.usable} if check else {})

    objects = [fields(row) for row in backends]
    objects += [
        fields(row) | {"backend_id": None, "parser_id": row.record.backend_id} for row in parsers
    ]
    click.echo(json.dumps(objects, indent=2))


def _print_tables(backends: list[_Row], parsers: list[_Row], check: bool) -> None:
    columns = ["Distribution", "API", "Status", *(["Usable"] if check else []), "Reason"]
    if backends:
        print_table(["Backend", *columns], [_cells(row, check) for row in backends])
    else:
        click.echo("No backend plug-in is installed. CpuRef is built in.")
    if parsers:
        click.echo()
        print_table(["Parser", *columns], [_cells(row, check) for row in parsers])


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

    def is_not_in_table(entry: logging.LogRecord) -> bool:
        return not hasattr(entry, "load_record")

    logger = logging.getLogger("armnn")
    logger.addFilter(is_not_in_table)
    try:
        yield
    finally:
        logger.removeFilter(is_not_in_table)
