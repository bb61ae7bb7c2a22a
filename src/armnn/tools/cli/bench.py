"""`armnn bench`: which backend runs a model fastest, among those that get it right."""

from __future__ import annotations

import json
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from armnn.plugins.shell import format_assignment, format_command
from armnn.tools.cli.model_options import ModelRequest, model_options
from armnn.tools.cli.session_flags import session_flags
from armnn.tools.cli.terminal import format_milliseconds, print_table, printable

if TYPE_CHECKING:
    from armnn.tools.cli.measurements import Measurement, Survey


def _check_not_negative(ctx: click.Context, param: object, value: float | None) -> float | None:
    if value is not None and not 0 <= value < float("inf"):  # FloatRange lets NaN through
        raise click.BadParameter(f"expected a finite number of 0 or more, got {value}.")
    return value


@click.command()
@model_options
@session_flags("outputs", "trust", "cache", "workers")
@click.option(
    "--runs",
    type=click.IntRange(min=1),
    default=200,
    metavar="N",
    show_default=True,
    help="The most timed runs on each backend.",
)
@click.option(
    "--seconds",
    default=3.0,
    callback=_check_not_negative,
    show_default=True,
    help="Stop timing a backend after this long, once it has had three runs.",
)
@click.option(
    "--tolerance",
    type=float,
    callback=_check_not_negative,
    help="The relative error that counts as agreement. Default: what rounding explains.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    request: ModelRequest, runs: int, seconds: float, tolerance: float | None, as_json: bool
) -> None:
    """Time MODEL on each usable backend, and recommend one.

    Each backend is timed alone, with fixed shapes, and in front of the fastest other one.
    Its steps are checked against CpuRef. The exit status is 1 if an answer is wrong.
    """
    from armnn.tools.cli.measurements import Surveyor
    from armnn.tools.cli.progress import show_progress

    with show_progress() as report:
        survey = Surveyor(request, runs, seconds, report).survey(tolerance)
    if as_json:
        click.echo(json.dumps(asdict(survey), indent=2))
    else:
        _print(survey)
    sys.exit(1 if any(measured.agrees is False for measured in survey.measured) else 0)


def _print(survey: Survey) -> None:
    from armnn.tools.tuning.candidates import FIXED_SHAPES

    print_table(
        ["Backend", "Layers", "Load", "Median", "10% to 90%", "Runs", "Answer"],
        [
            (
                measured.backend,
                f"{measured.layers:,} of {survey.layers:,}",
                format_milliseconds(measured.load_ms),
                format_milliseconds(measured.median_ms),
                " to ".join(map(format_milliseconds, (measured.p10_ms, measured.p90_ms))),
                f"{measured.runs:,}",
                _verdict(measured, survey),
            )
            for measured in survey.measured
        ],
    )
    notes = [f"Not timed: {id}: {why.rstrip('.')}." for id, why in survey.skipped.items()]
    notes += [
        f"{measured.backend} declined {measured.fallbacks:,} runs of its steps, so its time is "
        "partly another backend's. `armnn explain --profile` says why."
        for measured in survey.measured
        if measured.fallbacks
    ]
    notes += [f"{m.backend}: {m.fault.rstrip('.')}." for m in survey.measured if m.fault]
    fastest = survey.measured[0]
    if fastest.backend.endswith(FIXED_SHAPES) and fastest.agrees is not False:
        flags = format_command([f"--dim={name}={size}" for name, size in fastest.dims.items()])
        notes.append(f"The fastest takes only these shapes, and needs {flags}.")
    if not survey.repeatable:
        notes.append("The model gives another answer at each run, so answers are not compared.")
    if any(measured.agrees is False for measured in survey.measured):
        allowed = (
            "what rounding explains"
            if survey.tolerance is None
            else f"a relative error of {survey.tolerance:g}"
        )
        notes.append(
            f"Answers agree up to {allowed} (--tolerance). `armnn compare` finds the wrong layer."
        )
    click.echo()
    for note in notes:
        click.echo(printable(note))
    click.echo("Recommended:")
    click.echo(printable(format_assignment("ARMNN_BACKENDS", survey.recommended)))


def _verdict(measured: Measurement, survey: Survey) -> str:
    if measured.backend == survey.reference:
        return "the reference"
    if measured.agrees is None:
        return "not compared"
    error = "other shapes or NaNs" if measured.error is None else f"error {measured.error:.2g}"
    return f"{'agrees' if measured.agrees else 'DIFFERS'} ({error})"
