"""Declines the layers whose tensors are known to be too large for the device."""

import math
from collections.abc import Iterator

import armnn

from .commands import Shape
from .conv import scratch_shapes
from .memory import MAX_ELEMENTS

_FLOAT_BYTES = 4


class WithinCapacity(armnn.LayerSupport):
    """Takes what the kernels take, if each tensor fits one buffer and 32-bit indices."""

    def __init__(self, kernels: armnn.LayerSupport, largest_buffer: int) -> None:
        self._kernels = kernels
        self._most_elements = min(MAX_ELEMENTS, largest_buffer // _FLOAT_BYTES)

    def is_layer_supported(self, layer: armnn.Layer) -> armnn.Support:
        support = self._kernels.is_layer_supported(layer)
        for name, shape in _known_shapes(layer) if support else ():
            if math.prod(shape) > self._most_elements:
                return armnn.Support.no(
                    f"its device takes {self._most_elements:,} elements at most in one tensor, "
                    f"and {name} would have the shape {list(shape)}"
                )
        return support


def _known_shapes(layer: armnn.Layer) -> Iterator[tuple[str, Shape]]:
    for tensor in filter(None, (*layer.inputs, *layer.outputs)):
        if tensor.fixed_shape is not None:
            yield repr(tensor.name), tensor.fixed_shape
    if layer.op == "Conv":
        yield from scratch_shapes(layer)
