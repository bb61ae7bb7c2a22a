"""`OrtValue` in host memory."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from armnn.ir.graph import Array
from armnn.ort.metadata import ELEMENT_TYPES, element_name


def check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(
            f"armnn.ort keeps values in host memory, not on {device_type!r}. Pass 'cpu': each "
            "backend moves them to its own device."
        )


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """Return the dtype for one of NumPy's types, or for the number of one of ONNX's."""
    if not isinstance(element_type, int):
        dtype: np.dtype[Any] = np.dtype(element_type)
        return dtype
    if not 1 <= element_type <= len(ELEMENT_TYPES):
        raise RuntimeError(f"armnn.ort has no values of ONNX's element type {element_type}.")
    import ml_dtypes  # noqa: F401 (it teaches NumPy the names of the narrow types)

    return np.dtype(ELEMENT_TYPES[element_type - 1])


class OrtValue:
    """As `onnxruntime.OrtValue`. A tensor shares the memory of the array that it is made from."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        check_device(device_type)
        return cls(np.require(numpy_obj, requirements="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        dtype = dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise RuntimeError(f"An array of {data.dtype} cannot be read as {dtype}.")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: Any = None,
    ) -> Self:
        check_device(device_type if memory_info is None else memory_info.name)
        return cls(np.zeros(tuple(shape), dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        if not isinstance(self._value, np.ndarray):
            raise RuntimeError("Only an OrtValue that is a tensor has this.")
        return self._value

    def update_inplace(self, data: "Array | OrtValue") -> None:
        source, target = np.asarray(data), self.numpy()
        if source.dtype != target.dtype or source.size != target.size:
            raise RuntimeError(
                f"Cannot update {target.dtype} {self.shape()} with "
                f"{source.dtype} {list(source.shape)}."
            )
        target[...] = source.reshape(target.shape)

    def data_ptr(self) -> int:
        return int(self.numpy().ctypes.data)

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence() and self._value:
            return f"seq({OrtValue(self._value[0]).data_type()})"
        return f"tensor({element_name(self.numpy().dtype)})"

    def element_type(self) -> int:
        return ELEMENT_TYPES.index(self.numpy().dtype.name) + 1

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and all(isinstance(v, np.ndarray) for v in self._value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, *, stream: Any = None) -> Any:
        return self.numpy().__dlpack__()

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()


def unwrap(value: Any) -> Any:
    return value._value if isinstance(value, OrtValue) else value
