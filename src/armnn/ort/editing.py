"""Applies the options that change the model itself. Only they need onnx."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, numpy_helper

from armnn.compile.formats import load_model
from armnn.compile.formats.blame import blaming
from armnn.compile.formats.walk import all_graphs
from armnn.dropin.model_file import ModelFile
from armnn.errors import InvalidArgumentError, ModelError
from armnn.ir.protobuf.weights import read_tensor
from armnn.ort.memory import to_host
from armnn.ort.settings import WEIGHTS_FOLDER_KEY, Settings


def edited_model(
    file: ModelFile, settings: Settings, fed: Collection[str] = (), unshaped: Collection[str] = ()
) -> onnx.ModelProto:
    """Apply the options. The initializers in `fed` become inputs; `unshaped` take any shape."""
    content = file.read()
    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError as error:
        load_model(content)  # its error says what the file is instead
        raise ModelError(
            f"{file.name} is a saved network, whose weights and shapes are fixed. This call needs "
            "the ONNX model."
        ) from error
    path = Path(file.path) if file.path else None
    if folder := settings.config.get(WEIGHTS_FOLDER_KEY):
        path = Path(folder, "model.onnx")
    graph = model.graph
    for index, tensor in reversed(list(enumerate(graph.initializer))):
        if tensor.name in fed:
            del graph.initializer[index]
    with blaming(file.name):
        for tensor, is_initializer in _tensors_of(graph):
            if is_initializer and tensor.name in settings.initializers:
                _replace(tensor, settings)
            elif tensor.data_location == onnx.TensorProto.EXTERNAL:
                _read_external(tensor, settings, path)
    for value in graph.input:
        if value.name in unshaped:
            value.type.tensor_type.ClearField("shape")
        for size in value.type.tensor_type.shape.dim:
            by_denotation = settings.sizes_by_denotation.get(size.denotation.lower())
            fixed = settings.sizes_by_name.get(size.dim_param, by_denotation)
            if fixed is not None and not size.HasField("dim_value"):
                size.dim_value = fixed
    return model


def _tensors_of(main: onnx.GraphProto) -> Iterator[tuple[onnx.TensorProto, bool]]:
    for graph in all_graphs(main):
        yield from ((tensor, True) for tensor in graph.initializer)
        attributes = (attribute for node in graph.node for attribute in node.attribute)
        yield from ((each.t, False) for each in attributes if each.type == each.TENSOR)


def _replace(tensor: onnx.TensorProto, settings: Settings) -> None:
    value = to_host(settings.initializers[tensor.name])
    new = numpy_helper.from_array(value, tensor.name)
    if (new.data_type, new.dims) != (tensor.data_type, tensor.dims):
        raise InvalidArgumentError(
            f"The initializer {tensor.name!r} cannot be replaced by {value.dtype} "
            f"{list(value.shape)}: its type and shape must stay."
        )
    tensor.CopyFrom(new)


def _read_external(tensor: onnx.TensorProto, settings: Settings, path: Path | None) -> None:
    place = external_data_helper.ExternalDataInfo(tensor)
    buffer, size = settings.external_files.get(os.path.normpath(place.location), (None, 0))
    if buffer is None:
        tensor.CopyFrom(numpy_helper.from_array(read_tensor(tensor, path), tensor.name))
        return
    content = memoryview(buffer).cast("B")[:size]
    tensor.raw_data = bytes(content[place.offset or 0 :][: place.length])
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]
