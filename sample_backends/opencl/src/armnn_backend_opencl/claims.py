"""What every layer must be for the device to take it."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np

import armnn

from .commands import Commands
from .strides import MAX_RANK

Kernel: TypeAlias = Callable[..., Any]
RefusalFinder: TypeAlias = Callable[[armnn.Layer], str | None]

NEWEST_OPSET_READ = 29


class Owner(Protocol):
    """The `backend` that a kernel is given."""

    @property
    def commands(self) -> Commands: ...


def claim(
    op: str, *, since: int | None = None, refusal: RefusalFinder | None = None
) -> Callable[[Kernel], Kernel]:
    """Register a kernel for float32 layers.

    `since` is for an operator that has changed since opset 17, and whose kernel is right from
    that opset on.
    """

    def supports(layer: armnn.Layer) -> str | None:
        return _tensor_refusal(layer) or (refusal(layer) if refusal else None)

    opsets = None if since is None else range(since, NEWEST_OPSET_READ + 1)
    return armnn.operation(op, target="OpenCl", opsets=opsets, supports=supports)


def _tensor_refusal(layer: armnn.Layer) -> str | None:
    for tensor in filter(None, layer.inputs):
        if tensor.dtype != np.float32:
            found = (
                "a type that the model does not declare" if tensor.dtype is None else tensor.dtype
            )
            return f"it computes in float32, not {found}"
    for tensor in filter(None, (*layer.inputs, *layer.outputs)):
        if len(tensor.shape or ()) > MAX_RANK:
            return f"it takes {MAX_RANK} dimensions at most, and {tensor.name!r} is {tensor}"
    return None
