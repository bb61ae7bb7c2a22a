"""Recipes for convolution, pooling and normalization."""

from typing import Any

import numpy as np

from armnn.testing.generation.draw import Shape
from armnn.testing.generation.recipes import recipe
from armnn.testing.generation.sketch import Sketch


def _spatial_rank(draw: Sketch) -> int:
    return draw.choice([2, 2, 2, 2, 1, 3])


def _batch(draw: Sketch) -> int:
    return draw.size(may_be_empty=True, most=3)


def _window(draw: Sketch) -> tuple[Shape, dict[str, Any]]:
    """Return an image size and a window's attributes, such that each window meets the image."""
    rank = _spatial_rank(draw)

    def sizes(*options: int) -> list[int]:
        return [draw.choice(options) for _ in range(rank)]

    kernel = sizes(1, 2, 3, 3, 5 if rank < 3 else 2)
    strides = sizes(1, 2, 2, 3) if draw.chance() else None
    dilations = sizes(1, 2) if draw.offers("dilations") and draw.chance(0.3) else None
    padding = draw.choice([None, "pads", "pads", "pads", "SAME_UPPER", "SAME_LOWER", "VALID"])
    pads = [draw.integer(0, size - 1) for size in kernel * 2] if padding == "pads" else None
    if strides and padding in ("SAME_UPPER", "SAME_LOWER"):  # else the padding comes out negative
        strides = list(map(min, strides, kernel))
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilations or [1] * rank, strict=True)]
    image = tuple(span + draw.size(0, most=[60, 18, 4][rank - 1]) for span in spans)
    return image, {
        "kernel_shape": kernel,
        "strides": strides,
        "dilations": dilations,
        "pads": pads,
        "auto_pad": None if padding == "pads" else padding,
    }


def convolution(draw: Sketch) -> tuple[Shape, Shape, dict[str, Any]]:
    """Return the shapes of the image and of the weights, and the attributes."""
    image, attributes = _window(draw)
    groups = draw.choice([1, 1, 1, 2, 3])
    inputs, outputs = draw.size(most=9 // groups), draw.size(most=20 // groups)
    weights = (outputs * groups, inputs, *attributes["kernel_shape"])
    attributes["group"] = groups if groups > 1 else None
    if not draw.chance():
        del attributes["kernel_shape"]
    return (_batch(draw), inputs * groups, *image), weights, attributes


@recipe("Conv")
def _conv(draw: Sketch) -> None:
    image, weights, attributes = convolution(draw)
    bias = draw.tensor(weights[:1]) if draw.chance() else None
    draw.layer(draw.tensor(image), draw.tensor(weights, -1, 1), bias, **attributes)


@recipe("ConvTranspose")
def _conv_transpose(draw: Sketch) -> None:
    rank, groups = _spatial_rank(draw), draw.choice([1, 1, 2])
    inputs, outputs = draw.size(most=5) * groups, draw.size(most=5)
    kernel = [draw.integer(1, 3) for _ in range(rank)]
    strides = [draw.integer(1, 3) for _ in range(rank)]
    image = [draw.size(3, most=7) for _ in range(rank)]
    attributes: dict[str, Any] = {}
    padding = draw.choice([None, "pads", "pads", "VALID", "SAME_UPPER", "SAME_LOWER", "shape"])
    if padding in (None, "pads", "VALID"):
        attributes["dilations"] = [draw.integer(1, 2) for _ in kernel] if draw.chance(0.3) else None
        if draw.chance(0.3):
            attributes["output_padding"] = [draw.integer(0, stride - 1) for stride in strides]
    else:  # a longer stride would make the padding negative
        strides = list(map(min, strides, kernel))
    if padding == "pads":
        attributes["pads"] = [draw.integer(0, size - 1) for size in kernel * 2]
    elif padding == "shape":
        sides = zip(image, strides, kernel, strict=True)
        attributes["output_shape"] = [(n - 1) * s + draw.integer(1, k) for n, s, k in sides]
    else:
        attributes["auto_pad"] = padding
    draw.layer(
        draw.tensor((draw.size(most=2), inputs, *image)),
        draw.tensor((inputs, outputs, *kernel), -1, 1),
        draw.tensor((outputs * groups,)) if draw.chance() else None,
        group=groups,
        strides=strides,
        **attributes,
    )


def _may_round_up(draw: Sketch, image: Shape, attributes: dict[str, Any]) -> bool:
    """Tell whether `ceil_mode` adds no window that starts in the padding, or ONNX drops it."""
    rank = len(image)
    pads = attributes["pads"] or [0] * 2 * rank
    for axis, size in enumerate(image):
        stride = (attributes["strides"] or [1] * rank)[axis]
        dilation = (attributes["dilations"] or [1] * rank)[axis]
        room = size + pads[axis] + pads[rank + axis] - 1
        room -= (attributes["kernel_shape"][axis] - 1) * dilation
        if -(-room // stride) * stride >= size + pads[axis] and draw.opset < 22:
            return False
    return attributes["auto_pad"] is None


@recipe("MaxPool AveragePool LpPool")
def _pool(draw: Sketch) -> None:
    image, attributes = _window(draw)
    shape = (_batch(draw), draw.size(most=18), *image)
    if _may_round_up(draw, image, attributes) and draw.chance(0.4):
        attributes["ceil_mode"] = 1
    # Engines differ on how to count the taps of a dilated window that hangs over the padding.
    if not (attributes.get("ceil_mode") and attributes["dilations"]):
        attributes["count_include_pad"] = draw.optional(1)
    if draw.op != "MaxPool":
        draw.layer(draw.tensor(shape), p=draw.optional(1, 3), **attributes)
    elif draw.opset >= 8 and draw.dtype.itemsize >= 4 and draw.chance(0.2):
        x = draw.spread(shape)  # ties have no defined index
        draw.layer(x, outputs=2, storage_order=draw.optional(1), **attributes)
    else:
        # Only a window of negative values shows whether the padding takes part.
        high = -1 if draw.dtype.kind != "u" and draw.chance() else 9
        draw.layer(draw.tensor(shape, -9, high), **attributes)


def _image(draw: Sketch, least: int = 1) -> Shape:
    rank = _spatial_rank(draw)
    sizes = [draw.size(least, most=[40, 9, 4][rank - 1]) for _ in range(rank)]
    return (draw.size(most=3), draw.size(most=18), *sizes)


@recipe("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def _global_pool(draw: Sketch) -> None:
    draw.layer(draw.tensor(_image(draw)), p=draw.optional(1, 3))


def _epsilon(draw: Sketch) -> float | None:
    return draw.optional(0.5, 0.01)


@recipe("BatchNormalization")
def _batch_normalization(draw: Sketch) -> None:
    shape = _image(draw)[: 2 if draw.chance(0.1) else None]
    spatial = draw.optional(0) if draw.offers("spatial") else None
    each = shape[1:2] if spatial is None else shape[1:]
    statistics = [*(draw.tensor(each) for _ in range(3)), draw.tensor(each, 0.5, 3)]
    draw.layer(draw.tensor(shape), *statistics, epsilon=_epsilon(draw), spatial=spatial)


# These divide by a deviation. Over few or similar values, that only magnifies rounding errors.


@recipe("InstanceNormalization")
@recipe("GroupNormalization", since=21)
def _channel_normalization(draw: Sketch) -> None:
    batch, channels, *image = _image(draw, least=4)
    groups = draw.integer(1, 3)
    channels = min(channels, 6) * groups
    scale, bias = draw.tensor((channels,)), draw.tensor((channels,))
    x = draw.spread((batch, channels, *image))
    draw.layer(x, scale, bias, num_groups=groups, epsilon=_epsilon(draw))


@recipe("LayerNormalization RMSNormalization")
def _layer_normalization(draw: Sketch) -> None:
    shape = (*(min(size, 4) for size in draw.shape(0, 3, may_be_empty=False)), draw.size(6))
    axis = draw.axis(len(shape)) if draw.chance() else None
    normalized = shape[-1 if axis is None else axis :]
    data = [draw.spread(shape), draw.tensor(normalized)]
    if draw.offers("B") and draw.chance():
        data.append(draw.tensor(normalized))
    outputs = 3 if draw.offers("B") and draw.dtype == np.float32 and draw.chance(0.2) else 1
    draw.layer(*data, axis=axis, epsilon=_epsilon(draw), outputs=outputs)


@recipe("LpNormalization")
def _lp_normalization(draw: Sketch) -> None:
    shape = draw.shape(1, 4, may_be_empty=False)
    x = draw.tensor(shape, *draw.choice([(0.5, 3), (-3, -0.5)]))
    draw.layer(x, axis=draw.axis(len(shape)) if draw.chance() else None, p=draw.optional(1))


@recipe("MeanVarianceNormalization", types="float")
def _mean_variance_normalization(draw: Sketch) -> None:
    # ONNX's own shape inference fails where the default is left out.
    draw.layer(draw.spread((3, 4, 3, 3)), axes=draw.choice([[0, 2, 3], [1, 2], [0, 1, 2, 3]]))


@recipe("LRN")
def _lrn(draw: Sketch) -> None:
    draw.layer(
        draw.tensor(tuple(draw.size(most=7) for _ in range(4))),
        size=draw.choice([3, 1, 5]),
        alpha=draw.optional(0.5),
        beta=draw.optional(0.5),
        bias=draw.optional(2.0),
    )
