"""The argument and the options that every command on a model shares."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from armnn.errors import InvalidArgumentError

if TYPE_CHECKING:
    from armnn.cli.made_up_inputs import Inputs
    from armnn.formats import Model
    from armnn.session import Session


@dataclass(frozen=True)
class ModelRequest:
    """What the shared options said."""

    path: Path
    backends: list[str] | None
    input_files: tuple[str, ...]
    seed: int | None
    dims: Mapping[str, int]
    options: Mapping[str, Mapping[str, Any]]

    def load_model(self) -> Model:
        from armnn.formats import load_model

        return load_model(self.path)

    def make_inputs(self, model: Model) -> Inputs:
        """Return the arrays in the files. With no file, or with a seed, the rest is made up."""
        from armnn.cli.input_files import read_inputs
        from armnn.cli.made_up_inputs import Inputs, make_up_inputs

        given = read_inputs(self.input_files, list(model.inputs))
        missing = [name for name in model.inputs if name not in given]
        if missing and self.input_files and self.seed is None:
            raise InvalidArgumentError(
                f"No file holds the inputs {missing}. "
                "Add --input NAME=FILE.npy for each, or --seed to have them made up."
            )
        return Inputs(given, make_up_inputs(model, given, self.dims, self.seed or 0))

    def files_read(self) -> Iterator[Path]:
        """Yield the model, the input files and the model's external weights."""
        from armnn.cli.input_files import split_input
        from armnn.formats.files import read_file

        yield self.path
        yield from (split_input(entry)[1] for entry in self.input_files)
        if self.path.is_file():  # a pipe cannot be read again
            weights = read_file(self.path).proto.graph.initializer
            locations = {e.value for w in weights for e in w.external_data if e.key == "location"}
            yield from (self.path.parent / location for location in locations)

    def open_session(
        self, model: Model, backends: Iterable[str] | None = None, **keywords: Any
    ) -> Session:
        """Return a session on `--backends`, or on other `backends` with their own options only."""
        from armnn.session import Session

        if backends is None:
            return Session(model, self.backends, options=self.options, dims=self.dims, **keywords)
        listed = list(backends)
        options = {id: values for id, values in self.options.items() if id in listed}
        return Session(model, listed, options=options, dims=self.dims, **keywords)


def _parse_backends(ctx: click.Context, param: object, text: str | None) -> list[str] | None:
    if text is None:
        return None
    ids = text.replace(",", " ").split()
    if not ids:
        raise click.BadParameter("it names no backend.")
    return ids


def _parse_dims(ctx: click.Context, param: object, entries: Iterable[str]) -> dict[str, int]:
    dims = {}
    for entry in entries:
        name, _, size = entry.rpartition("=")
        if not (name and size.isdecimal()):
            raise click.BadParameter(f"expected NAME=SIZE, such as batch=4, got {entry!r}.")
        dims[name] = int(size)
    return dims


def _parse_options(
    ctx: click.Context, param: object, entries: Iterable[str]
) -> dict[str, dict[str, Any]]:
    options: dict[str, dict[str, Any]] = {}
    for entry in entries:
        target, separator, text = entry.partition("=")
        backend_id, _, key = target.rpartition(".")
        if not (backend_id and key and separator):
            raise click.BadParameter(f"expected BACKEND.KEY=VALUE, got {entry!r}.")
        options.setdefault(backend_id, {})[key] = option_value(text)
    return options


def option_value(text: str) -> Any:
    """Return a backend option's value: JSON if it is that, and else the text."""
    if text in ("True", "False"):  # as text, "False" would count as true
        return text == "True"
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return text


def model_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add MODEL and the shared options to a command, which gets a `ModelRequest` first."""

    @click.argument("model", type=click.Path(path_type=Path, readable=False))
    @click.option(
        "-b",
        "--backends",
        metavar="A,B",
        callback=_parse_backends,
        help="Backend ids in order of preference. Default: ARMNN_BACKENDS, else all by priority.",
    )
    @click.option(
        "-i",
        "--input",
        "input_files",
        metavar="[NAME=]FILE",
        multiple=True,
        help="One input in a .npy file, or inputs by name in a .npz file. Repeatable.",
    )
    @click.option(
        "--seed",
        type=click.IntRange(min=0),
        metavar="N",
        help="Make up the inputs that no file holds. Default without --input: 0.",
    )
    @click.option(
        "--dim",
        "dims",
        metavar="NAME=SIZE",
        multiple=True,
        callback=_parse_dims,
        help="Fix a symbolic dimension, for the backends and for made-up inputs. Repeatable.",
    )
    @click.option(
        "--option",
        "options",
        metavar="BACKEND.KEY=VALUE",
        multiple=True,
        callback=_parse_options,
        help="Set an option of a backend. VALUE is JSON, or else text. Repeatable.",
    )
    @functools.wraps(function)
    def with_request(
        model: Path,
        backends: list[str] | None,
        input_files: tuple[str, ...],
        seed: int | None,
        dims: dict[str, int],
        options: dict[str, dict[str, Any]],
        **own_options: Any,
    ) -> None:
        function(ModelRequest(model, backends, input_files, seed, dims, options), **own_options)

    return with_request
