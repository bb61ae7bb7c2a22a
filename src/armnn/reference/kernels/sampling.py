"""Operators that sample images at positions between pixels."""

import math
from itertools import product

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels.common import Result, kernel, rounds_once
from armnn.reference.kernels.resize import interpolation_weights


@kernel("GridSample")
@rounds_once
def grid_sample(x: Array, grid: Array, mode: str, padding_mode: str, align_corners: int) -> Result:
    taps_by_axis = []
    # The grid names the last axis first.
    for size, coordinates in zip(x.shape[2:], np.moveaxis(grid, -1, 0)[::-1], strict=True):
        span = size - 1 if align_corners else size
        positions = ((coordinates + 1) * span - (0 if align_corners else 1)) / 2
        taps_by_axis.append(
            [
                _inside(indices, weights, size, padding_mode, align_corners)
                for indices, weights in _taps(positions, mode.removeprefix("bi"))
            ]
        )
    images = np.indices(grid.shape[:-1], sparse=True)[0]
    y: Result = sum(
        x[images, :, *(indices for indices, _ in taps)]
        * math.prod(weights[..., None] for _, weights in taps)
        for taps in product(*taps_by_axis)
    )
    return np.moveaxis(y, -1, 1)


def _taps(positions: Array, mode: str) -> list[tuple[Array, Array]]:
    """Return the indices and the weights of the pixels around the positions, along one axis."""
    if mode == "nearest":
        return [(np.rint(positions), np.ones(positions.shape, bool))]
    offsets, cubic = {"linear": (range(2), None), "cubic": (range(-1, 3), -0.75)}[mode]
    neighbours = [np.floor(positions) + offset for offset in offsets]
    return [(n, interpolation_weights(np.abs(n - positions), cubic)) for n in neighbours]


def _inside(
    indices: Array, weights: Array, size: int, padding_mode: str, align_corners: int
) -> tuple[Array, Array]:
    if padding_mode == "zeros":
        weights = weights * ((indices >= 0) & (indices < size))
    elif padding_mode == "reflection":  # at the outer pixels' centres, or else at their edges
        period = max(2 * size - 2, 1) if align_corners else 2 * size
        indices = indices % period
        indices = np.minimum(indices, period - indices - (0 if align_corners else 1))
    return np.fmin(np.fmax(indices, 0), size - 1).astype(np.intp), weights


@kernel("RoiAlign")
@rounds_once
def roi_align(
    x: Array,
    regions: Array,
    images: Array,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",  # the only mode before opset 16
) -> Result:
    y = np.zeros((len(regions), x.shape[1], output_height, output_width), x.dtype)
    for pooled, region, image in zip(y, regions * spatial_scale, images, strict=True):
        (left, top), (width, height) = region[:2], region[2:] - region[:2]
        if coordinate_transformation_mode == "half_pixel":
            left, top = left - 0.5, top - 0.5
        else:
            width, height = np.maximum([width, height], 1)
        rows = _bin_taps(top, height, output_height, sampling_ratio, x.shape[2])
        columns = _bin_taps(left, width, output_width, sampling_ratio, x.shape[3])
        corners = np.stack(
            [
                x[image][:, row[..., None, None], column] * (row_weight[..., None, None] * weight)
                for (row, row_weight), (column, weight) in product(rows, columns)
            ]
        )  # [corner, channel, bin, sample, bin, sample]
        if corners.size:
            pooled[...] = corners.sum(0).mean((2, 4)) if mode == "avg" else corners.max((0, 3, 5))
    return y


def _bin_taps(
    start: float, length: float, bins: int, ratio: int, size: int
) -> list[tuple[Array, Array]]:
    """Return the two pixels around each sample of each bin, along one axis, with their weights."""
    samples = ratio if ratio > 0 else max(math.ceil(length / bins), 0)
    positions = (
        start + (np.arange(bins)[:, None] + (np.arange(samples) + 0.5) / samples) * length / bins
    )
    is_near = (positions >= -1) & (positions <= size)
    taps = _taps(np.clip(positions, 0, size - 1), "linear")
    return [_inside(indices, weights * is_near, size, "border", 0) for indices, weights in taps]
