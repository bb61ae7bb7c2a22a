"""The flags that stand for keywords of `Session`, for any command that makes sessions."""

import csv
import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from armnn.plugins.registry import split_names

_Command = TypeVar("_Command", bound=Callable[..., Any])


def session_flags(*keywords: str) -> Callable[[_Command], _Command]:
    """Add the flags for these keywords. The command gets those that were given, as `keywords`."""

    def add(command: _Command) -> _Command:
        if "options" in keywords:
            command = _with_typed_options(command)
        for keyword in reversed(keywords):
            for flag in reversed(_FLAGS[keyword]):
                command = flag(command)
        return command

    return add


def _flag(
    keyword: str, *spellings: str, parse: Callable[[Any], Any] | None = None, **settings: Any
) -> Callable[[Any], Any]:
    def collect(ctx: click.Context, param: object, value: Any) -> None:
        keywords = ctx.params.setdefault("keywords", {})
        if value is None or value == ():
            return
        value = parse(value) if parse else value
        if value is not True or keyword not in keywords:  # --cache-dir says more than --cache
            keywords[keyword] = value

    return click.option(*spellings, callback=collect, expose_value=False, default=None, **settings)


def _parse_ids(text: str) -> list[str]:
    ids = split_names(text)
    if not ids:
        raise click.BadParameter("it names no backend.")
    return ids


def _parse_trust(text: str) -> list[str] | bool:
    return text == "all" or _parse_ids(text)


def _parse_outputs(entries: Iterable[str]) -> list[str]:
    try:
        names = [name for entry in entries for row in csv.reader([entry]) for name in row if name]
    except csv.Error:
        raise click.BadParameter("put a name that holds a line break in double quotes.") from None
    if not names:
        raise click.BadParameter("it names no value.")
    return names


def _parse_dims(entries: Iterable[str]) -> dict[str, int]:
    dims = {}
    for entry in entries:
        name, _, size = entry.rpartition("=")
        if not (name and size.isdecimal()):
            raise click.BadParameter(f"expected NAME=SIZE, such as batch=4, got {entry!r}.")
        dims[name] = int(size)
    return dims


def _parse_options(entries: Iterable[str]) -> dict[str, dict[str, Any]]:
    options: dict[str, dict[str, Any]] = {}
    for entry in entries:
        target, separator, text = entry.partition("=")
        backend_id, _, key = target.rpartition(".")
        if not (backend_id and key and separator):
            raise click.BadParameter(f"expected BACKEND.KEY=VALUE, got {entry!r}.")
        options.setdefault(backend_id, {})[key] = text
    return options


def _parse_workers(entries: Iterable[str]) -> dict[str, Any]:
    from armnn.workers import Worker

    workers: dict[str, Worker] = {}
    for entry in entries:
        ids, separator, python = entry.partition("=")
        if separator and not python:
            raise click.BadParameter(f"expected A,B or A=PYTHON, got {entry!r}.")
        workers |= dict.fromkeys(_parse_ids(ids), Worker(python=python or None))
    return workers


def _with_typed_options(command: Callable[..., Any]) -> Any:
    """Wrap a command so that each value of `--option` has the type of that option's default."""

    @functools.wraps(command)
    def with_typed_options(*arguments: Any, keywords: dict[str, Any], **others: Any) -> Any:
        if "options" in keywords:
            keywords["options"] = _read_options(keywords["options"], keywords.get("workers"))
        return command(*arguments, keywords=keywords, **others)

    return with_typed_options


def _read_options(texts: dict[str, dict[str, str]], workers: Any) -> dict[str, dict[str, Any]]:
    from armnn.runtime.option_text import OptionText, read_options
    from armnn.session.arguments import Environment

    pool = Environment.read(None, workers).create_pool()
    return {
        id: read_options(id, {key: OptionText(text) for key, text in own.items()}, pool)
        for id, own in texts.items()
    }


_FLAGS = {
    "backends": [
        _flag(
            "backends",
            "-b",
            "--backends",
            parse=_parse_ids,
            metavar="A,B",
            help="Backend ids in order of preference. Default: ARMNN_BACKENDS, else those of a "
            "saved network, else all by priority.",
        )
    ],
    "dims": [
        _flag(
            "dims",
            "--dim",
            parse=_parse_dims,
            metavar="NAME=SIZE",
            multiple=True,
            help="Fix a symbolic dimension, for the backends and for made-up inputs. Repeatable.",
        )
    ],
    "options": [
        _flag(
            "options",
            "--option",
            parse=_parse_options,
            metavar="BACKEND.KEY=VALUE",
            multiple=True,
            help="Set an option of a backend. VALUE gets the type of its default. Repeatable.",
        )
    ],
    "outputs": [
        _flag(
            "outputs",
            "--outputs",
            parse=_parse_outputs,
            metavar="A,B",
            multiple=True,
            help="Compute only these values of the main graph, inner ones too. Repeatable.",
        )
    ],
    "trust": [
        _flag(
            "trust",
            "--trust",
            parse=_parse_trust,
            metavar="A,B|all",
            help="Let these backends run as their engines do when called directly.",
        )
    ],
    "cache": [
        _flag(
            "cache",
            "--cache/--no-cache",
            help="Keep the compiled network for later starts. Default: if ARMNN_NETWORK_CACHE "
            "names a folder.",
        ),
        _flag(
            "cache",
            "--cache-dir",
            type=click.Path(path_type=Path, file_okay=False),
            help="Keep it in this folder.",
        ),
    ],
    "fallback": [
        _flag(
            "fallback",
            "--fallback",
            is_flag=True,
            help="Run a step that fails again on the next listed backend that takes it.",
        )
    ],
    "workers": [
        _flag(
            "workers",
            "--workers",
            parse=_parse_workers,
            metavar="A,B|A=PYTHON",
            multiple=True,
            help="Run these backends in child processes, or one with another interpreter. "
            "Repeatable. Default: ARMNN_WORKERS.",
        )
    ],
    "verify": [
        _flag(
            "verify",
            "--verify/--no-verify",
            help="Check the first run of every backend against CpuRef, trusted ones too, or check "
            "nothing. Default: untrusted backends are checked once for each model.",
        ),
        _flag(
            "verify",
            "--verify-runs",
            type=click.IntRange(min=0),
            metavar="N",
            help="Check this many runs.",
        ),
    ],
    "strict": [
        _flag(
            "strict",
            "--strict",
            is_flag=True,
            help="Fail if a listed backend cannot be used, or a saved network does not fit.",
        )
    ],
}
