"""Recipes for convolution, pooling, normalization, resizing and quantization."""

from typing import Any

import numpy as np

from armnn.graph import Array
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


def _convolution(draw: Sketch) -> tuple[Shape, Shape, dict[str, Any]]:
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
    image, weights, attributes = _convolution(draw)
    bias = draw.tensor(weights[:1]) if draw.chance() else None
    draw.layer(draw.tensor(image), draw.tensor(weights, -1, 1), bias, **attributes)


@recipe("ConvTranspose")
def _conv_transpose(draw: Sketch) -> None:
    rank, groups = _spatial_rank(draw), draw.choice([1, 1, 2])
    inputs, outputs = draw.size(most=5) * groups, draw.size(most=5)
    kernel = [draw.integer(1, 3) for _ in range(rank)]
    strides = [draw.integer(1, 3) for _ in range(rank)]
    x = draw.tensor((draw.size(most=2), inputs, *(draw.size(3, most=7) for _ in range(rank))))
    draw.layer(
        x,
        draw.tensor((inputs, outputs, *kernel), -1, 1),
        draw.tensor((outputs * groups,)) if draw.chance() else None,
        group=groups,
        strides=strides,
        dilations=[draw.integer(1, 2) for _ in kernel] if draw.chance(0.3) else None,
        pads=[draw.integer(0, size - 1) for size in kernel * 2] if draw.chance() else None,
        output_padding=[draw.integer(0, s - 1) for s in strides] if draw.chance(0.3) else None,
    )


def _may_round_up(image: Shape, attributes: dict[str, Any]) -> bool:
    """Tell whether `ceil_mode` adds no window that starts in the padding: opsets differ on it."""
    rank = len(image)
    pads = attributes["pads"] or [0] * 2 * rank
    for axis, size in enumerate(image):
        stride = (attributes["strides"] or [1] * rank)[axis]
        dilation = (attributes["dilations"] or [1] * rank)[axis]
        room = size + pads[axis] + pads[rank + axis] - 1
        room -= (attributes["kernel_shape"][axis] - 1) * dilation
        if -(-room // stride) * stride >= size + pads[axis]:
            return False
    return attributes["auto_pad"] is None


@recipe("MaxPool AveragePool LpPool")
def _pool(draw: Sketch) -> None:
    image, attributes = _window(draw)
    shape = (_batch(draw), draw.size(most=18), *image)
    if _may_round_up(image, attributes) and draw.chance(0.4):
        attributes["ceil_mode"] = 1
    else:
        attributes["count_include_pad"] = draw.optional(1)
    if draw.op != "MaxPool":
        draw.layer(draw.tensor(shape), p=draw.optional(1, 3), **attributes)
    elif draw.opset >= 8 and draw.dtype.itemsize >= 4 and draw.chance(0.2):
        draw.layer(draw.spread(shape), outputs=2, **attributes)  # ties have no defined index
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


@recipe("BatchNormalization", since=9)
def _batch_normalization(draw: Sketch) -> None:
    shape = _image(draw)[: 2 if draw.chance(0.1) else None]
    scale, bias, mean = (draw.tensor(shape[1:2]) for _ in range(3))
    variance = draw.tensor(shape[1:2], 0.5, 3)
    draw.layer(draw.tensor(shape), scale, bias, mean, variance, epsilon=_epsilon(draw))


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


@recipe("LRN")
def _lrn(draw: Sketch) -> None:
    draw.layer(
        draw.tensor(tuple(draw.size(most=7) for _ in range(4))),
        size=draw.choice([3, 1, 5]),
        alpha=draw.optional(0.5),
        beta=draw.optional(0.5),
        bias=draw.optional(2.0),
    )


@recipe("Resize", since=13, floats_only=True)
def _resize(draw: Sketch) -> None:
    mode = draw.optional("nearest", "linear", "linear", "cubic")
    transforms = ["asymmetric", "pytorch_half_pixel", "half_pixel"]
    # Whole output sizes, and for "nearest" exact coordinates, so that no rounding error decides.
    factors = [2, 1, 0.5, 4]
    attributes: dict[str, Any] = {"mode": mode}
    if mode in (None, "nearest"):
        attributes["nearest_mode"] = draw.optional("floor", "ceil", "round_prefer_ceil")
    else:
        transforms.append("align_corners")
        factors += [1.5, 3]
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": draw.optional(-0.5), "exclude_outside": draw.optional(1)}
    attributes["coordinate_transformation_mode"] = draw.optional(*transforms)
    shape = (draw.size(most=2), draw.size(most=3), *(2 * draw.size(2, most=6) for _ in range(2)))
    scales = np.array([1, 1, draw.choice(factors), draw.choice(factors)], np.float32)
    sizes = (scales * shape).astype(np.int64)
    if draw.offers("axes") and draw.chance():
        attributes["axes"], scales, sizes = [2, 3], scales[2:], sizes[2:]
    attributes |= {"sizes": sizes} if draw.chance() else {"scales": scales}
    draw.layer(draw.tensor(shape), **attributes)


def _quantized(draw: Sketch, shape: Shape, dtype: Any, bound: int = 255) -> Array:
    limits = np.iinfo(dtype)
    return draw.tensor(shape, max(-bound, limits.min), min(bound, limits.max), dtype=dtype)


def _scale(draw: Sketch, shape: Shape = ()) -> Array:
    """Return powers of two, by which division is exact, so that the rounding of ties shows."""
    return np.asarray(2.0 ** draw.tensor(shape, -4, 1, dtype=np.int64), np.float32)


def _per_axis(draw: Sketch, shape: Shape) -> tuple[int | None, Shape]:
    """Return the axis of the scales, if there is one, and their shape."""
    if shape and draw.offers("axis") and draw.chance():
        axis = draw.axis(len(shape))
        return axis, (shape[axis],)
    return None, ()


@recipe("QuantizeLinear")
def _quantize(draw: Sketch) -> None:
    shape = draw.shape(0, 4, may_be_empty=False)
    axis, scales = _per_axis(draw, shape)
    dtype = draw.optional(np.uint8, np.int8, *[np.int16, np.uint16] * (draw.opset >= 21))
    zero_point = None if dtype is None else _quantized(draw, scales, dtype, 20)
    x = draw.tensor(shape, -20, 20, dtype=np.float32, extremes=[1e4, -1e4, 300])
    draw.layer(x, _scale(draw, scales), zero_point, axis=axis)


@recipe("DequantizeLinear")
def _dequantize(draw: Sketch) -> None:
    shape = draw.shape(0, 4, may_be_empty=False)
    axis, scales = _per_axis(draw, shape)
    has_zero_point = draw.dtype.itemsize < 4 and draw.chance(0.7)
    zero_point = _quantized(draw, scales, draw.dtype) if has_zero_point else None
    scale = draw.tensor(scales, 0.1, 2, dtype=np.float32)
    draw.layer(_quantized(draw, shape, draw.dtype), scale, zero_point, axis=axis)


@recipe("DynamicQuantizeLinear")
def _dynamic_quantize(draw: Sketch) -> None:
    draw.style = "uniform"  # halves would land on ties, after a division that is not exact
    x = draw.tensor(draw.shape(1, 4, may_be_empty=False), *draw.choice([(-3, 3), (1, 5), (-5, -1)]))
    draw.layer(x, outputs=3)


@recipe("MatMulInteger ConvInteger QLinearMatMul QLinearConv")
def _integer_product(draw: Sketch) -> None:
    draw.style = "uniform"  # the scales are below one half
    attributes: dict[str, Any] = {}
    if "Conv" in draw.op:
        left, right, attributes = _convolution(draw)
    else:
        inner = draw.size()
        left, right = (*draw.choice([(), (2,)]), draw.size(), inner), (inner, draw.size())
    dtypes = draw.dtype, draw.choice([draw.dtype, np.dtype(np.int8)])
    x, w = _quantized(draw, left, dtypes[0]), _quantized(draw, right, dtypes[1])
    x_zero, w_zero = (_quantized(draw, (), dtype, 20) for dtype in dtypes)
    if draw.op.endswith("Integer"):
        draw.layer(x, w, *[x_zero, w_zero][: draw.integer(0, 2)], **attributes)
        return
    x_scale, w_scale = (draw.tensor((), 0.01, 0.03, dtype=np.float32) for _ in range(2))
    y_scale, y_zero = np.array(0.37, np.float32), _quantized(draw, (), draw.dtype, 100)
    data = [x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero]
    if draw.offers("B") and draw.chance():
        data.append(draw.tensor(right[:1], -5000, 5000, dtype=np.int32))
    draw.layer(*data, **attributes)
