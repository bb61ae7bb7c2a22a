"""The `armnn` command. Each subcommand is the `command` of the module with its name."""

import io
import os
import sys
import traceback
from importlib import import_module
from typing import Any

import click

from armnn.errors import ArmNNError
from armnn.plugins import __version__
from armnn.tools.cli.terminal import log_warnings, print_traceback, printable, with_notes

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


def _ask_for_tracebacks(ctx: click.Context, param: object, is_given: bool) -> None:
    if is_given:
        from armnn.backend.tracebacks import TRACEBACK_VARIABLE

        os.environ[TRACEBACK_VARIABLE] = "1"
        ctx.find_root().call_on_close(lambda: os.environ.pop(TRACEBACK_VARIABLE, None))


_TRACEBACK = click.Option(
    ["--traceback"],
    is_flag=True,
    expose_value=False,
    is_eager=True,
    callback=_ask_for_tracebacks,
    help="Show the traceback of each error in a backend's code.",
)


def _with_traceback_flag(command: click.Command) -> click.Command:
    if _TRACEBACK not in command.params:
        command.params.append(_TRACEBACK)
    for subcommand in command.commands.values() if isinstance(command, click.Group) else ():
        _with_traceback_flag(subcommand)
    return command


def _show_traceback_if_wanted(error: BaseException) -> None:
    from armnn.backend.tracebacks import is_logged, wants_tracebacks

    if wants_tracebacks() and not is_logged(error):
        print_traceback("".join(traceback.format_exception(error)))


class _Commands(click.Group):
    """Imports only the subcommand that runs, and shows expected errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return _with_traceback_flag(import_module(f"armnn.tools.cli.{cmd_name}").command)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on it
        except (ArmNNError, OSError) as error:
            _show_traceback_if_wanted(error)
            raise click.ClickException(printable(with_notes(error))) from error


@click.group(
    cls=_Commands, params=[_TRACEBACK], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__, prog_name="armnn")
def main() -> None:
    """Find, run, check and write neural-network backends."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that its encoding lacks
    log_warnings()
