"""The base class of a backend whose kernels work on the tensors of an array library."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from armnn.backend.base import Backend
from armnn.backend.handles import TensorHandleFactory, TensorHandleFactoryRegistry
from armnn.backend.kernels import KernelTable
from armnn.backend.memory import MemoryManager
from armnn.backend.workloads import Workload, WorkloadFactory, WorkloadFactoryArguments
from armnn.ir.graph import Array, Layer

_DLPACK_CPU = 1


class ArrayBackend(Backend, ABC):
    """Runs kernels on the tensors of a library such as PyTorch, CuPy or JAX.

    Give the two conversions, and kernels that take and return the library's tensors. A tensor has
    a `shape` and a `dtype`. It stays in the library between layers, and with `keep=` between runs.
    """

    @abstractmethod
    def from_numpy(self, array: Array) -> Any:
        """Return a tensor, which may share the array's memory.

        The array is C-contiguous and aligned, and may be read-only.
        """

    @abstractmethod
    def to_numpy(self, tensor: Any) -> Array:
        """Return the tensor's finished values as an array, which may share its memory."""

    def as_workload(self, function: Callable[..., Any]) -> Workload:
        """Return a workload that calls a function of the library's tensors.

        Kernels need no such call. It is for the parts that the backend substitutes or compiles.
        """

        def run(*handles: _Handle | None) -> Any:
            result = function(*[handle and handle.tensor for handle in handles])
            if isinstance(result, tuple | list):
                return tuple(map(self._tensors.wrap, result))
            return self._tensors.wrap(result)

        return run

    def create_memory_manager(self) -> MemoryManager:
        return _NoMemory(garbage_collected=True)

    def register_tensor_handle_factories(self, registry: TensorHandleFactoryRegistry) -> None:
        registry.register_factory(self._tensors)

    def get_handle_factory_preferences(self) -> Sequence[str]:
        return [self._tensors.id]

    def create_workload_factory(self, arguments: WorkloadFactoryArguments) -> WorkloadFactory:
        return _Kernels(self)

    @cached_property
    def _tensors(self) -> "_Tensors":
        return _Tensors(self)


class _Kernels:
    def __init__(self, backend: ArrayBackend) -> None:
        self._backend = backend

    def create_workload(self, layer: Layer) -> Workload:
        return self._backend.as_workload(KernelTable(self._backend).create_workload(layer))


class _NoMemory(MemoryManager):
    """The library allocates for itself."""

    def allocate(self, size: int, alignment: int) -> object:
        return object()


class _Handle:
    __slots__ = ("dtype", "host_view", "shape", "tensor")

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], tensor: Any) -> None:
        self.shape = shape
        self.dtype = dtype
        self.tensor = tensor
        self.host_view: Array | None = None  # kept, since each run asks for that of every weight


class _Tensors(TensorHandleFactory):
    """Shares memory wherever the library's tensors support DLPack."""

    imports = frozenset({"host"})

    def __init__(self, backend: ArrayBackend) -> None:
        self.id = backend.id
        self._backend = backend
        self._dtypes: dict[Any, np.dtype[Any]] = {}  # by the library's own
        sample = backend.from_numpy(np.zeros(1, np.float32))
        if hasattr(sample, "__dlpack_device__"):
            kind, number = sample.__dlpack_device__()
            self.exports = "host" if kind == _DLPACK_CPU else f"dlpack:{int(kind)}:{number}"

    def wrap(self, tensor: Any) -> Any:
        """Return a handle on a kernel's result. The runtime reports a result that is no tensor."""
        if not hasattr(tensor, "shape"):
            return tensor
        if (dtype := self._dtypes.get(tensor.dtype)) is None:
            dtype = tensor.dtype
            if not isinstance(dtype, np.dtype):  # the first tensor of each type tells
                dtype = self._backend.to_numpy(tensor).dtype
            self._dtypes[tensor.dtype] = dtype
        return _Handle(tuple(tensor.shape), dtype, tensor)

    def create_handle(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], buffer: Any, offset: int
    ) -> _Handle:
        return _Handle(shape, dtype, None)

    def upload(self, array: Array, handle: _Handle) -> None:
        handle.tensor = self._backend.from_numpy(np.array(array, order="C"))

    def download(self, handle: _Handle) -> Array:
        array = np.asarray(self._backend.to_numpy(handle.tensor))
        is_on_device = self.exports not in (None, "host")  # so the array is a copy already
        return array if is_on_device and array.flags.writeable else array.copy()

    def import_tensor(self, tensor: Array) -> _Handle | None:
        # In a contiguous array, an axis of size 1 may still have a negative stride.
        is_dense = tensor.flags.c_contiguous and all(stride >= 0 for stride in tensor.strides)
        if not (is_dense and tensor.flags.aligned):
            return None
        return _Handle(tensor.shape, tensor.dtype, self._backend.from_numpy(tensor))

    def export_tensor(self, handle: _Handle) -> Any:
        if self.exports != "host":
            return handle.tensor
        if handle.host_view is None:
            try:
                handle.host_view = np.from_dlpack(handle.tensor)
            except (AttributeError, BufferError, RuntimeError):  # a scalar, or a type NumPy lacks
                return None
        return handle.host_view
