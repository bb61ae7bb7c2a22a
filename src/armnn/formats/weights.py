"""Reads weights into arrays, from the model itself or from files beside it."""

import math
import os
from pathlib import Path, PureWindowsPath

import numpy as np
import onnx
from onnx import helper, numpy_helper

from armnn.errors import ModelError
from armnn.graph import Array


def read_tensor(tensor: onnx.TensorProto, model_path: Path | None = None) -> Array:
    """Return a read-only array. An external tensor is read straight into it, with no copy."""
    dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
    if any(size < 0 for size in tensor.dims):
        raise ModelError(f"has a weight {tensor.name!r} with a negative size. Export it again")
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        array = numpy_helper.to_array(tensor)
    elif dtype.itemsize > 1 and not dtype.hasobject:
        data = _read_external(tensor, model_path, math.prod(tensor.dims) * dtype.itemsize)
        array = data.view(dtype).reshape(tuple(tensor.dims))
    else:  # the narrow types are packed, which only onnx knows how to undo
        inline = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type)
        inline.raw_data = _read_external(tensor, model_path, _packed_size(tensor)).tobytes()
        array = numpy_helper.to_array(inline)
    array.flags.writeable = False
    return array


def read_sparse_tensor(sparse: onnx.SparseTensorProto, model_path: Path | None = None) -> Array:
    values = read_tensor(sparse.values, model_path)
    indices = read_tensor(sparse.indices, model_path)
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    if indices.ndim == 1:
        dense.reshape(-1)[indices] = values
    else:
        dense[tuple(indices.T)] = values
    dense.flags.writeable = False
    return dense


def _packed_size(tensor: onnx.TensorProto) -> int:
    import onnx_ir

    return math.ceil(math.prod(tensor.dims) * onnx_ir.DataType(tensor.data_type).bitwidth / 8)


def _read_external(tensor: onnx.TensorProto, model_path: Path | None, size: int) -> Array:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    if model_path is None:
        raise ModelError(
            f"keeps its weights in the external file {location!r}. "
            "Pass the model's path, so that the file can be found"
        )
    path = _resolve(location, model_path)
    if not path.is_file():
        raise ModelError(
            f"keeps its weights in the external file {location!r}, which is missing. "
            "Put that file in the model's folder"
        )
    offset = int(entries.get("offset", 0))
    if offset < 0 or offset + size > path.stat().st_size:
        raise ModelError(
            f"needs {offset + size:,} bytes of the external file {location!r}, which is cut off at "
            f"{path.stat().st_size:,}. Download that file again"
        )
    return np.fromfile(path, np.uint8, count=size, offset=offset)


def _resolve(location: str, model_path: Path) -> Path:
    """Return the file of a location, which a model must not be able to point anywhere it likes."""
    folder = model_path.parent
    as_text = PureWindowsPath(os.path.normpath(location))  # knows both kinds of separator
    if not as_text.anchor and ".." not in as_text.parts:
        path = (folder / location).resolve()
        # Hugging Face's cache links the model and its weights into one folder of blobs.
        if path.is_relative_to(folder.resolve()) or path.parent == model_path.resolve().parent:
            return path
    raise ModelError(
        f"names external weights at {location!r}, which leads outside the model's folder. "
        "Save the model with its weights beside it, as real files"
    )
