"""The `armnn` command. Each subcommand is the `command` of the module with its name."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from armnn.errors import ArmNNError
from armnn.plugins import __version__
from armnn.tools.cli.terminal import log_warnings, printable, with_notes

_COMMANDS = (
    "backends",
    "run",
    "exec",
    "compile",
    "cache",
    "demo",
    "explain",
    "bench",
    "tune",
    "new",
    "check",
    "compare",
)


class _Commands(click.Group):
    """Imports only the subcommand that runs, and shows expected errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"armnn.tools.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on it
        except (ArmNNError, OSError) as error:
            raise click.ClickException(printable(with_notes(error))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="armnn")
def main() -> None:
    """Find, run, check and write neural-network backends."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that its encoding lacks
    log_warnings()
