"""Recipes for the operators that resize, sample or fold images, or pick boxes."""

import math
from typing import Any

import numpy as np

from armnn.ir.graph import Array
from armnn.testing.generation.recipes import FLOATS, WIDE_FLOATS, recipe
from armnn.testing.generation.sketch import Sketch


@recipe("Resize Upsample", types=f"{FLOATS} int32 int8 uint8")
def _resize(draw: Sketch) -> None:
    modes = ["nearest"]
    if draw.dtype.kind not in "iu":  # how an interpolated integer is rounded is left open
        modes += ["linear", "linear", *["cubic"] * (draw.opset >= 11)]
    mode = draw.optional(*modes)
    is_nearest = mode in (None, "nearest")
    # For "nearest" the coordinates are exact, so that no rounding error decides.
    factors = [2, 1, 4] + [1.5, 3, 2.25] * (not is_nearest)
    factors += ([0.5] + [0.75] * (not is_nearest)) * (draw.op == "Resize")
    shape = (draw.size(most=2), draw.size(most=3), *(draw.size(4, most=11) for _ in range(2)))
    scales = np.array([1, 1, draw.choice(factors), draw.choice(factors)], np.float32)
    if draw.opset < 11:
        draw.layer(draw.tensor(shape), mode=mode, scales=scales)
        return
    attributes = _interpolation(draw, mode, is_nearest)
    axes = [2, 3] if draw.offers("axes") and draw.chance() else None
    chosen = axes or [0, 1, 2, 3]
    omitted = np.zeros(0, np.float32) if draw.opset < 13 else None
    roi, sizes = omitted, None
    if attributes["coordinate_transformation_mode"] == "tf_crop_and_resize":
        corners = np.array([[0, 0, 0.13, -0.21], [1, 1, 0.87, 1.19]], np.float32)
        roi, attributes["antialias"] = corners[:, chosen].ravel(), None
        attributes["extrapolation_value"] = draw.optional(1.0)
    if roi is not omitted or draw.chance():
        sizes = np.array([*shape[:2], *(draw.choice([8, 2, 16]) for _ in range(2))])[chosen]
    given = scales[chosen] if sizes is None else omitted
    draw.layer(draw.tensor(shape), roi=roi, scales=given, sizes=sizes, axes=axes, **attributes)


def _interpolation(draw: Sketch, mode: str | None, is_nearest: bool) -> dict[str, Any]:
    transforms = ["asymmetric", "pytorch_half_pixel", "half_pixel"]
    attributes: dict[str, Any] = {"mode": mode}
    if is_nearest:
        transforms += ["tf_half_pixel_for_nn"] * (draw.opset < 13)
        attributes["nearest_mode"] = draw.optional("floor", "ceil", "round_prefer_ceil")
    else:
        transforms += ["align_corners", "tf_crop_and_resize"]
        transforms += ["half_pixel_symmetric"] * (draw.opset >= 19)
        attributes["antialias"] = 1 if draw.offers("antialias") and draw.chance(0.3) else None
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": draw.optional(-0.5), "exclude_outside": draw.optional(1)}
    return attributes | {"coordinate_transformation_mode": draw.optional(*transforms)}


def _regions(draw: Sketch, count: int) -> tuple[Array, Array]:
    """Return for each region the number of its image, and its corners."""
    draw.style = "uniform"  # no corner is on the border between two pixels
    corners = np.sort(draw.tensor((count, 2, 2), -1, 9), axis=1).reshape(count, 4)
    return draw.tensor((count,), 0, 1, dtype=np.int64), corners


@recipe("MaxRoiPool", types=WIDE_FLOATS)
def _max_roi_pool(draw: Sketch) -> None:
    images, corners = _regions(draw, 3)
    draw.layer(
        draw.tensor((2, 2, 7, 8)),
        np.column_stack([images.astype(draw.dtype), corners]),
        pooled_shape=[draw.integer(1, 3), draw.integer(1, 3)],
        spatial_scale=draw.optional(0.5),
    )


@recipe("RoiAlign", types=WIDE_FLOATS)
def _roi_align(draw: Sketch) -> None:
    images, corners = _regions(draw, 2)
    draw.layer(
        draw.tensor((2, 2, 7, 8)),
        corners,
        images,
        output_height=draw.integer(1, 2),
        output_width=2,
        mode=draw.optional("max"),
        sampling_ratio=draw.optional(2, 1),
        spatial_scale=draw.optional(0.5),
        coordinate_transformation_mode=draw.optional("output_half_pixel"),
    )


@recipe("GridSample", types="float")
def _grid_sample(draw: Sketch) -> None:
    draw.style = "uniform"
    draw.layer(
        draw.tensor((1, 2, 4, 5)),
        draw.tensor((1, 2, 3, 2), -2, 2),
        mode=draw.optional("nearest", "bicubic" if draw.opset < 20 else "cubic"),
        padding_mode=draw.optional("border", "reflection"),
        align_corners=draw.optional(1),
    )


@recipe("AffineGrid", types="float")
def _affine_grid(draw: Sketch) -> None:
    sizes = [draw.integer(2, 4) for _ in range(draw.integer(2, 3))]
    theta = draw.tensor((2, len(sizes), len(sizes) + 1))
    draw.layer(theta, size=[2, 1, *sizes], align_corners=draw.optional(1))


@recipe("DeformConv", types="float")
def _deform_conv(draw: Sketch) -> None:
    groups, offset_groups, pad = draw.integer(1, 2), draw.integer(1, 2), draw.integer(0, 1)
    stride, taps = draw.integer(1, 2), draw.integer(1, 2)
    side = (5 + 2 * pad - taps) // stride + 1
    samples = offset_groups * taps**2
    draw.layer(
        draw.tensor((1, 2, 5, 5)),
        draw.tensor((4, 2 // groups, taps, taps), -1, 1),
        draw.tensor((1, 2 * samples, side, side), -2, 2),
        draw.optional(draw.tensor((4,))),
        draw.optional(draw.tensor((1, samples, side, side), 0, 1)),
        group=groups,
        offset_group=offset_groups,
        pads=[pad] * 4,
        strides=[stride] * 2,
    )


@recipe("MaxUnpool")
def _max_unpool(draw: Sketch) -> None:
    shape = (1, 2, 2, 2)
    draw.layer(
        draw.tensor(shape),
        draw.distinct_indices((8,), 18, 0).reshape(shape),
        output_shape=draw.optional([1, 2, 5, 5]),
        kernel_shape=[2, 2],
        strides=draw.choice([[2, 2], [1, 3]]),
        pads=draw.optional([0, 1, 0, 0]),
    )


@recipe("Col2Im", types=WIDE_FLOATS)
def _col2im(draw: Sketch) -> None:
    image = [draw.integer(5, 6), draw.integer(5, 6)]
    block, strides, dilations = ([draw.integer(1, 2), draw.integer(1, 2)] for _ in range(3))
    pads = [draw.integer(0, 1) for _ in range(4)]
    room = np.add(pads[:2], pads[2:]) + image - np.subtract(block, 1) * dilations - 1
    x = draw.tensor((2, 2 * math.prod(block), int(np.prod(room // strides + 1))))
    draw.layer(
        x, image_shape=image, block_shape=block, strides=strides, dilations=dilations, pads=pads
    )


@recipe("NonMaxSuppression")
def _non_max_suppression(draw: Sketch) -> None:
    draw.style = "uniform"  # equal scores have no defined order
    draw.layer(
        draw.tensor((2, 6, 4), 0, 5),
        draw.tensor((2, 2, 6), 0, 1),
        max_output_boxes_per_class=draw.optional([1], [3], [5]),
        iou_threshold=draw.optional(np.array([0.3], np.float32)),
        score_threshold=draw.optional(np.array([0.4], np.float32)),
        center_point_box=draw.optional(1),
    )
