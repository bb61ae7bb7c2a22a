"""`DeviceTensor`: an output that stays in its backend's memory, to be an input of later runs."""

from collections.abc import Collection
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike

from armnn.backend import TensorHandleFactory
from armnn.errors import ExecutionError, InvalidArgumentError, describe
from armnn.ir.graph import Array, format_shape
from armnn.plugins.locks import fork_safe_lock
from armnn.plugins.signals import passing_signal_errors
from armnn.runtime.gate import watch_lock
from armnn.runtime.handles import host_view
from armnn.runtime.memory import Allocation

_DLPACK_CPU = (1, 0)


class OnDevice(NamedTuple):
    """A tensor in the memory of a backend whose network is loaded."""

    handle: Any
    factory: TensorHandleFactory
    allocations: Collection[Allocation]  # the buffers that the handle may lie in
    is_shareable: bool  # whether the memory stays valid for as long as an export refers to it
    owner: "KeptTensors"


class DeviceTensor:
    """An output that `run(keep=...)` has left in its backend's memory.

    Pass it to a later run, which then needs no transfer. It never changes, and it stays valid for
    as long as it is referenced: when its session closes, its values move to host memory.
    """

    __slots__ = ("__weakref__", "_backend", "_dtype", "_shape", "_storage")

    def __init__(self, backend: str, storage: Array | OnDevice) -> None:
        if not isinstance(storage, OnDevice):
            storage.flags.writeable = False
        described = storage.handle if isinstance(storage, OnDevice) else storage
        self._backend = backend
        self._shape: tuple[int, ...] = tuple(described.shape)
        self._dtype: np.dtype[Any] = described.dtype
        self._storage: Array | OnDevice | str = storage  # a text says why the tensor is lost

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each dimension."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the elements."""
        return self._dtype

    @property
    def backend(self) -> str:
        """The id of the backend that made the tensor."""
        return self._backend

    def numpy(self) -> Array:
        """Return the values as a new array."""
        return self.__array__(copy=True)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        """Return the values. Where that needs no copy, the array is read-only."""
        array, is_copy = self._read()
        is_copy |= dtype is not None and np.dtype(dtype) != array.dtype
        if is_copy and copy is False:
            raise InvalidArgumentError(f"{self!r} cannot be read without a copy.")
        return array.astype(dtype or array.dtype, copy=bool(copy) and not is_copy)

    def __dlpack__(self, **keywords: Any) -> Any:
        """Export the tensor, without a copy where the backend allows that. Do not write to it."""
        if (exported := self._export_device_memory()) is not None:
            return exported.__dlpack__(**keywords)
        array = self.__array__()
        try:
            return array.__dlpack__(**keywords)
        except BufferError:  # before version 1.0, DLPack cannot mark memory as read-only
            return array.copy().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        exported = self._export_device_memory()
        return _DLPACK_CPU if exported is None else exported.__dlpack_device__()

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceTensor, (self._backend, self.numpy())

    def __repr__(self) -> str:
        return f"<DeviceTensor {self._dtype} {format_shape(self._shape)} of {self._backend}>"

    def _export_device_memory(self) -> Any:
        storage = self._storage
        if isinstance(storage, OnDevice) and storage.is_shareable:
            with storage.owner.lock:
                if self._storage is storage and storage.factory.exports not in (None, "host"):
                    return storage.factory.export_tensor(storage.handle)
        return None

    def _read(self) -> tuple[Array, bool]:
        """Return the values in host memory, and whether they are a copy."""
        storage = self._storage
        if isinstance(storage, str):
            raise ExecutionError(f"The values of {self!r} are lost: {storage.rstrip('.')}.")
        if not isinstance(storage, OnDevice):
            return storage.view(), False
        with storage.owner.lock, passing_signal_errors():
            if self._storage is not storage:  # the network was unloaded meanwhile
                return self._read()
            try:
                view = host_view(storage.factory, storage.handle) if storage.is_shareable else None
                if view is None:
                    return storage.factory.download(storage.handle), True
            except Exception as error:
                reason = describe(error).rstrip(".")
                raise ExecutionError(f"The values of {self!r} are lost: {reason}.") from error
        view.flags.writeable = False
        return view, False


class KeptTensors:
    """The device tensors of one network that still lie in its backends' memory."""

    def __init__(self) -> None:
        self.lock = fork_safe_lock()
        watch_lock(self.lock)
        self._tensors: WeakSet[DeviceTensor] = WeakSet()

    def add(self, backend: str, storage: OnDevice) -> DeviceTensor:
        tensor = DeviceTensor(backend, storage)
        with self.lock:
            self._tensors.add(tensor)
        return tensor

    def storage_of(self, tensor: DeviceTensor) -> OnDevice | None:
        """Return where the tensor lies, if this network can read it there."""
        storage = tensor._storage
        return storage if isinstance(storage, OnDevice) and storage.owner is self else None

    def mark_lost(self, backend: str, error: Exception) -> None:
        """Note that a backend's device is gone, so that nobody reads stale memory."""
        with self.lock:
            for tensor in [each for each in self._tensors if each.backend == backend]:
                tensor._storage = describe(error)
                self._tensors.discard(tensor)

    def move_to_host(self) -> None:
        """Save the values, before the backends' memory is given back."""
        with self.lock:
            while self._tensors:
                try:
                    tensor = self._tensors.pop()
                except KeyError:  # its last reference has just gone
                    return
                try:
                    array = tensor.__array__()
                except ExecutionError as error:
                    tensor._storage = describe(error.__cause__ or error)
                except BaseException:
                    for each in (tensor, *self._tensors):
                        each._storage = "closing its session was interrupted"
                    raise
                else:
                    array.flags.writeable = False
                    tensor._storage = array
