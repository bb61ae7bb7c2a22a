"""Reads weights into arrays, from the model itself or from files beside it."""

import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper

from armnn.errors import ModelError, describe
from armnn.ir.graph.tensor import Array

# Type inference reads the values of shapes, axes and scales, which are all smaller than this.
LARGE_ELEMENTS = 256


_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


@contextmanager
def noting_external_files(note: Callable[[str], None]) -> Iterator[None]:
    """Within the block, call `note` with the location of a file of weights before it is read."""
    token = _listener.set(note)
    try:
        yield
    finally:
        _listener.reset(token)


def is_large(tensor: onnx.TensorProto | onnx.SparseTensorProto) -> bool:
    return math.prod(tensor.dims) > LARGE_ELEMENTS


@lru_cache
def unpacked_type(data_type: int) -> np.dtype[Any] | None:
    """Return the type, if a file stores its values just as an array does."""
    if data_type not in helper.get_all_tensor_dtypes() or sys.byteorder != "little":
        return None
    dtype = helper.tensor_dtype_to_np_dtype(data_type)
    return None if dtype.hasobject or _bits_of(data_type) < 8 else dtype


def read_tensor(tensor: onnx.TensorProto, model_path: Path | None = None) -> Array:
    """Return a read-only array. An external tensor is read straight into it, with no copy."""
    shape, dtype = tuple(tensor.dims), unpacked_type(tensor.data_type)
    try:
        if shape and min(shape) < 0:
            raise ValueError("it has a negative size")
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            size = -(-math.prod(shape) * _bits_of(tensor.data_type) // 8)
            data = _read_external(tensor, model_path, size)
            if dtype is None:  # the narrow types are packed, which only onnx knows how to undo
                inline = onnx.TensorProto(dims=shape, data_type=tensor.data_type)
                inline.raw_data = data.tobytes()
                array = numpy_helper.to_array(inline)
            else:
                array = data.view(dtype).reshape(shape)
        elif dtype is not None and tensor.HasField("raw_data"):
            array = np.frombuffer(tensor.raw_data, dtype).reshape(shape)
        else:
            array = numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError) as error:
        raise _damaged(tensor.name, error) from error
    array.flags.writeable = False
    return array


def read_sparse_tensor(sparse: onnx.SparseTensorProto, model_path: Path | None = None) -> Array:
    values = read_tensor(sparse.values, model_path)
    indices = read_tensor(sparse.indices, model_path)
    shape = tuple(sparse.dims)
    if math.prod(shape) * values.itemsize > sys.maxsize:
        raise MemoryError(f"the sparse weight {sparse.values.name!r} has the shape {shape}")
    try:
        is_text = values.dtype.hasobject
        dense = np.full(shape, "", object) if is_text else np.zeros(shape, values.dtype)
        if indices.min(initial=0) < 0:
            raise IndexError("it has a negative index")
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values
        else:
            dense[tuple(indices.T)] = values
    except (ValueError, IndexError, TypeError) as error:
        raise _damaged(sparse.values.name, error) from error
    dense.flags.writeable = False
    return dense


def _damaged(name: str, error: Exception) -> ModelError:
    cause = describe(error).splitlines()[0][:200]
    return ModelError(f"has a damaged weight {name!r} ({cause}). Download or export it again")


def _bits_of(data_type: int) -> int:
    dtype = helper.tensor_dtype_to_np_dtype(data_type)
    if dtype.isbuiltin != 2:  # one of NumPy's own
        return 8 * dtype.itemsize
    limits: Any = ml_dtypes.finfo if "float" in dtype.name else ml_dtypes.iinfo
    return int(limits(dtype).bits)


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
    if note := _listener.get():
        note(location)
    offset, length = int(entries.get("offset", 0)), int(entries.get("length", size))
    if length not in (size, 0):  # to engines, a length of 0 is one that is not given
        raise ValueError(f"its shape needs {size:,} bytes, and {location!r} has {length:,} for it")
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
