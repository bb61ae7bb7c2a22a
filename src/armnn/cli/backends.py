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

from armnn.cli.terminal import print_table, printable
from armnn.errors import BackendUnavailableError
from armnn.loader import DEFAULT_TIMEOUT, LoadRecord, LoadStatus, load_dynamic_backends
from armnn.registry import backend_registry


@dataclasses.dataclass
class _Finding:
    record: LoadRecord
    details: str
    usable: bool


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the records as a JSON list.")
@click.option(
    "--check",
    is_flag=True,
    help="Try every backend and its factory afresh. Fail if one that is not disabled is unusable.",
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
        findings = [
            _Finding(record, report.get_details(record), record.status is LoadStatus.LOADED)
            for record in report
        ]
        if check:
            findings = [_try_factory(each) if each.usable else each for each in findings]
        with redirect_stdout(stdout):
            (_print_json if as_json else _print_table)(findings, check)
            if verbose:
                _print_details(findings, on_stderr=as_json)

    unusable = [
        each.record.name
        for each in findings
        if not each.usable and each.record.status is not LoadStatus.DISABLED
    ]
    if check and unusable:
        raise click.ClickException(printable(f"Cannot be used: {', '.join(unusable)}."))


def _try_factory(finding: _Finding) -> _Finding:
    from armnn.runtime.selection import create_backend

    try:
        create_backend(backend_registry(), str(finding.record.backend_id))
    except BackendUnavailableError as error:
        reason = f"It is unavailable: {error}".rstrip(".") + "."
        details = getattr(error, "__notes__", [])  # a child's last output
        if error.__cause__:
            details = traceback.format_exception(error.__cause__)
        return _Finding(dataclasses.replace(finding.record, reason=reason), "".join(details), False)
    return finding


def _print_json(findings: list[_Finding], check: bool) -> None:
    objects = [
        dataclasses.asdict(each.record) | ({"usable": each.usable} if check else {})
        for each in findings
    ]
    click.echo(json.dumps(objects, indent=2))


def _print_table(findings: list[_Finding], check: bool) -> None:
    if not findings:
        click.echo("No backend plug-in is installed. CpuRef is built in.")
        return
    columns = ["Backend", "Distribution", "API", "Status", *(["Usable"] if check else []), "Reason"]
    print_table(columns, [_row(finding, check) for finding in findings])


def _row(finding: _Finding, check: bool) -> list[object]:
    record = finding.record
    has_other_id = record.backend_id not in (None, record.name)
    return [
        f"{record.name} (id {record.backend_id})" if has_other_id else record.name,
        f"{record.distribution} {record.distribution_version or ''}",
        record.api_version,
        record.status,
        *(["yes" if finding.usable else "no"] if check else []),
        record.reason,
    ]


def _print_details(findings: list[_Finding], on_stderr: bool) -> None:
    for finding in findings:
        if finding.details:
            click.echo(f"\n{printable(finding.record.name)}:", err=on_stderr)
            for line in finding.details.splitlines():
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
