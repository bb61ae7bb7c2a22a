"""A model with more than 2 GiB of weights, made of Adds, which every backend takes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from tests.support.models import model_from

_WEIGHTS = 66
_ELEMENTS = 8 * 2**20


@dataclass
class LargeModel:
    path: Path
    size: int

    @property
    def inputs(self):
        return {"v0": np.ones(_ELEMENTS, np.float32)}

    def expected(self):
        return 1 + _WEIGHTS * _pattern() + sum(range(_WEIGHTS))


def _pattern():
    return (np.arange(_ELEMENTS) % 251).astype(np.float32)


def write_large_model(folder):
    names = [*(f"v{number}" for number in range(_WEIGHTS)), "y"]
    body = " ".join(f"{names[n + 1]} = Add({names[n]}, w{n})" for n in range(_WEIGHTS))
    model = model_from(f"(float[{_ELEMENTS}] v0) => (float[{_ELEMENTS}] y) {{ {body} }}")
    pattern = _pattern()
    with (folder / "large.data").open("wb") as data:
        for number in range(_WEIGHTS):
            tensor = model.graph.initializer.add(name=f"w{number}", dims=[_ELEMENTS])
            tensor.data_type = onnx.TensorProto.FLOAT
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": "large.data", "offset": data.tell(), "length": pattern.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            (pattern + number).tofile(data)
        size = data.tell()
    (folder / "large.onnx").write_bytes(model.SerializeToString())
    return LargeModel(folder / "large.onnx", size)
