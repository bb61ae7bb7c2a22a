"""Chooses how a tensor gets from one backend to another."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from armnn.backend import HOST_FACTORY_ID, TensorHandleFactory
from armnn.ir.graph import Array

TransferKind = Literal["direct", "import", "copy"]
HOST_MEMORY = "host"
_COST: dict[TransferKind, int] = {"direct": 0, "import": 1, "copy": 1_000_000}


@dataclass(frozen=True, slots=True)
class Transfer:
    """A tensor that one backend makes and another reads."""

    tensor: str
    """The tensor's name."""
    source: str
    """The id of the backend that makes the tensor."""
    destination: str
    """The id of the backend that reads the tensor."""
    kind: TransferKind
    """ "direct" if both use one kind of handle, "import" if they share memory, or "copy"."""


class _HostFactory(TensorHandleFactory):
    """NumPy arrays, which allocate for themselves."""

    id = HOST_FACTORY_ID
    imports = frozenset({HOST_MEMORY})
    exports = HOST_MEMORY

    def create_handle(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], buffer: Any, offset: int
    ) -> Array:
        return np.empty(shape, dtype)

    def upload(self, array: Array, handle: Array) -> None:
        handle[...] = array

    def download(self, handle: Array) -> Array:
        return handle

    def import_tensor(self, tensor: Array) -> Array:
        return tensor


HOST = _HostFactory()


class Router(NamedTuple):
    """Picks factories from both sides' preferences. Of equally cheap ones, the first wins."""

    import_enabled: bool

    def kind(self, source: TensorHandleFactory, destination: TensorHandleFactory) -> TransferKind:
        if source is destination:
            return "direct"
        return "import" if self.import_enabled and source.exports in destination.imports else "copy"

    def destination(
        self, source: TensorHandleFactory, accepted: Sequence[TensorHandleFactory]
    ) -> TensorHandleFactory:
        """Return the factory in which a reader gets a tensor."""
        if len(accepted) == 1:
            return accepted[0]
        return min(accepted, key=lambda factory: _COST[self.kind(source, factory)])

    def source(
        self,
        offered: Sequence[TensorHandleFactory],
        readers: Iterable[Sequence[TensorHandleFactory]],
    ) -> TensorHandleFactory:
        """Return the factory in which a tensor is made, given what each of its readers accepts."""
        if len(offered) == 1:
            return offered[0]
        readers = list(readers)

        def cost(factory: TensorHandleFactory) -> int:
            return sum(_COST[self.kind(factory, self.destination(factory, r))] for r in readers)

        return min(offered, key=cost)
