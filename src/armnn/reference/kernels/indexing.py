"""Operators that pick elements, or put them in place."""

from typing import Any

import numpy as np

from armnn.ir.graph import Array, Layer
from armnn.reference.kernels.common import Result, along, kernel

_COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


@kernel("Gather")
def gather(data: Array, indices: Array, axis: int) -> Result:
    return np.asarray(data.take(indices, axis), data.dtype)


@kernel("GatherElements")
def gather_elements(data: Array, indices: Array, axis: int) -> Result:
    return data[_element_positions(indices, axis)]


@kernel("GatherND")
def gather_nd(data: Array, indices: Array, batch_dims: int = 0) -> Result:
    grid = np.indices(indices.shape[:-1], sparse=True)
    return data[*grid[:batch_dims], *np.moveaxis(indices, -1, 0), ...]


def _known_reduction(layer: Layer) -> str | None:
    reduction = layer.attributes.get("reduction", "none")
    return (
        None if reduction in ("none", *_COMBINERS) else f"its kernel has no reduction {reduction!r}"
    )


@kernel("Scatter")
@kernel("ScatterElements", supports=_known_reduction)
def scatter_elements(
    data: Array, indices: Array, updates: Array, axis: int, reduction: str = "none"
) -> Result:
    return _scatter(data, _element_positions(indices, axis), updates, reduction)


@kernel("ScatterND", supports=_known_reduction)
def scatter_nd(data: Array, indices: Array, updates: Array, reduction: str = "none") -> Result:
    if updates.shape != (wanted := (*indices.shape[:-1], *data.shape[indices.shape[-1] :])):
        raise ValueError(f"the updates have the shape {updates.shape}, not {wanted}")
    return _scatter(data, (*np.moveaxis(indices, -1, 0), ...), updates, reduction)


def _scatter(data: Array, positions: tuple[Any, ...], updates: Array, reduction: str) -> Array:
    result = data.copy()
    if reduction == "none":
        result[positions] = updates
    else:
        _COMBINERS[reduction].at(result, positions, updates)
    return result


def _element_positions(indices: Array, axis: int) -> tuple[Array, ...]:
    positions: list[Array] = list(np.indices(indices.shape, sparse=True))
    positions[axis] = indices
    return tuple(positions)


@kernel("NonZero")
def non_zero(x: Array) -> Result:
    return np.argwhere(x).T.astype(np.int64)


@kernel("Compress")
def compress(x: Array, condition: Array, axis: int | None = None) -> Result:
    return x.compress(condition[: x.size if axis is None else x.shape[axis]], axis)


@kernel("Unique", optional_outputs=True)
def unique(x: Array, sorted: int, axis: int | None = None) -> Result:
    if axis is None:
        x, axis = x.reshape(-1), 0
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)  # numbers, also for strings
    _, firsts, places, counts = np.unique(ranks, True, True, True, axis)
    order = np.arange(len(firsts)) if sorted else firsts.argsort()
    numbers = firsts[order], order.argsort()[places.reshape(-1)], counts[order]
    return x.take(firsts[order], axis), *(array.astype(np.int64) for array in numbers)


@kernel("OneHot")
def one_hot(indices: Array, depth: Array, values: Array, axis: int) -> Result:
    count = int(depth.item())
    hot = np.expand_dims(indices.astype(np.int64), axis)
    is_on = np.where(hot < 0, hot + count, hot) == along(np.arange(count), axis, hot.ndim)
    return values[is_on.astype(np.intp)]


@kernel("TopK")
def top_k(x: Array, k: Array | int, axis: int, largest: int = 1, sorted: int = 1) -> Result:
    if largest:  # among equal values, the lower index still comes first
        order = x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)
    else:
        order = x.argsort(axis, kind="stable")
    indices = order.take(np.arange(np.asarray(k).item()), axis).astype(np.int64, copy=False)
    return np.take_along_axis(x, indices, axis), indices
