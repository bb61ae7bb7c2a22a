"""`armnn exec`: runs a program whose `onnxruntime` is `armnn.ort`."""

import dataclasses
import json
import os
import runpy
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from armnn.tools.cli.session_flags import session_flags

_INTERRUPTED = 130


@click.command(context_settings={"allow_interspersed_args": False})
@session_flags("backends", "options", "trust", "cache", "fallback", "workers", "verify", "strict")
@click.option("--report", is_flag=True, help="Print what ran where when the program ends.")
@click.option("-m", "is_module", is_flag=True, help="PROGRAM is a module, as for `python -m`.")
@click.argument("program")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(
    keywords: dict[str, Any], report: bool, is_module: bool, program: str, arguments: tuple[str]
) -> None:
    """Run a Python program that uses onnxruntime, on our backends.

    PROGRAM is a script, or the name of an installed Python command. What follows it is its own.
    """
    from armnn import ort
    from armnn.ort import for_children
    from armnn.ort.installation import KEYWORDS_VARIABLE

    if is_module:
        folder, start = Path.cwd(), partial(runpy.run_module, program, alter_sys=True)
    else:
        program = _find_script(program)
        folder, start = Path(program).resolve().parent, partial(runpy.run_path, program)
    sys.path[: 0 if sys.flags.safe_path else 1] = [str(folder), *for_children.__path__]
    sys.argv = [program, *arguments]
    os.environ[KEYWORDS_VARIABLE] = json.dumps(keywords, default=_to_json)
    ort.install(report=report, **keywords)
    _run_as_main(start)


def _to_json(value: Any) -> Any:
    return str(value.absolute()) if isinstance(value, Path) else dataclasses.asdict(value)


def _find_script(name: str) -> str:
    path = name if Path(name).exists() else shutil.which(name)
    if path is None:
        raise click.UsageError(f"There is no script or command {name!r}. For a module, pass -m.")
    if Path(path).is_file():
        with Path(path).open("rb") as file:
            if file.read(4) == b"\x7fELF":
                raise click.UsageError(
                    f"{name!r} is no Python program. Pass the script itself, without `python`."
                )
    return path


def _run_as_main(start: Callable[..., object]) -> None:
    """End as `python` would, and not as one of our commands does."""
    try:
        start(run_name="__main__")
    except (Exception, KeyboardInterrupt) as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(_INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1)
