"""Convolutions, as matrix products."""

import math
import threading

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels.common import Ints, Result, along, kernel, rounds_once
from armnn.reference.kernels.shapes import pad
from armnn.reference.kernels.windows import plan_windows, sliding_windows

# The windows are copied out a few rows at a time, which bounds the memory for any image.
_BLOCK_BYTES = 2 << 20


class _Scratch(threading.local):
    """A buffer for each thread. Page faults in new memory would cost more than the copy does."""

    def __init__(self) -> None:
        self.memory = np.empty(_BLOCK_BYTES, np.uint8)


_scratch = _Scratch()


@kernel("Conv")
@rounds_once
def convolve(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
) -> Result:
    _check_channels(x, weights.shape[1] * group)
    axes = plan_windows(x.shape[2:], weights.shape[2:], strides, dilations, pads, auto_pad)
    windows = sliding_windows(x, axes, 0)
    batch, features, depth = len(x), len(weights), math.prod(weights.shape[1:])
    rows, *others = counts = [axis.count for axis in axes]
    row_length = math.prod(others)
    filters = weights.reshape(group, features // group, depth)
    y = np.empty((batch, group, features // group, rows * row_length), x.dtype)

    block_bytes = max(_BLOCK_BYTES, weights.nbytes)  # each block reads all the weights again
    rows_in_block = max(block_bytes // max(group * depth * row_length * x.itemsize, 1), 1)
    images_in_block = max(rows_in_block // max(rows, 1), 1)
    channel_and_taps = (slice(None),) * (1 + len(axes))
    for image in range(0, batch, images_in_block):
        images = slice(image, image + images_in_block)
        for row in range(0, rows, rows_in_block):
            target = y[images, ..., row * row_length : (row + rows_in_block) * row_length]
            block = windows[images, *channel_and_taps, row : row + rows_in_block]
            columns = _copy_windows(block).reshape(len(block), group, depth, target.shape[-1])
            np.matmul(filters, columns, out=target)
    return _with_bias(y.reshape(batch, features, *counts), bias)


def _copy_windows(windows: Array) -> Array:
    """Return a contiguous copy of the windows, which this thread's next call overwrites."""
    if windows.flags.c_contiguous or windows.nbytes > _BLOCK_BYTES:
        return np.ascontiguousarray(windows)
    copy = np.ndarray(windows.shape, windows.dtype, _scratch.memory)
    if windows.strides[-1] == windows.itemsize:  # NumPy copies a short row faster as one item
        row = f"V{windows.shape[-1] * windows.itemsize}"
        copy.view(row)[...] = windows.view(row)
    else:
        copy[...] = windows
    return copy


@kernel("ConvTranspose")
@rounds_once
def convolve_transposed(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
) -> Result:
    _check_channels(x, len(weights))
    sizes, rank = x.shape[2:], x.ndim - 2
    strides = strides or (1,) * rank
    y = _overlap_add(
        x, weights, group, strides, dilations or (1,) * rank, output_padding or (0,) * rank
    )

    if not output_shape and auto_pad.startswith("SAME"):
        output_shape = tuple(np.minimum(np.multiply(sizes, strides), y.shape[2:]))
    if output_shape:
        excess = np.subtract(y.shape[2:], output_shape)
        # An output shape that is larger than the full result is padded at the end.
        before = np.maximum(excess // 2 if auto_pad == "SAME_UPPER" else excess - excess // 2, 0)
        pads = (*before, *(excess - before))
    if pads:
        y = pad(y, np.negative(pads), axes=np.arange(2, y.ndim), mode="constant")
    return _with_bias(y, bias)


def _overlap_add(
    x: Array, weights: Array, group: int, strides: Ints, dilations: Ints, output_padding: Ints
) -> Array:
    """Add each input element's weighted window into the output, and crop nothing."""
    batch, channels, *sizes = x.shape
    features, taps = weights.shape[1] * group, weights.shape[2:]
    filters = weights.reshape(group, channels // group, math.prod(weights.shape[1:]))
    products = filters.swapaxes(1, 2) @ x.reshape(batch, group, channels // group, math.prod(sizes))
    products = products.reshape(batch, features, *taps, *sizes)

    spans = np.subtract(sizes, 1) * strides + 1
    whole = spans + np.subtract(taps, 1) * dilations + output_padding
    y = np.zeros((batch, features, *whole), x.dtype)
    for tap in np.ndindex(taps):
        starts = np.multiply(tap, dilations)
        y[:, :, *map(slice, starts, starts + spans, strides)] += products[:, :, *tap]
    return y


def _check_channels(x: Array, expected: int) -> None:
    if x.shape[1] != expected:
        raise ValueError(f"the input has {x.shape[1]} channels, and the weights take {expected}")


def _with_bias(y: Array, bias: Array | None) -> Array:
    if bias is not None:
        y += along(bias, 1, y.ndim)
    return y
