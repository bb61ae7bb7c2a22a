"""Random layers of neural networks."""

import numpy as np

from tests.reference.generation import int64, recipe


@recipe("MatMul")
def _matmul(d):
    smallest = 1 if d.dtype.kind == "u" else 0  # ONNX Runtime fails on empty unsigned matrices
    batch, (m, k, n) = d.shape(max_rank=2, empty=False), d.integers(3, smallest, 4)
    a = d.choice([k], [m, k], [*d.broadcastable(batch), m, k])
    b = d.choice([k], [k, n], [*d.broadcastable(batch), k, n])
    return [d.tensor(a), d.tensor(b)], {}


@recipe("Gemm")
def _gemm(d):
    (m, k, n), trans_a, trans_b = d.integers(3, 1, 4), d.flag(), d.flag()
    c = d.tensor(d.broadcastable([m, n]))
    a, b = d.tensor([k, m] if trans_a else [m, k]), d.tensor([n, k] if trans_b else [k, n])
    return [a, b, c if d.opset < 11 else d.maybe(c)], {
        "transA": trans_a,
        "transB": trans_b,
        "alpha": d.maybe(2.0),
        "beta": d.choice(None, 0.0, -3.0),
    }


def _geometry(d, dilates=True):
    """Return spatial sizes, and the attributes of a window that fits them."""
    rank = d.integer(1, 3)
    taps, auto_pad = (
        d.integers(rank, 1, 3),
        d.choice(None, None, "VALID", "SAME_UPPER", "SAME_LOWER"),
    )
    is_same = auto_pad in ("SAME_UPPER", "SAME_LOWER")
    # With SAME, ONNX Runtime takes no dilations, and shifts windows that leave gaps.
    strides = [d.integer(1, size if is_same else 3) for size in taps]
    pads = [d.integer(0, size - 1) for size in taps * 2]
    return d.integers(rank, 5, 8), {
        "kernel_shape": taps,
        "auto_pad": auto_pad,
        "strides": d.maybe(strides),
        "pads": None if auto_pad else d.maybe(pads),
        "dilations": d.maybe(d.integers(rank, 1, 2)) if dilates and not is_same else None,
    }


def _convolution(d):
    """Return the shapes of an input and of weights, and the attributes."""
    (sizes, attributes), (group, channels, features) = _geometry(d), d.integers(3, 1, 3)
    taps = attributes["kernel_shape"]
    attributes |= {"group": group, "kernel_shape": d.maybe(taps)}
    x = [d.choice(1, 2, 2, 0 if d.op == "Conv" else 1), group * channels, *sizes]
    return x, [group * features, channels, *taps], attributes


@recipe("Conv")
def _conv(d):
    x, weights, attributes = _convolution(d)
    return [d.tensor(x), d.tensor(weights), d.maybe(d.tensor(weights[:1]))], attributes


@recipe("ConvTranspose")
def _conv_transpose(d):
    x, (features, _, *taps), attributes = _convolution(d)
    strides = attributes["strides"] or [1] * len(taps)
    if attributes["auto_pad"] in (None, "VALID"):
        attributes["output_padding"] = d.maybe([d.integer(0, stride - 1) for stride in strides])
    if attributes["auto_pad"] != "VALID" and not attributes["pads"] and d.chance(0.3):
        sides = zip(x[2:], strides, taps, strict=True)
        attributes["output_shape"] = [(n - 1) * s + d.integer(1, k) for n, s, k in sides]
    weights = d.tensor([x[1], features // attributes["group"], *taps])
    return [d.tensor(x), weights, d.maybe(d.tensor([features]))], attributes


@recipe("AveragePool LpPool MaxPool")
def _pool(d):
    sizes, attributes = _geometry(d)
    d.output_count = d.integer(1, len(d.schema.outputs))
    # ONNX Runtime fails ONNX's own case of a dilated average that ceil_mode lets overhang.
    is_dilated_average = d.schema.name == "AveragePool" and attributes["dilations"]
    return [d.tensor([*d.integers(2, 1, 2), *sizes])], attributes | {
        "ceil_mode": None if attributes["auto_pad"] or is_dilated_average else d.flag(),
        "count_include_pad": d.flag(),
        "storage_order": d.flag(),
        "p": d.choice(None, 1, 3),
    }


@recipe("GlobalAveragePool GlobalLpPool GlobalMaxPool")
def _global_pool(d):
    return [d.tensor(d.shape(3, 5, empty=False))], {"p": d.choice(None, 1, 3)}


def _regions(d, count):
    corners = np.sort(d.tensor([count, 2, 2], low=-1, high=9), axis=1).reshape(count, 4)
    return d.tensor([count], np.int64, 0, 1), corners


@recipe("MaxRoiPool")
def _max_roi_pool(d):
    images, corners = _regions(d, 3)
    regions = np.column_stack([images.astype(d.dtype), corners])
    attributes = {"pooled_shape": d.integers(2, 1, 3), "spatial_scale": d.maybe(0.5)}
    return [d.tensor([2, 2, 7, 8]), regions], attributes


@recipe("RoiAlign")
def _roi_align(d):
    images, corners = _regions(d, 2)
    return [d.tensor([2, 2, 7, 8]), corners, images], {
        "output_height": d.integer(1, 2),
        "output_width": 2,
        "mode": d.maybe("max"),
        "sampling_ratio": d.maybe(2),
        "spatial_scale": d.maybe(0.5),
        "coordinate_transformation_mode": d.maybe("output_half_pixel"),
    }


@recipe("GridSample")
def _grid_sample(d):
    d.dtype = np.dtype(np.float32)
    return [d.tensor([1, 2, 4, 5]), d.tensor([1, 2, 3, 2], low=-2, high=2)], {
        "mode": d.choice(None, "nearest", "bicubic" if d.opset < 20 else "cubic"),
        "padding_mode": d.choice(None, "border", "reflection"),
        "align_corners": d.flag(),
    }


@recipe("BatchNormalization")
def _batch_normalization(d):
    shape, spatial = d.shape(min_rank=2, empty=False), d.flag() if d.opset < 9 else None
    each = shape[1:] if spatial == 0 else shape[1:2]
    statistics = [d.tensor(each), d.tensor(each), d.tensor(each), d.tensor(each, low=0.5)]
    return [d.tensor(shape), *statistics], {"epsilon": d.maybe(0.1), "spatial": spatial}


@recipe("GroupNormalization InstanceNormalization")
def _channel_normalization(d):
    x = d.tensor([2, 6, *d.integers(d.integer(1, 2), 3, 4)])
    attributes = {"epsilon": d.maybe(0.1), "num_groups": d.choice(1, 2, 6)}
    return [x, d.tensor([6]), d.tensor([6])], attributes


@recipe("LayerNormalization RMSNormalization")
def _layer_normalization(d):
    shape = d.integers(d.integer(1, 3), 3, 4)
    axis, d.output_count = d.axis(len(shape)), d.integer(1, len(d.schema.outputs))
    bias = d.maybe(d.tensor(shape[axis:])) if d.op == "LayerNormalization" else None
    return [d.tensor(shape), d.tensor(shape[axis:]), bias], {"axis": axis, "epsilon": d.maybe(0.1)}


@recipe("LRN")
def _lrn(d):
    attributes = {name: d.maybe(0.5) for name in ("alpha", "beta", "bias")}
    return [d.tensor([d.integer(1, 3), 6, 2, 3])], {**attributes, "size": d.choice(1, 3, 5)}


@recipe("Resize Upsample")
def _resize(d):
    sizes = d.integers(2, 3, 7)
    x, mode = (
        d.tensor([1, 2, *sizes]),
        d.choice("nearest", "linear") if d.dtype.kind == "f" else None,
    )
    factors = [1.0, 1.5, 2.0, 2.25, 3.0] + [0.5, 0.75] * 2 * (d.op == "Resize")
    scales = [1.0, 1.0, d.choice(*factors), d.choice(*factors)]
    if d.opset < 11:
        return [x], {"mode": mode, "scales": scales if d.opset < 9 else np.float32(scales)}

    transformations = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    transformations += ["tf_crop_and_resize"] + ["half_pixel_symmetric"] * (d.opset >= 19)
    transformations += ["tf_half_pixel_for_nn"] * (d.opset < 13 and mode != "linear")
    transformation = d.choice(*transformations)
    mode = d.choice(mode, "cubic") if mode == "linear" else mode
    omitted = np.float32([]) if d.opset < 13 else None
    crops = transformation == "tf_crop_and_resize"
    roi = np.float32([0, 0, 0.13, -0.21, 1, 1, 0.87, 1.19]) if crops else omitted
    # Sizes that are powers of two keep the positions exact, so that ties round the same way.
    by_sizes = [omitted, int64([1, 2, *(d.choice(2, 8, 16) for _ in sizes)])]
    return [x, roi, *(by_sizes if crops or d.chance() else [np.float32(scales)])], {
        "mode": mode,
        "coordinate_transformation_mode": transformation,
        "nearest_mode": d.choice(None, "round_prefer_ceil", "floor", "ceil"),
        "cubic_coeff_a": d.maybe(-0.5),
        "exclude_outside": d.flag() if mode == "cubic" else None,
        "extrapolation_value": d.maybe(1.0),
        "antialias": d.flag() if mode in ("linear", "cubic") and not crops else None,
    }


@recipe("GRU LSTM RNN")
def _recurrent(d):
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[d.op]
    steps, batch, width, hidden = d.integers(4, 1, 3)
    direction = d.choice("forward", "reverse", "bidirectional")
    count = 1 + (direction == "bidirectional")
    d.output_count = d.integer(1, len(d.schema.outputs))

    def small(*shape):
        return d.tensor(shape, low=-1, high=1)

    inputs = [
        small(steps, batch, width),
        small(count, gates * hidden, width),
        small(count, gates * hidden, hidden),
        d.maybe(small(count, 2 * gates * hidden)),
        d.maybe(d.tensor([batch], np.int32, 1, steps)),
        d.maybe(small(count, batch, hidden)),
        d.maybe(small(count, batch, hidden)),
        d.maybe(small(count, 3 * hidden)),
    ]
    names = ("Relu", "Tanh", "Sigmoid", "Softsign", "HardSigmoid", "Affine", "ScaledTanh")
    activations = d.maybe([d.choice(*names) for _ in range(count * functions)])
    return inputs[: len(d.schema.inputs)], {
        "hidden_size": hidden,
        "direction": direction,
        "activations": activations,
        "activation_alpha": activations and [0.5] * len(activations),
        "activation_beta": activations and [0.25] * len(activations),
        "clip": d.maybe(0.7),
        "linear_before_reset": d.flag(),
        "input_forget": d.flag(),
    }


def _scale(d, shape=()):
    return d.tensor(shape, np.float32, 0.02, 0.1)


@recipe("DequantizeLinear QuantizeLinear")
def _quantize(d):
    shape = d.shape(min_rank=2, empty=False)
    axis, dtype = d.axis(len(shape)), d.choice(np.int8, np.uint8)
    each, block_size = [shape[axis]] if d.opset >= 13 and d.chance() else [], None
    if d.opset >= 21 and d.chance():
        each, block_size = list(shape), 2
        each[axis] = (shape[axis] + 1) // 2
    x = (
        d.tensor(shape, np.float32, -9, 9)
        if d.op == "QuantizeLinear"
        else d.quantized(shape, dtype)
    )
    inputs = [x, _scale(d, each), d.maybe(d.quantized(each, dtype))]
    return inputs, {"axis": axis, "block_size": block_size}


@recipe("DynamicQuantizeLinear")
def _quantize_dynamically(d):
    d.output_count = 3
    low, high = d.choice((-5, 5), (1, 2), (-3, -1), (0, 0))
    return [d.tensor(d.shape(empty=False), low=low, high=high)], {}


def _quantized_operands(d, x_shape, weights_shape, features):
    """Unsigned, since without VNNI ONNX Runtime saturates the products of mixed signs."""
    each = d.choice([], [features])
    x = [d.quantized(x_shape, np.uint8), _scale(d), d.quantized([], np.uint8)]
    zero_point = np.full(each, d.integer(0, 255), np.uint8)
    weights = [d.quantized(weights_shape, np.uint8), _scale(d, each), zero_point]
    return [*x, *weights, d.tensor([], np.float32, 0.4, 2), d.quantized([], np.uint8)]


@recipe("MatMulInteger QLinearMatMul")
def _quantized_matmul(d):
    m, k, n = d.integer(1, 3), d.choice(3, 400), d.integer(1, 3)
    operands = _quantized_operands(d, [*d.shape(max_rank=1, empty=False), m, k], [k, n], n)
    a, _, a_zero, b, _, b_zero, *_ = operands
    return operands if d.op == "QLinearMatMul" else [a, b, d.maybe(a_zero), d.maybe(b_zero)], {}


@recipe("ConvInteger QLinearConv")
def _quantized_conv(d):
    x_shape, weights_shape, attributes = _convolution(d)
    operands = _quantized_operands(d, x_shape, weights_shape, weights_shape[0])
    if d.op == "QLinearConv":
        return [*operands, d.maybe(d.tensor(weights_shape[:1], np.int32, -999, 999))], attributes
    x, _, x_zero, weights, *_ = operands
    return [x, weights, d.maybe(x_zero), d.maybe(d.quantized([], np.uint8))], attributes
