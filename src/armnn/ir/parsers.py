"""What a parser of another model format implements, and how the one for a file is found."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from armnn.errors import describe
from armnn.ir.graph import Array, LayerSource
from armnn.plugins.loader import load_parsers

if TYPE_CHECKING:
    import onnx

HEAD_BYTES = 512


@dataclass(frozen=True, eq=False)
class ParsedModel:
    """A model in ONNX's operators, with what ONNX has no place for."""

    model: "onnx.ModelProto"
    """The graph, which the core checks like that of any ONNX file."""
    weights: Mapping[str, Array] = field(default_factory=dict)
    """Constants that the nodes read by name. They are not copied, and need no initializer."""

    sources: Mapping[str, LayerSource] = field(default_factory=dict)
    """What each node was made from, by its name. All names must differ, in bodies too."""

    quantization: Mapping[str, tuple[float, int]] = field(default_factory=dict)
    """The scale and the zero point of each quantized input and output."""


class Parser(Protocol):
    """What `parser_factory()` returns, in an entry module of the group `armnn.parsers`."""

    def recognizes(self, head: bytes) -> bool:
        """Tell whether a file that starts with these bytes, 512 at most, is in this format."""

    def parse(self, data: bytes) -> ParsedModel:
        """Convert a whole file. The core puts the file's name before a `ModelError`'s text."""


def find_parser(head: bytes, rejections: list[str] | None = None) -> tuple[str, Parser] | None:
    """Return the id and the parser for a file. `rejections` gets why others cannot be used."""
    if head[:1] == b"\x08" and head[1:2] != b"\0":  # an ONNX file, for which none is loaded
        return None
    report = load_parsers()
    reasons = [(each.name, each.reason) for each in report if each.status != "loaded"]
    for id, factory in report.factories.items():
        try:
            parser: Parser = factory()
        except Exception as error:  # often a package that the parser needs is missing
            reasons.append((id, describe(error)))
        else:
            if parser.recognizes(head):
                return id, parser
    if rejections is not None:
        rejections += (
            f"The parser {name!r} is not usable: {why}".rstrip(".") for name, why in reasons
        )
    return None


def format_of(source: object) -> str | None:
    """Return the id of the parser that a model comes from, or `None` if it needs none."""
    head = b""
    if isinstance(source, bytes | bytearray | memoryview):
        head = bytes(source[:HEAD_BYTES])
    elif not isinstance(source, str | os.PathLike):
        return getattr(source, "format", None)
    elif os.path.isfile(source):  # noqa: PTH113  (a pipe can be read only once)
        with suppress(OSError), Path(source).open("rb") as file:  # the reader reports an error
            head = file.read(HEAD_BYTES)
    found = find_parser(head) if head else None
    return found[0] if found else None
