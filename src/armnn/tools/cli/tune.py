"""`armnn tune`: finds the fastest placement that is verified right, and saves it."""

from __future__ import annotations

import json
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from armnn.errors import InvalidArgumentError
from armnn.tools.cli.model_options import ModelRequest, model_options
from armnn.tools.cli.output_files import FILE_TO_WRITE, check_writable, replacing
from armnn.tools.cli.session_flags import session_flags
from armnn.tools.cli.terminal import format_milliseconds, print_table, printable

if TYPE_CHECKING:
    from armnn.tools.tuning import Tuning


@click.command()
@model_options
@session_flags("outputs", "trust", "workers")
@click.option("-o", "--output", type=FILE_TO_WRITE, help="Default: MODEL with the suffix .armnn.")
@click.option("--seconds", default=60.0, show_default=True, help="The time budget.")
@click.option("--tolerance", type=float, help="Try lower precision too, up to this relative error.")
@click.option(
    "--fix-shapes",
    is_flag=True,
    help="Let a network win that takes only the sizes on which all samples agree.",
)
@click.option("--html", type=FILE_TO_WRITE, help="Write the table and the split as a page.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    request: ModelRequest,
    output: Path | None,
    seconds: float,
    tolerance: float | None,
    fix_shapes: bool,
    html: Path | None,
    as_json: bool,
) -> None:
    """Find the fastest way to run MODEL that is verified right, and save it.

    Give real inputs with --input: both speed and faults depend on them. An input that is given
    again begins another sample, and the samples' total time counts.
    """
    from armnn.tools.cli.progress import show_progress
    from armnn.tools.tuning import tune

    output = output or request.path.with_suffix(".armnn")
    if html and html.resolve() == output.resolve():
        raise InvalidArgumentError("--html and --output name the same file.")
    samples = request.make_samples()
    keywords = {**request.flags, "dims": request.dims}
    for target in (output, html):
        check_writable(target, request.files_read())
    with show_progress(unit=" s") as report, samples[0].advising_on_errors():
        start = time.monotonic()
        tuning = tune(
            request.path if request.path.is_file() else request.load_model(),
            samples,
            seconds=seconds,
            tolerance=tolerance,
            fix_shapes=fix_shapes,
            progress=lambda stage: report(stage, int(time.monotonic() - start), int(seconds)),
            **keywords,
        )
    with replacing(output) as draft:
        tuning.network.save(draft)
        if html:
            text = _draw(request, draft, tuning)
            with replacing(html) as page:
                page.write_text(text, encoding="utf-8")
    if as_json:
        trials = list(map(asdict, tuning.trials))
        record = {"output": str(output), "seconds": tuning.seconds, "trials": trials}
        click.echo(json.dumps(record, indent=2, default=repr))
    else:
        _print(tuning)
        for path in filter(None, (output, html)):
            click.echo(f"Wrote {printable(path)}.")
    if samples[0].advice:
        click.echo(f"Warning: {printable(samples[0].advice)}", err=True)


def _draw(request: ModelRequest, saved: Path, tuning: Tuning) -> str:
    from armnn.tools.cli.explain_page import render_page
    from armnn.tools.cli.explanation import explain

    flags = {"backends": tuning.trials[0].backends, "workers": request.flags.get("workers")}
    explanation = explain(ModelRequest(saved, flags), profile=False)
    return render_page(replace(explanation, title=request.path.name, notes=()), tuning.trials)


def _print(tuning: Tuning) -> None:
    print_table(
        ["Candidate", "Time", "Error", "Why it lost"],
        [
            (
                trial.name,
                "" if trial.milliseconds is None else format_milliseconds(trial.milliseconds),
                "" if trial.error is None else f"{trial.error:.2g}",
                trial.reason or "(the winner)",
            )
            for trial in tuning.trials
        ],
    )
    shares = ", ".join(f"{count:,} on {id}" for id, count in tuning.trials[0].layers.items())
    click.echo(f"\nTuned in {tuning.seconds:.0f} s. Layers: {printable(shares)}.")
