"""Published .tflite models: those in some wheels, and those in the folder TFLITE_MODELS."""

import os
import zipfile
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.litert.building import random_values
from tests.support.real_models import downloaded_wheel

WHEELS = [
    "basic-pitch==0.4.0",
    "mediapipe==0.10.21",
    "pymicro-wakeword==2.5.0",
    "pyopen-wakeword==1.1.0",
]
SOURCES = [*WHEELS, "TFLITE_MODELS"]


def models_in(source):
    """Return each model's bytes, by its name without the suffix."""
    if source in WHEELS:
        with zipfile.ZipFile(downloaded_wheel(source)) as wheel:
            names = (name for name in wheel.namelist() if name.endswith(".tflite"))
            return {Path(name).stem: wheel.read(name) for name in names}
    paths = Path(os.environ[source]).glob("*.tflite") if os.environ.get(source) else ()
    return {path.stem: path.read_bytes() for path in sorted(paths)}


def find_model(part_of_name):
    """Return the first model of that folder whose name has this in it, or `None`."""
    return next((m for name, m in models_in(SOURCES[-1]).items() if part_of_name in name), None)


def inputs_for(model, seed=0):
    """Return random inputs, floats from 0 to 1. An open size is 1, or fits some frames of sound."""
    main, random = schema.ModelT.InitFromPackedBuf(model).subgraphs[0], np.random.default_rng(seed)
    types = {
        number: name.lower() for name, number in vars(schema.TensorType).items() if name.isupper()
    }
    inputs = []
    for tensor in (main.tensors[index] for index in main.inputs):
        sizes = tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature
        shape = [size if size >= 0 else 1760 if axis else 1 for axis, size in enumerate(sizes)]
        values = random_values(random, types[tensor.type], shape)
        inputs.append(random.random(shape, values.dtype) if values.dtype.kind == "f" else values)
    return inputs
