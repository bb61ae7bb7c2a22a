"""The argument and the options that every command on a model shares."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from armnn.errors import InvalidArgumentError
from armnn.tools.cli.session_flags import session_flags

if TYPE_CHECKING:
    from armnn.compile.formats import Model
    from armnn.ir.graph import Graph
    from armnn.ir.plan import Plan
    from armnn.runtime import BackendPool
    from armnn.session import Session
    from armnn.tools.cli.input_files import InputFile
    from armnn.tools.cli.made_up_inputs import Inputs

model_argument = click.argument("model", type=click.Path(path_type=Path, readable=False))


@dataclass(frozen=True)
class ModelRequest:
    """A model's path, with the values of the shared options."""

    path: Path
    flags: Mapping[str, Any]  # as keywords of `Session`
    input_entries: tuple[str, ...] = ()
    seed: int | None = None

    @functools.cached_property
    def pool(self) -> BackendPool:
        """The installed backends, with those that the flags or the variable name in workers."""
        from armnn.session.arguments import Environment

        return Environment.read(None, self.flags.get("workers")).create_pool()

    @functools.cached_property
    def saved(self) -> Plan | None:
        from armnn.ir.plan.file import is_saved_network, read_plan

        return read_plan(self.path) if is_saved_network(self.path) else None

    @functools.cached_property
    def keywords(self) -> Mapping[str, Any]:
        """The keywords to go with `load_model()`: the flags, over those of a saved network."""
        from armnn.plugins.registry import backend_registry
        from armnn.session.arguments import Arguments

        if self.saved is None:
            return self.flags
        given = {name: value for name, value in self.flags.items() if name in Arguments._fields}
        merged = Arguments.read(**given).to_request(backend_registry(), False, self.saved.request)
        return {**self.flags, **{name: getattr(merged, name) for name in Arguments._fields}}

    @property
    def model_format(self) -> str | None:
        """The id of the parser that the model comes from, or `None` for an ONNX model."""
        from armnn.ir.parsers import format_of

        if self.saved is None:
            return format_of(self.path)
        return next((node.source.format for node in self.saved.graph.nodes if node.source), None)

    @property
    def backends(self) -> list[str] | None:
        return list(self.keywords["backends"]) if "backends" in self.keywords else None

    @property
    def options(self) -> Mapping[str, Mapping[str, Any]]:
        return dict(self.keywords.get("options", {}))

    @property
    def dims(self) -> Mapping[str, int]:
        return dict(self.keywords.get("dims", {}))

    def keywords_for(self, backends: Sequence[str]) -> dict[str, Any]:
        """Return `keywords` for these backends, without the settings of any other backend."""
        keywords = {**self.keywords, "backends": list(backends)}
        keywords["options"] = {id: each for id, each in self.options.items() if id in backends}
        keywords["hints"] = {k: id for k, id in keywords.get("hints", {}).items() if id in backends}
        if isinstance(trusted := keywords.get("trust"), list | tuple):
            keywords["trust"] = [id for id in trusted if id in backends]
        return keywords

    def check_named_backends(self, listed: Sequence[str]) -> None:
        """Refuse a flag for a backend that is not listed, which `keywords_for` would drop."""
        for flag, keyword in (("--option", "options"), ("--trust", "trust")):
            named = self.flags.get(keyword, ())
            for backend_id in () if named is True else named:
                if backend_id not in listed:
                    raise InvalidArgumentError(
                        f"{flag} names {backend_id!r}, and the backends are: {', '.join(listed)}."
                    )

    def load_model(self) -> Model:
        """Return the model, or the one inside a saved network. It is read once."""
        return self._model

    @functools.cached_property
    def graph(self) -> Graph:
        if self.saved:
            return self.saved.graph
        from armnn.compile.optimizer.folding import shaped_graph_of

        return shaped_graph_of(self._model, self.dims)

    @property
    def source(self) -> Path | Model:
        """What to give a `Session`: the path, if that may spare it reading the ONNX file."""
        from armnn.session.arguments import is_caching

        may_skip_reading = self.saved or is_caching(self.flags.get("cache"))
        # A pipe can be read only once.
        return self.path if may_skip_reading and self.path.is_file() else self._model

    def open_session(self, **keywords: Any) -> Session:
        """Return a session with the flags' arguments, which these keywords override."""
        from armnn.session import Session

        return Session(self.source, **{**self.flags, **keywords})

    @functools.cached_property
    def input_files(self) -> list[InputFile]:
        from armnn.tools.cli.input_files import read_input_file

        return [read_input_file(entry) for entry in self.input_entries]

    def make_inputs(self, opened: Model | Session, files: list[InputFile] | None = None) -> Inputs:
        """Return the arrays in the files. With no file, or with a seed, the rest is made up."""
        from armnn.session import Session, description_of
        from armnn.tools.cli.input_files import match_inputs
        from armnn.tools.cli.made_up_inputs import Inputs, make_up_inputs

        declared = description_of(opened).inputs if isinstance(opened, Session) else opened.inputs
        found = match_inputs(files or self.input_files, list(declared))
        given = {name: array for name, array in found.items() if name in opened.inputs}
        missing = [name for name in opened.inputs if name not in given]
        if missing and self.input_files and self.seed is None:
            raise InvalidArgumentError(
                f"No file holds the inputs {missing}. "
                "Add --input NAME=FILE.npy for each, or --seed to have them made up."
            )
        seed = self.seed or 0
        return Inputs(
            given, make_up_inputs(opened.inputs, given, self.dims, seed, lambda: self.graph)
        )

    def make_samples(self) -> list[Inputs]:
        """Return a set of inputs for each sample. An input that is given again begins another."""
        from armnn.tools.cli.input_files import split_into_samples

        groups = split_into_samples(self.input_files, list(self._model.inputs))
        return [self.make_inputs(self._model, files) for files in groups]

    def files_read(self) -> Iterator[Path]:
        """Yield the model, the input files and the model's external weights."""
        yield self.path
        yield from (file.path for file in self.input_files)
        if self.path.is_file() and not self.saved:  # a pipe cannot be read again
            from armnn.ir.digests import list_weight_files

            yield from list_weight_files(self.path)

    @functools.cached_property
    def _model(self) -> Model:
        from armnn.compile.formats import load_model

        return load_model(self.path)


def model_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add MODEL and the shared options to a command, which gets a `ModelRequest` first.

    The request also holds what a `session_flags` below this decorator collects.
    """

    @model_argument
    @session_flags("backends", "dims", "options")
    @click.option(
        "-i",
        "--input",
        "input_entries",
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
    @functools.wraps(function)
    def with_request(
        model: Path,
        keywords: dict[str, Any],
        input_entries: tuple[str, ...],
        seed: int | None,
        **own_options: Any,
    ) -> None:
        request = ModelRequest(model, keywords, input_entries, seed)
        request.input_files  # noqa: B018  (a bad one fails now, and not after a long compile)
        function(request, **own_options)

    return with_request
