"""The backend's own memory. Host memory stands in for a device's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import armnn


class SampleMemoryManager(armnn.MemoryManager):
    """Serves memory only while its network is loaded, as a driver would."""

    def __init__(self) -> None:
        super().__init__(garbage_collected=True)  # the buffers are NumPy arrays
        self._acquired = False

    def acquire(self) -> None:
        self._acquired = True

    def release(self) -> None:
        self._acquired = False

    def allocate(self, size: int, alignment: int) -> Any:
        if not self._acquired:
            raise RuntimeError("the memory manager is not acquired")
        return super().allocate(size, alignment)


@dataclass(frozen=True, eq=False)
class SampleTensorHandle:
    """A dense, aligned tensor."""

    values: NDArray[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype


class SampleTensorHandleFactory(armnn.TensorHandleFactory):
    """Works on any writable buffer, and shares memory with NumPy in both directions."""

    id = "SampleDynamic"
    imports = frozenset({"host"})
    exports = "host"

    def create_handle(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], buffer: Any, offset: int
    ) -> SampleTensorHandle:
        return SampleTensorHandle(np.ndarray(shape, dtype, buffer, offset))

    def upload(self, array: NDArray[Any], handle: SampleTensorHandle) -> None:
        handle.values[...] = array

    def download(self, handle: SampleTensorHandle) -> NDArray[Any]:
        return handle.values.copy()

    def import_tensor(self, tensor: NDArray[Any]) -> SampleTensorHandle | None:
        if tensor.flags.c_contiguous and tensor.flags.aligned:
            return SampleTensorHandle(tensor)
        return None

    def export_tensor(self, handle: SampleTensorHandle) -> NDArray[Any]:
        return handle.values
