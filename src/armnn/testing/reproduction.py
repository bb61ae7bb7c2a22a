"""Writes the files that reproduce a failure."""

import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any, cast

import onnx

from armnn.array_files import as_plain_arrays, write_arrays
from armnn.testing.trial import Job

MODEL_FILE = "model.onnx"
INPUTS_FILE = "inputs.npz"
EXPECTED_FILE = "expected.npz"
NEXT_INPUTS_FILE = "next_inputs.npz"

_LONGEST_TEXT = 1000


def save_case(job: Job, parent: Path) -> tuple[Path, str]:
    """Write the case into a new folder, and return that and the model's text if it is short."""
    case = job.build()
    name = re.sub(r"\W", "_", case.name)
    names = (f"{name}_{number}" if number else name for number in count())
    folder = next(parent / each for each in names if not (parent / each).exists())
    folder.mkdir(parents=True)
    model = cast(onnx.ModelProto, case.model)  # only an author's own may be a path
    onnx.save(model, folder / MODEL_FILE)
    arrays: dict[str, Mapping[str, Any] | None] = {
        INPUTS_FILE: case.inputs,
        EXPECTED_FILE: case.expected,
        NEXT_INPUTS_FILE: job.next_inputs(case.inputs),
    }
    for file_name, values in arrays.items():
        if values is not None:
            write_arrays(folder / file_name, as_plain_arrays(values))
    opsets = ", ".join(str(opset.version) for opset in model.opset_import)
    text = f"opset {opsets}: {onnx.printer.to_text(model.graph)}"
    return folder, text if len(text) <= _LONGEST_TEXT else ""
