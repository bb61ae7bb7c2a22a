"""`armnn check`: the conformance kit."""

import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from itertools import zip_longest
from pathlib import Path
from typing import Any

import click

from armnn.plugins.registry import split_names
from armnn.runtime.option_text import OptionText
from armnn.tools.cli.progress import show_progress
from armnn.tools.cli.session_flags import session_flags
from armnn.tools.cli.terminal import print_table, printable

_CASE_FOLDER = click.Path(path_type=Path, exists=True, file_okay=False)
_CELL_WIDTH = 32


def _parse_options(ctx: click.Context, param: object, entries: Iterable[str]) -> dict[str, Any]:
    options = {}
    for entry in entries:
        key, separator, text = entry.partition("=")
        if not (key and separator):
            raise click.BadParameter(f"expected KEY=VALUE, got {entry!r}.")
        options[key] = OptionText(text)
    return options


@click.command()
@click.argument("backend_id", metavar="ID")
@click.option(
    "--case",
    "case_folders",
    type=_CASE_FOLDER,
    multiple=True,
    help="Add a case: a folder with model.onnx, inputs.npz and perhaps expected.npz. Repeatable.",
)
@click.option(
    "--replay",
    type=_CASE_FOLDER,
    help="Run only this saved case, in this process, so that a debugger works.",
)
@click.option("--operators", metavar="A,B", help="Check these operators only.")
@click.option(
    "--option",
    "options",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_parse_options,
    help="Set an option of the backend. VALUE gets the type of its default. Repeatable.",
)
@click.option(
    "--factory", metavar="MODULE:NAME", help="The class of a backend that is not installed."
)
@session_flags("workers")
@click.option("--rtol", default=0.0, help="The least relative tolerance for floats.")
@click.option("--atol", default=0.0, help="The least absolute tolerance for floats.")
@click.option("--seed", default=0, help="Another number gives other generated cases.")
@click.option(
    "--generated",
    type=int,
    metavar="N",
    help="Generated cases for each operator and group. Default: 16 to 200, fewer if the backend "
    "has many operators, and 60 for a pattern.",
)
@click.option(
    "--graphs",
    type=int,
    metavar="N",
    help="Random graphs of 10 to 40 layers. Default: none with --operators, and otherwise the "
    "value of --generated, or 40.",
)
@click.option(
    "--budget", type=float, metavar="SECONDS", help="Spread so much time over the cases, and stop."
)
@click.option("--timeout", default=60.0, show_default=True, help="Seconds for each case.")
@click.option(
    "-j",
    "--jobs",
    type=int,
    metavar="N",
    help="Child processes that run at once. Default: one for each core, and at most 4.",
)
@click.option(
    "--failures-dir",
    type=click.Path(path_type=Path, file_okay=False),
    help="Where to save failing cases. Default: a new temporary folder.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--markdown", "as_markdown", is_flag=True, help="Print the report as Markdown.")
def command(
    backend_id: str,
    case_folders: tuple[Path, ...],
    replay: Path | None,
    operators: str | None,
    failures_dir: Path | None,
    as_json: bool,
    as_markdown: bool,
    keywords: dict[str, Any],
    **settings: Any,
) -> None:
    """Check that a backend computes rightly all that it claims.

    The exit status is 1 if it does not, or if it claims nothing.
    """
    if as_json and as_markdown:
        raise click.UsageError("Choose one of --json and --markdown.")
    from armnn.testing.check import CheckSettings, check_backend
    from armnn.testing.report import CAPABILITY_COLUMNS, COLUMNS
    from armnn.testing.reproduction import read_case

    chosen = None if operators is None else split_names(operators)
    if replay:
        case_folders, chosen, settings["in_foreground"] = (replay,), [], True
    workers = keywords.get("workers", {})
    if others := workers.keys() - {backend_id}:
        raise click.UsageError(f"--workers names {min(others)!r}, which is not being checked.")
    settings["worker"] = workers.get(backend_id)
    if settings["factory"]:
        sys.path.append(str(Path.cwd()))
    if failures_dir:
        failures_dir.mkdir(parents=True, exist_ok=True)  # fail now, and not after the work
    arguments = CheckSettings(
        cases=list(map(read_case, case_folders)), operators=chosen, **settings
    )
    if replay:  # what the backend prints must not end up in a report that a program reads
        with redirect_stdout(sys.stderr if as_json or as_markdown else sys.stdout):
            report = check_backend(backend_id, arguments, failures_dir)
    else:
        with show_progress() as progress:
            report = check_backend(backend_id, arguments, failures_dir, progress)

    if as_json or as_markdown:
        click.echo(report.to_json() if as_json else report.to_markdown())
    else:
        if rows := report.rows():
            print_table(COLUMNS, rows)
        if capabilities := report.capability_rows():
            click.echo()
            print_table(CAPABILITY_COLUMNS, list(_wrapped(capabilities)))
        for line in report.findings():
            click.echo(printable(line))
    sys.exit(0 if report.passed else 1)


def _wrapped(rows: Iterable[Sequence[str]]) -> Iterator[tuple[str, ...]]:
    """Spread long cells over several lines, of which the later ones are indented."""
    for row in rows:
        cells = (textwrap.wrap(cell, _CELL_WIDTH, subsequent_indent="  ") for cell in row)
        yield from zip_longest(*cells, fillvalue="")
