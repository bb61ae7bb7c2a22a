"""Conv, as a product of packed weights and a padded input."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import armnn

from .claims import Owner, claim
from .commands import Commands, Shape, Tensor
from .window import Sweep, Window, as_int4, window_refusal

# One work-item's share of the output, as in conv.cl.
_FILTERS = 16
_POSITIONS = 8


def packed_shape(shape: Shape, groups: int) -> Shape:
    """Return [group, block of filters, tap, channel, filter], with whole blocks."""
    filters, channels, *kernel = shape
    return groups, -(-(filters // groups) // _FILTERS), math.prod(kernel), channels, _FILTERS


def pack_weights(weights: NDArray[Any], groups: int) -> NDArray[Any]:
    """Do on the host what the kernel `pack_weights` does."""
    _, blocks, taps, channels, _ = packed_shape(weights.shape, groups)
    filters = len(weights) // groups
    padded = np.zeros((groups, blocks * _FILTERS, channels, taps), np.float32)
    padded[:, :filters] = weights.reshape(groups, filters, channels, taps)
    return padded.reshape(groups, blocks, _FILTERS, channels, taps).transpose(0, 1, 4, 3, 2)


@dataclass(frozen=True)
class Convolution:
    """One Conv layer, perhaps with the Relu after it."""

    commands: Commands
    window: Window
    groups: int
    relu: bool = False
    packed_from: Shape | None = None
    """The model's shape of the weights, if they come packed."""

    def __call__(
        self, x: Tensor, weights: Tensor, bias: Tensor | None = None, *, allocate: armnn.Allocate
    ) -> Tensor:
        shape = self.packed_from or weights.shape
        sweep = self.window.sweep(x.shape[2:], shape[2:])
        filters, channels = shape[:2]
        if x.shape[1] != channels * self.groups or filters % self.groups:
            raise armnn.ExecutionError(
                f"weights of shape {shape} in {self.groups} groups do not fit an input of {x.shape}"
            )
        if bias and bias.shape != (filters,):
            raise armnn.ExecutionError(
                f"a bias of shape {bias.shape} does not fit {filters} filters"
            )

        y: Tensor = allocate((x.shape[0], filters, *sweep.output), np.float32)
        if y.size == 0:
            return y
        if self.packed_from is None:
            weights = self._pack(weights, allocate)
        if any(sweep.before + sweep.after):
            x = self._pad(x, sweep, allocate)
        positions, blocks = y.size // filters, weights.shape[1]
        self.commands.launch(
            "conv",
            self.groups * blocks * -(-positions // _POSITIONS),
            *(x, weights, bias, y),
            *(positions, self.groups, channels, filters // self.groups),
            *map(
                as_int4, (x.shape[2:], sweep.output, sweep.kernel, sweep.strides, sweep.dilations)
            ),
            self.relu,
        )
        return y

    def _pack(self, weights: Tensor, allocate: armnn.Allocate) -> Tensor:
        packed: Tensor = allocate(packed_shape(weights.shape, self.groups), np.float32, output=None)
        _, _, taps, channels, _ = packed.shape
        filters = weights.shape[0] // self.groups
        self.commands.launch("pack_weights", packed.size, weights, packed, filters, channels, taps)
        return packed

    def _pad(self, x: Tensor, sweep: Sweep, allocate: armnn.Allocate) -> Tensor:
        """Write the zeros out, so that the inner loop of `conv` tests no bounds."""
        padded: Tensor = allocate(_padded_shape(x.shape, sweep), np.float32, output=None)
        rows = math.prod(padded.shape[:-1])
        geometry = as_int4(x.shape[2:]), as_int4(padded.shape[2:]), as_int4(sweep.before, 0)
        self.commands.launch("pad", rows, x, padded, *geometry)
        return padded


def _padded_shape(shape: Shape, sweep: Sweep) -> Shape:
    return *shape[:2], *map(sum, zip(sweep.before, shape[2:], sweep.after, strict=True))


def scratch_shapes(layer: armnn.Layer) -> Iterator[tuple[str, Shape]]:
    """Yield the tensors that a claimed Conv needs beside its own, where their shapes are known."""
    x, weights = (tensor.fixed_shape if tensor else None for tensor in layer.inputs[:2])
    if weights:
        yield "its packed weights", packed_shape(weights, layer.attributes["group"])
    if x and weights:
        yield "its padded input", _padded_shape(x, Window.of(layer).sweep(x[2:], weights[2:]))


def _refusal(layer: armnn.Layer) -> str | None:
    groups, weights = layer.attributes["group"], layer.constant(1)
    if groups < 1:
        return f"it takes at least one group, not {groups}"
    if weights is not None and (weights.ndim < 3 or len(weights) % groups):
        return f"weights of shape {weights.shape} do not make {groups} groups of filters"
    return window_refusal(layer)


@claim("Conv", refusal=_refusal)
def conv(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    backend: Owner,
    allocate: armnn.Allocate,
    group: int,
    **window: Any,
) -> Tensor:
    return Convolution(backend.commands, Window(**window), group)(
        x, weights, bias, allocate=allocate
    )
