"""What `armnn exec --tune` shows on standard error once the program has ended."""

import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import click

from armnn.dropin.samples import read_jobs
from armnn.dropin.winners import winners_folder
from armnn.errors import describe
from armnn.tools.cli.progress import show_progress
from armnn.tools.cli.terminal import format_milliseconds, print_table, printable
from armnn.tools.launch.tuning import ModelTuner


def tune_models(folder: str, seconds: float) -> None:
    """Tune each recorded model within its own budget, and print the times before and after."""
    total = len(list(Path(folder).glob("*/job")))
    if not total:
        click.echo("Nothing is tuned: the program opened no model that can be.", err=True)
    rows, gains = [], []
    with redirect_stdout(sys.stderr):
        try:
            for number, (key, job, samples) in enumerate(read_jobs(folder), 1):
                name = Path(job.name).name
                title = f"{name} ({number} of {total})"
                cells, is_faster = _tune(ModelTuner(key, job, samples), title, seconds)
                rows.append((name, *cells))
                gains.append(is_faster)
        finally:  # after Ctrl-C too, since the winners so far are stored
            if rows:
                print_table(["Model", "Before", "After", "Ratio", "From now on"], rows)
            if any(gains):
                click.echo(f"\n`armnn exec` finds the winners in {printable(winners_folder())}.")
                click.echo("`armnn cache clear --winners` removes them.")
            if not all(gains):
                click.echo("\n`armnn tune MODEL -i SAMPLE.npz` shows each candidate's time.")


def _tune(tuner: ModelTuner, title: str, seconds: float) -> tuple[tuple[str, ...], bool]:
    """Return the model's cells of the table, and whether the model has become faster."""

    def show(stage: str) -> None:
        report(f"{title}: {stage}", int(min(time.monotonic() - start, seconds)), int(seconds))

    start = time.monotonic()
    with show_progress(unit=" s") as report:
        try:
            choice, before, after = tuner.tune(seconds, show)
        except Exception as error:  # an engine's own errors too: the next model may work
            return ("", "", "", f"not tuned: {describe(error)}"), False
    times = map(format_milliseconds, (before, after))
    return (*times, f"{after / before:.2f}", choice), after < before
