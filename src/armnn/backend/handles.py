"""Tensors in a backend's own memory."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from armnn.errors import InvalidArgumentError
from armnn.ir.graph import Array

HOST_FACTORY_ID = "Host"
"""The factory that is always there, whose handles are NumPy arrays."""


class TensorHandleFactory(ABC):
    """One kind of tensor handle. A handle is any object with a `shape` and a NumPy `dtype`.

    The methods are called from any thread that runs a network.
    """

    id: str
    """Names this kind of handle. Backends that use the same id pass tensors directly."""
    imports: frozenset[str] = frozenset()
    """The kinds of memory that `import_tensor` can use in place. NumPy's is "host"."""

    exports: str | None = None
    """The kind of memory that `export_tensor` returns."""

    @abstractmethod
    def create_handle(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], buffer: Any, offset: int
    ) -> Any:
        """Return a handle on a buffer from the backend's allocator, starting `offset` bytes in."""

    @abstractmethod
    def upload(self, array: Array, handle: Any) -> None:
        """Copy an array, which may be strided or read-only, into a handle."""

    @abstractmethod
    def download(self, handle: Any) -> Array:
        """Return a new array with the handle's values, once they are computed."""

    def import_tensor(self, tensor: Any) -> Any | None:
        """Return a handle that shares and keeps alive the tensor's memory, or `None` to copy.

        Host memory comes as a NumPy array, any other kind as its exporter's DLPack object.
        """
        return None

    def export_tensor(self, handle: Any) -> Any | None:
        """Return an object with `__dlpack__` on the handle's finished values, or `None` to copy."""
        return None


class TensorHandleFactoryRegistry:
    """Collects the factories of one backend."""

    def __init__(self) -> None:
        self._factories: list[TensorHandleFactory] = []

    def register_factory(self, factory: TensorHandleFactory) -> None:
        """Add a factory. Backends that name the same id share the first one, and its memory."""
        if not isinstance(factory, TensorHandleFactory) or factory.id == HOST_FACTORY_ID:
            raise InvalidArgumentError(
                f"register_factory() takes a TensorHandleFactory whose id is not "
                f"{HOST_FACTORY_ID!r}, and got {factory!r}"
            )
        self._factories.append(factory)


def registered_factories(registry: TensorHandleFactoryRegistry) -> list[TensorHandleFactory]:
    return registry._factories
