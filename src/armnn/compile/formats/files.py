"""Parses a model file, and says what a file is when it is none."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from armnn.compile.formats.wire import parse_model
from armnn.errors import ModelError, describe
from armnn.ir.graph import Array, LayerSource
from armnn.ir.graph.description import Origin
from armnn.ir.parsers import HEAD_BYTES, Parser, find_parser
from armnn.ir.protobuf.locations import find_locations
from armnn.ir.protobuf.weights import LARGE_ELEMENTS
from armnn.plugins.files import permissions_of

_OTHER_FILES = {
    rb"\Z": "is empty. Download or export the model again",
    rb"version https://git-lfs": "is a Git LFS pointer, not the model. Run `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|meta|\?xml)": (
        "is a saved HTML page, not the model. Download the raw file, not the page that shows it"
    ),
    rb"(?s).{4}TFL3": (
        "is a TensorFlow Lite model. To read it, install armnn-backend-litert, "
        "from sample_backends/litert in the armnn-core repository"
    ),
    rb"(?s).{4}ORTM": "is in ONNX Runtime's own .ort format. Use the .onnx file it was made from",
    rb"(?s)PK\x03\x04.*\.pkl|\x80[\x02-\x05]": (
        "is a PyTorch checkpoint or another pickle. Export the model with torch.onnx.export"
    ),
    rb"PK\x03\x04": "is a zip archive. Unpack it, or export it to ONNX if PyTorch or Keras made it",
    rb"\x1f\x8b": "is compressed with gzip. Unpack it",
    rb"\x89HDF": "is a Keras HDF5 file. Convert it to ONNX, for example with tf2onnx",
    rb"GGUF": "is a GGUF file. Use an ONNX export of the model",
    rb'(?s).{4}\x00{4}\{"': "is a safetensors file, with weights only. Use an ONNX export",
    rb'\s*\{\s*"': "is a JSON file, not the model. Pass the .onnx file",
}
_IR_VERSION_TAG = b"\x08"  # the first byte that every exporter writes


class ModelFile(NamedTuple):
    """A parsed model, and the large initializers that were taken out of it."""

    proto: onnx.ModelProto
    weights: dict[str, Array]
    # The rest is for a file that a parser has read, as in `ParsedModel`.
    format: str | None = None
    sources: Mapping[str, LayerSource] = MappingProxyType({})
    quantization: Mapping[str, tuple[float, int]] = MappingProxyType({})


def read_file(path: Path) -> ModelFile:
    try:
        with path.open("rb") as file:
            return _read(file) if file.seekable() else parse(file.read())
    except IsADirectoryError:
        raise ModelError("is a folder. Pass the .onnx file in it") from None
    except OSError as error:
        raise ModelError(f"cannot be read: {error.strerror or error}") from error


def find_origin(path: Path, model: onnx.ModelProto) -> Origin:
    """Return the model's files, which nothing may overwrite, and who may read them."""
    named = (path, *(path.parent / location for location in find_locations(model)))
    files = tuple(os.path.realpath(file) for file in named if os.path.isfile(file))  # noqa: PTH113
    return Origin(files, tuple(permissions_of(Path(file).stat()) for file in files))


def parse(data: bytes) -> ModelFile:
    return _read(io.BytesIO(data))


def _read(file: io.BufferedIOBase) -> ModelFile:
    head = file.read(HEAD_BYTES)
    rejections: list[str] = []
    if found := find_parser(head, rejections):
        file.seek(0)
        return _parse_with(*found, file.read())
    _refuse_other_files(head, rejections)
    size = file.seek(0, io.SEEK_END)
    if size > onnx.checker.MAXIMUM_PROTOBUF:
        raise ModelError("is over ONNX's limit of 2 GiB. Save it with external weights")
    try:
        model, weights = parse_model(file, size)
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise ModelError("nests graphs deeper than the limit. Flatten it") from error
        if "alloc" in str(error).lower():
            raise MemoryError(str(error)) from error
    else:
        # The opsets follow the graph in the file, so a cut between them still parses.
        if model.HasField("graph") and model.opset_import:
            return ModelFile(model, weights)
    if head.startswith(_IR_VERSION_TAG):
        raise ModelError(
            f"starts like an ONNX model, but is cut off or damaged ({size:,} bytes). "
            "Download or export it again"
        )
    complaint = "is not an ONNX model. Export the network to ONNX, and pass that file"
    raise ModelError(". ".join([complaint, *rejections]))


def _parse_with(id: str, parser: Parser, data: bytes) -> ModelFile:
    try:
        parsed = parser.parse(data)
    except (ModelError, MemoryError):
        raise
    except Exception as error:
        raise ModelError(f"made the parser {id!r} fail with {describe(error)}") from error
    large = {name: each for name, each in parsed.weights.items() if each.size > LARGE_ELEMENTS}
    for name, weight in parsed.weights.items():
        if name not in large:  # type inference must see shapes and axes
            parsed.model.graph.initializer.append(numpy_helper.from_array(weight, name))
    return ModelFile(parsed.model, large, id, parsed.sources, parsed.quantization)


def _refuse_other_files(head: bytes, rejections: list[str]) -> None:
    for pattern, complaint in _OTHER_FILES.items():
        if re.match(pattern, head):
            kind, *advice = complaint.split(". ", 1)
            raise ModelError(". ".join([kind, *rejections, *advice]))
