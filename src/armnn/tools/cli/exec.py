"""`armnn exec`: runs a program with drop-ins for the engines that it imports."""

import dataclasses
import json
import math
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import click

from armnn.dropin.report import Report
from armnn.dropin.settings import COUNTERS_VARIABLE, KEYWORDS_VARIABLE, SAMPLES_VARIABLE
from armnn.errors import InvalidArgumentError
from armnn.plugins.files import refuse_to_overwrite, replacing
from armnn.tools.cli.session_flags import session_flags
from armnn.tools.launch.environment import become, find_command, hooked_environment
from armnn.tools.launch.supervisor import Supervisor, end_like

_SECONDS_BETWEEN_REPORTS = 0.5
_TUNING_SECONDS = 60


@click.command(context_settings={"allow_interspersed_args": False})
@session_flags("backends", "options", "trust", "cache", "fallback", "workers", "verify", "strict")
@click.option("--report", is_flag=True, help="Print what ran where when the program ends.")
@click.option(
    "--report-file",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Keep that report in this file while the program runs. A .json file gets JSON.",
)
@click.option(
    "--tune",
    is_flag=True,
    help="Record a few real inputs, then find the fastest way to run each model, for later starts.",
)
@click.option(
    "--tune-seconds",
    type=click.FloatRange(0, math.inf, min_open=True, max_open=True),
    metavar="N",
    help=f"Tune with this budget for each model. Default: {_TUNING_SECONDS}.",
)
@click.option("-m", "is_module", is_flag=True, help="PROGRAM is a module, as for `python -m`.")
@click.argument("program")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(
    keywords: dict[str, Any],
    report: bool,
    report_file: Path | None,
    tune: bool,
    tune_seconds: float | None,
    is_module: bool,
    program: str,
    arguments: tuple[str, ...],
) -> None:
    """Run an unchanged program with the installed backends and its tuned networks.

    The program may use onnxruntime, or any engine whose drop-in is installed.

    PROGRAM is a Python script or any command. What follows it is its own.
    """
    try:
        words = find_command(program, arguments, is_module)
    except InvalidArgumentError as error:
        raise click.UsageError(str(error)) from error
    variables = {KEYWORDS_VARIABLE: json.dumps(keywords, default=_to_json)} if keywords else {}
    tune = tune or tune_seconds is not None
    if not (report or report_file or tune):
        become(words, hooked_environment(variables))

    with tempfile.TemporaryDirectory(prefix="armnn-exec-", ignore_cleanup_errors=True) as folder:
        counters, samples = Path(folder, "counters"), Path(folder, "samples")
        if report or report_file:
            counters.mkdir()
            variables[COUNTERS_VARIABLE] = str(counters)
        if tune:
            samples.mkdir()
            variables[SAMPLES_VARIABLE] = str(samples)
        if report_file:
            refuse_to_overwrite(report_file, [program])
            _write_report(counters, report_file)  # a bad path is an error before the program starts
        supervisor = Supervisor(folder)
        with _keeping_report(counters, report_file) if report_file else nullcontext():
            status = supervisor.run(words, hooked_environment(variables))
        if report:
            Report(str(counters)).print()
        if tune:
            from armnn.tools.cli.exec_tuning import tune_models

            tempfile.tempdir = folder  # tuning's own files hold the inputs too
            tune_models(str(samples), tune_seconds or _TUNING_SECONDS)
    end_like(status)


def _to_json(value: Any) -> Any:
    return str(value.absolute()) if isinstance(value, Path) else dataclasses.asdict(value)


@contextmanager
def _keeping_report(counters: Path, path: Path) -> Iterator[None]:
    has_ended = threading.Event()

    def keep_writing() -> None:
        written = None
        while not has_ended.wait(_SECONDS_BETWEEN_REPORTS):
            with suppress(OSError):  # a full disk must not end a server; the last write says so
                written = _write_report(counters, path, written)

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        yield
    finally:
        has_ended.set()
        writer.join()
    try:
        _write_report(counters, path)
    except OSError as error:
        click.echo(f"Warning: the report is not written: {error}", err=True)


def _write_report(counters: Path, path: Path, unless: str | None = None) -> str:
    report = Report(str(counters))
    text = report.to_json() if path.suffix.lower() == ".json" else report.to_text()
    if text != unless:
        with replacing(path, sync=False) as draft:
            Path(draft).write_text(text, encoding="utf-8")
    return text
