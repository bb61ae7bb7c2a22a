"""Applies the options that change the model itself. Only they need onnx."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import onnx
from onnx import external_data_helper, numpy_helper

from armnn.ort.exceptions import new_exception
from armnn.ort.options import WEIGHTS_FOLDER_KEY, SessionOptions


def edited_model(
    source: Path | bytes, options: SessionOptions, fed: Collection[str], unshaped: Collection[str]
) -> onnx.ModelProto:
    """Apply the options. The initializers in `fed` become inputs; `unshaped` take any shape."""
    model = onnx.load_model_from_string(
        source if isinstance(source, bytes) else source.read_bytes()
    )
    graph = model.graph
    for index, tensor in reversed(list(enumerate(graph.initializer))):
        if tensor.name in fed:
            del graph.initializer[index]
        elif tensor.name in options._initializers:
            _replace(tensor, options._initializers[tensor.name].numpy())
        elif tensor.external_data and options._external_files:
            _read_from_memory(tensor, options)
    if folder := options._config.get(WEIGHTS_FOLDER_KEY) or getattr(source, "parent", None):
        onnx.load_external_data_for_model(model, str(folder))
    for value in graph.input:
        if value.name in unshaped:
            value.type.tensor_type.ClearField("shape")
        for size in value.type.tensor_type.shape.dim:
            by_denotation = options._sizes_by_denotation.get(size.denotation.lower())
            fixed = options._sizes_by_name.get(size.dim_param, by_denotation)
            if fixed is not None and not size.HasField("dim_value"):
                size.dim_value = fixed
    return model


def _replace(tensor: onnx.TensorProto, value: np.ndarray) -> None:
    new = numpy_helper.from_array(value, tensor.name)
    if (new.data_type, new.dims) != (tensor.data_type, tensor.dims):
        raise new_exception(
            "InvalidArgument",
            f"The initializer {tensor.name!r} cannot be replaced by {value.dtype} "
            f"{list(value.shape)}: its type and shape must stay.",
        )
    tensor.CopyFrom(new)


def _read_from_memory(tensor: onnx.TensorProto, options: SessionOptions) -> None:
    place = external_data_helper.ExternalDataInfo(tensor)
    file = options._external_files.get(Path(place.location))
    if file is not None:
        tensor.raw_data = bytes(file[place.offset or 0 :][: place.length])
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]
