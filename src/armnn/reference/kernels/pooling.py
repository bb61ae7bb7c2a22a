"""Pooling operators, computed on whole arrays."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels.common import Ints, Result, kernel, lowest, rounds_once
from armnn.reference.kernels.reductions import mean_over
from armnn.reference.kernels.shapes import padded
from armnn.reference.kernels.windows import Axis, plan_windows, sliding_windows


def _pool(combine: np.ufunc, x: Array, axes: list[Axis], fill: Any) -> Array:
    """Combine along one axis at a time, which takes fewer passes than the window has elements."""
    y = padded(x, [(0, 0), (0, 0), *(axis.padding for axis in axes)], fill)
    for number, axis in enumerate(axes, 2):
        first, *others = (
            y[*[slice(None)] * number, start : start + axis.count * axis.stride : axis.stride]
            for start in range(0, axis.taps * axis.dilation, axis.dilation)
        )
        y = combine(first, others.pop(0)) if others else first
        for tap in others:
            combine(y, tap, out=y)
    return y


@kernel("MaxPool")
@rounds_once
def max_pool(x: Array, storage_order: int = 0, **geometry: Any) -> Result:
    return _pool(np.maximum, x, plan_windows(x.shape[2:], **geometry), lowest(x.dtype))


@kernel("MaxPool", optional_outputs=True)
def max_pool_with_indices(x: Array, storage_order: int = 0, **geometry: Any) -> Result:
    y = max_pool(x, **geometry)
    axes = plan_windows(x.shape[2:], **geometry)
    numbers = np.arange(x.size, dtype=np.int64)
    if storage_order:  # only the spatial axes are counted in reverse
        numbers = numbers.reshape(*x.shape[:2], *x.shape[:1:-1])
        numbers = numbers.transpose(0, 1, *range(x.ndim - 1, 1, -1))
    places = sliding_windows(numbers.reshape(x.shape), axes, -1)
    values = sliding_windows(x if x.itemsize != 2 else x.astype(np.float32), axes, 0)
    indices = np.full(y.shape, -1, np.int64)
    for tap in np.ndindex(*(axis.taps for axis in axes)):
        value = values[:, :, *tap]
        is_first = (indices < 0) & ((value == y) | np.isnan(value))
        np.copyto(indices, places[:, :, *tap], where=is_first)
    return y, indices


@kernel("AveragePool")
@rounds_once
def average_pool(x: Array, count_include_pad: int, **geometry: Any) -> Result:
    axes = plan_windows(x.shape[2:], **geometry)
    counted = [_with_padding_as_data(axis) for axis in axes] if count_include_pad else axes
    ones = np.ones((1, 1, *(axis.size for axis in counted)), x.dtype)
    return _pool(np.add, x, axes, 0) / _pool(np.add, ones, counted, 0)


def _with_padding_as_data(axis: Axis) -> Axis:
    # Does what ceil_mode adds after the padding count? ONNX's text is silent. Its test of a window
    # with dilations says yes, and the frameworks that export windows without dilations say no.
    has_gaps = axis.dilation > 1 and axis.taps > 1
    after = max(axis.after, axis.overhang) if has_gaps else axis.after
    return replace(axis, size=axis.before + axis.size + after, before=0, after=0)


@kernel("LpPool")
@rounds_once
def lp_pool(x: Array, p: int, **geometry: Any) -> Result:
    powers = np.abs(x, dtype=np.float64) ** p
    return _pool(np.add, powers, plan_windows(x.shape[2:], **geometry), 0) ** (1 / p)


def _spatial_axes(x: Array) -> Ints:
    return tuple(range(2, x.ndim))


@kernel("GlobalAveragePool")
@rounds_once
def global_average_pool(x: Array) -> Result:
    return mean_over(x, _spatial_axes(x))


@kernel("GlobalMaxPool")
def global_max_pool(x: Array) -> Result:
    return x.max(_spatial_axes(x), keepdims=True)


@kernel("GlobalLpPool")
@rounds_once
def global_lp_pool(x: Array, p: int) -> Result:
    return (np.abs(x, dtype=np.float64) ** p).sum(_spatial_axes(x), keepdims=True) ** (1 / p)


@kernel("MaxRoiPool")
@rounds_once
def max_roi_pool(x: Array, regions: Array, pooled_shape: Ints, spatial_scale: float) -> Result:
    y = np.zeros((len(regions), x.shape[1], *pooled_shape), x.dtype)
    for pooled, region in zip(y, regions, strict=True):
        corners = region[1:] * spatial_scale
        left, top, right, bottom = np.trunc(corners + np.copysign(0.5, corners)).astype(int)
        for row, rows in enumerate(_bins(top, bottom, pooled_shape[0])):
            for column, columns in enumerate(_bins(left, right, pooled_shape[1])):
                cell = x[int(region[0]), :, rows, columns]
                if cell.size:
                    pooled[:, row, column] = cell.max((1, 2))
    return y


def _bins(first: int, last: int, count: int) -> list[slice]:
    width = np.float32(max(last - first + 1, 1)) / np.float32(count)
    return [
        slice(max(first + math.floor(i * width), 0), max(first + math.ceil((i + 1) * width), 0))
        for i in range(count)
    ]
