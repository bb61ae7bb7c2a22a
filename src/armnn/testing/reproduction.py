"""The folder that reproduces a failure."""

import math
import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any, cast

import onnx

from armnn.compile.formats.walk import all_graphs
from armnn.ir.array_files import as_plain_arrays, read_arrays, write_arrays
from armnn.testing.cases import Case, LongCase
from armnn.testing.jobs import Job

_MODEL_FILE = "model.onnx"
_OPTIONAL_FILES = ("expected", "next_inputs", "last_inputs", "clashing_inputs")
_LONGEST_TEXT = 1500
_MOST_VALUES_SHOWN = 10


def save_case(job: Job, failed_run: int, parent: Path) -> tuple[Path, str]:
    """Write the case into a new folder, and return that and the model's text if it is short."""
    case = job.build()
    name = re.sub(r"\W", "_", case.name)
    names = (f"{name}_{number}" if number else name for number in count())
    folder = next(parent / each for each in names if not (parent / each).exists())
    folder.mkdir(parents=True)
    model = cast(onnx.ModelProto, case.model)  # only an author's own may be a path
    onnx.save(model, folder / _MODEL_FILE)
    runs = [case.inputs, *job.later_inputs(case, case.inputs)]
    runs.insert(0, runs.pop(failed_run))
    arrays: dict[str, Mapping[str, Any] | None] = {
        **dict(zip(("inputs", "next_inputs", "last_inputs"), runs, strict=False)),
        "expected": case.expected,
        "clashing_inputs": case.clashing_inputs if isinstance(case, LongCase) else None,
    }
    for stem, values in arrays.items():
        if values is not None:
            write_arrays(folder / f"{stem}.npz", as_plain_arrays(values))
    text = model_as_text(model)
    return folder, text if len(text) <= _LONGEST_TEXT else ""


def read_case(folder: Path) -> Case:
    files = {stem: folder / f"{stem}.npz" for stem in _OPTIONAL_FILES}
    optional: dict[str, Any] = {s: read_arrays(file) for s, file in files.items() if file.exists()}
    inputs = read_arrays(folder / "inputs.npz")
    return LongCase(folder / _MODEL_FILE, inputs, name=folder.resolve().name, **optional)


def model_as_text(model: onnx.ModelProto) -> str:
    """Return the model in ONNX's syntax, without the values of large weights."""
    short = onnx.ModelProto()
    short.CopyFrom(model)
    for graph in all_graphs(short.graph):
        constants = [a.t for node in graph.node for a in node.attribute if a.HasField("t")]
        for tensor in (*graph.initializer, *constants):
            if math.prod(tensor.dims) > _MOST_VALUES_SHOWN:
                tensor.ClearField("raw_data")
    opsets = ", ".join(str(opset.version) for opset in model.opset_import)
    texts = [onnx.printer.to_text(short.graph), *map(onnx.printer.to_text, short.functions)]
    return f"opset {opsets}: " + "\n".join(texts)
