"""The uses of Resize that ONNX Runtime gets wrong or cannot run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import armnn

# By mode and rank, the axes that may change size.
_RESIZABLE_AXES = {
    "linear": {2: [{0, 1}], 3: [{0, 1, 2}], 4: [{2, 3}, {1, 2}], 5: [{2, 3, 4}]},
    "cubic": {2: [{0, 1}], 4: [{2, 3}]},
}


def resize_fault(layer: armnn.Layer, dtypes: Sequence[np.dtype[Any] | None]) -> str | None:
    mode = layer.attributes["mode"]
    transformation = layer.attributes.get("coordinate_transformation_mode")
    if transformation == "tf_crop_and_resize":
        return "ONNX Runtime does not crop an axis that keeps its size"
    if transformation == "half_pixel_symmetric" and mode == "nearest":
        return "ONNX Runtime picks the wrong neighbour at exact positions with half_pixel_symmetric"

    source, result = layer.inputs[0], layer.outputs[0]
    if not (source and result and source.shape and result.shape):
        return None
    # A size that is not known counts as kept, or dynamic batches could not be resized at all.
    known = {
        axis: before != after
        for axis, (before, after) in enumerate(zip(source.shape, result.shape, strict=True))
        if isinstance(before, int) and isinstance(after, int)
    }
    scaled = _scaled_axes(layer, len(source.shape))
    if any(known.get(axis) is False for axis in scaled):
        return "ONNX Runtime ignores a scale that leaves the size as it is"
    resized = scaled | {axis for axis, changes in known.items() if changes}
    if mode in _RESIZABLE_AXES:
        choices = _RESIZABLE_AXES[mode].get(len(source.shape), [])
        if not any(resized <= axes for axes in choices):
            return (
                f"ONNX Runtime's {mode} mode cannot resize the axes {sorted(resized)} of {source}"
            )
    return None


def _scaled_axes(layer: armnn.Layer, rank: int) -> set[int]:
    scales = layer.constant(1 if layer.since_version == 10 else 2)
    if scales is None:
        return set()
    axes = layer.attributes.get("axes", range(rank))
    return {axis % rank for axis, scale in zip(axes, scales, strict=False) if scale != 1}
