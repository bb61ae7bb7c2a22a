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
    rows: list[tuple[str, ...]] = []
    total = len(list(Path(folder).glob("*/job")))
    with redirect_stdout(sys.stderr):
        for number, (key, job, samples) in enumerate(read_jobs(folder), 1):
            name, start = Path(job.name).name, time.monotonic()
            with show_progress() as report:

                def progress(stage: str, title: str = f"{name} ({number} of {total})") -> None:
                    elapsed = min(time.monotonic() - start, seconds)  # noqa: B023
                    report(f"{title}: {stage}", int(elapsed), int(seconds))

                try:
                    choice, before, after = ModelTuner(key, job, samples).tune(seconds, progress)
                except Exception as error:  # an engine's own errors too: the next model may work
                    rows.append((name, "", "", "", f"not tuned: {describe(error)}"))
                    continue
            times = map(format_milliseconds, (before, after))
            rows.append((name, *times, f"{after / before:.2f}", choice))
        if not rows:
            click.echo("Nothing is tuned: the program opened no model that can be.")
            return
        print_table(["Model", "Before", "After", "Ratio", "From now on"], rows)
        click.echo(f"\n`armnn exec` finds the winners in {printable(winners_folder())}.")
