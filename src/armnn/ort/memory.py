"""Moves arrays into and out of the engine's `OrtValue`, and memory that a program binds."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armnn.ir.graph import Array
from armnn.ort.engine import IS_INSTALLED, api
from armnn.ort.metadata import ELEMENT_TYPES, dtype_of

_NUMPYS_OWN = 1  # `dtype.isbuiltin`


def is_sparse(value: Any) -> bool:
    return isinstance(value, api.OrtValue) and bool(value.is_sparse_tensor())


def to_host(value: Any) -> Any:
    """Return an `OrtValue` as an array, which shares its memory if that is the host's."""
    if not isinstance(value, api.OrtValue):
        return value
    if not value.has_value():
        return None
    if IS_INSTALLED and value.is_tensor() and value.device_name() == "cpu":
        dtype = dtype_of(value.element_type())
        if dtype.isbuiltin != _NUMPYS_OWN:  # the engine makes no array of bfloat16 and the like
            return array_at(value.data_ptr(), dtype, value.shape(), value)
    return value.numpy()


def new_value(array: Any, device: str = "cpu", device_id: int = 0) -> Any:
    if not IS_INSTALLED and not isinstance(array, np.ndarray):
        return api.OrtValue(array)
    array = np.require(array, requirements="C")
    if array.dtype.isbuiltin != _NUMPYS_OWN and array.dtype.name in ELEMENT_TYPES:
        bits, element_type = array.view(f"u{array.itemsize}"), ELEMENT_TYPES.index(array.dtype.name)
        return api.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, element_type + 1)
    return api.OrtValue.ortvalue_from_numpy(array, device, device_id)


def fits(value: Any, array: Array) -> bool:
    return (dtype_of(value.element_type()), tuple(value.shape())) == (array.dtype, array.shape)


def fill(value: Any, array: Array) -> None:
    if value.device_name() == "cpu":
        array_at(value.data_ptr(), array.dtype, array.shape)[...] = array
    else:
        value.update_inplace(np.require(array, requirements="C"))


def array_at(
    address: int, dtype: np.dtype[Any], shape: Sequence[int], owner: object = None
) -> Array:
    """Return an array on the host's memory at this address, which keeps `owner` alive."""
    size = math.prod(shape) * dtype.itemsize
    if dtype.hasobject or min(shape, default=0) < 0 or (size and not address):
        raise RuntimeError(f"Cannot bind {dtype} {list(shape)} at the address {address:#x}.")
    if not size:
        return np.empty(shape, dtype)
    memory: Any = (ctypes.c_char * size).from_address(address)
    memory.owner = owner
    return np.frombuffer(memory, dtype).reshape(shape)
