"""Convolutions, pooling, matrix products, normalization and resizing."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ..tflite.reading import damaged
from .builder import NoOnnxFormError, Value
from .operator import Operator, converts

_SAME = schema.Padding.SAME
_SAME_IN_C = 1  # MediaPipe's options are a C struct, with the C API's numbers for the paddings


def _padding(
    x: Value, is_same: bool, kernel: Sequence[int], strides: Sequence[int]
) -> dict[str, Any]:
    """Return ONNX's attribute. Explicit pads suit more backends, but may need the input's size."""
    if not is_same:
        return {}
    totals = []
    for size, window, stride in zip(x.sizes[2:], kernel, strides, strict=True):
        if size is None and stride > 1 and window > 1:
            return {"auto_pad": "SAME_UPPER"}
        totals.append(max(window - ((size or 1) - 1) % stride - 1, 0))
    return {"pads": [*(total // 2 for total in totals), *(total - total // 2 for total in totals)]}


def _kernel_of(weights: Value) -> list[int]:
    kernel = [size for size in weights.sizes[2:] if size]
    if len(kernel) != weights.rank - 2:
        raise NoOnnxFormError("the size of its weights is unknown")
    return kernel


def _convolve(
    op: Operator, options: Any, order: Sequence[int], strides: list[int], dilations: list[int]
) -> None:
    x, weights = op.real(0, channels_first=True), op.weights(1, order)
    channels = x.sizes[1] or op.input(0).stored_shape[-1]
    kernel = _kernel_of(weights)
    windows = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilations, strict=True)]
    groups, rest = divmod(channels, weights.sizes[1] or channels)
    if rest or (weights.sizes[0] or groups) % groups:
        raise damaged(f"the weights of its {op} do not fit an input of {channels} channels")
    y = op.build(
        "Conv",
        x,
        weights,
        op.bias(2, x, weights),
        kernel_shape=kernel,
        strides=op.positive(*strides),
        dilations=op.positive(*dilations),
        group=groups,
        **_padding(x, options.padding == _SAME, windows, strides),
    )
    op.allow_rounded_input(weights=1)
    op.result(y, True, options.fusedActivationFunction)


@converts("CONV_2D", "DEPTHWISE_CONV_2D")
def _conv_2d(op: Operator) -> None:
    is_depthwise = op.name != "CONV_2D"
    options = op.options("DepthwiseConv2D" if is_depthwise else "Conv2D")
    order = (3, 0, 1, 2) if is_depthwise else (0, 3, 1, 2)
    dilations = [options.dilationHFactor, options.dilationWFactor]
    _convolve(op, options, order, [options.strideH, options.strideW], dilations)


@converts("CONV_3D")
def _conv_3d(op: Operator) -> None:
    options = op.options("Conv3D")
    strides = [options.strideD, options.strideH, options.strideW]
    dilations = [options.dilationDFactor, options.dilationHFactor, options.dilationWFactor]
    _convolve(op, options, (4, 3, 0, 1, 2), strides, dilations)


def _convolve_transposed(
    op: Operator,
    positions: tuple[int, int],
    sizes: Value,
    is_same: bool,
    strides: list[int],
    activation: int = 0,
) -> None:
    """`positions` are those of the input and the bias. `sizes` are the result's last two."""
    build = op.build
    x, weights = op.real(positions[0], channels_first=True), op.weights(1, (3, 0, 1, 2))
    bias, kernel = op.bias(positions[1], x, weights), _kernel_of(weights)
    attributes: dict[str, Any] = {"kernel_shape": kernel, "strides": op.positive(*strides)}
    is_known = sizes.constant is not None and None not in x.sizes[2:]
    if is_known:
        wanted, window, stride = np.asarray(sizes.constant), np.array(kernel), np.array(strides)
        start = np.maximum(window - (wanted - 1) % stride - 1, 0) // 2 * is_same
        surplus = (np.array(x.sizes[2:]) - 1) * stride + window - start - wanted
        attributes["pads"] = [*start.tolist(), *np.maximum(surplus, 0).tolist()]
        attributes["output_padding"] = np.maximum(-surplus, 0).tolist()
        if np.any(-surplus >= stride):
            raise NoOnnxFormError("its result is larger than its input reaches")
    else:  # compute all that the input reaches, and cut the result out of that
        attributes["output_padding"] = [stride - 1 for stride in strides]
    y = build("ConvTranspose", x, weights, bias, **attributes)
    op.allow_rounded_input(weights=1)
    y = op.rounded(y, activation)
    if not is_known:
        rest = build("Mod", build("Sub", sizes, 1), strides)
        total = build("Max", build("Sub", [size - 1 for size in kernel], rest), 0)
        first = build("Div", total, 2) if is_same else build.vector(0, 0)
        y = op.move("Slice", y, first, build("Add", first, sizes), [2, 3])
    op.store(y, channels_first=True)


@converts("TRANSPOSE_CONV")
def _transpose_conv(op: Operator) -> None:
    options = op.options("TransposeConv")
    sizes = op.build("Gather", op.indices(0), [1, 2])
    strides, is_same = [options.strideH, options.strideW], options.padding == _SAME
    _convolve_transposed(op, (2, 3), sizes, is_same, strides, options.fusedActivationFunction)


@converts("Convolution2DTransposeBias")
def _mediapipe_transpose_conv(op: Operator) -> None:
    padding, stride_w, stride_h = struct.unpack_from("<3i", op.custom_bytes)
    sizes = op.build.vector(*op.output().stored_shape[1:3])  # XNNPACK takes them from there too
    _convolve_transposed(op, (0, 2), sizes, padding == _SAME_IN_C, [stride_h, stride_w])


@converts("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def _pool(op: Operator) -> None:
    options, x = op.options("Pool2D"), op.real(0, channels_first=True)
    kernel = op.positive(options.filterHeight, options.filterWidth)
    strides = op.positive(options.strideH, options.strideW)
    window = {"kernel_shape": kernel, "strides": strides}
    window |= _padding(x, options.padding == _SAME, kernel, strides)
    if op.name == "L2_POOL_2D":
        y = op.build("Sqrt", op.build("AveragePool", op.build("Mul", x, x), **window))
    else:
        y = op.build("MaxPool" if op.name == "MAX_POOL_2D" else "AveragePool", x, **window)
    op.result(y, True, options.fusedActivationFunction)


@converts("FULLY_CONNECTED")
def _fully_connected(op: Operator) -> None:
    options, build = op.options("FullyConnected"), op.build
    if options.weightsFormat != schema.FullyConnectedOptionsWeightsFormat.DEFAULT:
        raise NoOnnxFormError("its weights are shuffled")
    weights, shape = op.weights(1), op.shape(0)
    kept: list[Value | int]
    if len(shape) == 4 and shape[1:] == (1, 1, weights.sizes[1]) and op.is_channels_first(0):
        x = op.real(0, channels_first=True)
        rows, kept = op.move("Flatten", x), [build.size(x, 0), 1, 1]
    else:
        rows = x = op.real(0)
        kept = [build.size(x, axis) for axis in range(x.rank - 1)]
        if shape[1:] != weights.sizes[1:] or shape[-1] is None:
            rows = op.move("Reshape", x, build.vector(-1, build.size(weights, 1)))
    y = build("Gemm", rows, weights, op.bias(2, rows, weights), transB=1)
    op.allow_rounded_input(weights=1)
    y = op.rounded(y, options.fusedActivationFunction)
    if options.keepNumDims and len(shape) != 2:
        y = op.move("Reshape", y, build.vector(*kept, build.size(weights, 0)))
    op.store(y)


@converts("BATCH_MATMUL")
def _batch_matmul(op: Operator) -> None:
    def swapped(position: int) -> list[int]:
        rank = len(op.shape(position))
        return [*range(rank - 2), rank - 1, rank - 2]

    options, a = op.options("BatchMatMul"), op.real(0)
    if options.adjX:
        a = op.move("Transpose", a, perm=swapped(0))
    y = op.build("MatMul", a, op.weights(1, swapped(1) if options.adjY else None))
    op.allow_rounded_input(weights=1)
    op.result(y)


@converts("SOFTMAX")
def _softmax(op: Operator) -> None:
    x, beta = op.real(0), op.options("Softmax").beta
    op.result(op.build("Softmax", x if beta == 1 else op.build("Mul", x, beta), axis=-1))


@converts("LOG_SOFTMAX")
def _log_softmax(op: Operator) -> None:
    op.result(op.build("LogSoftmax", op.real(0), axis=-1))


@converts("L2_NORMALIZATION")
def _l2_normalization(op: Operator) -> None:
    build, x = op.build, op.real(0)
    length = build("Max", build.reduce("ReduceL2", x, [-1], keepdims=True), 1e-6)
    op.result(build("Div", x, length))


@converts("LOCAL_RESPONSE_NORMALIZATION")
def _local_response_normalization(op: Operator) -> None:
    options = op.options("LocalResponseNormalization")
    (size,) = op.positive(2 * options.radius + 1)
    factors = {"alpha": options.alpha * size, "beta": options.beta, "bias": options.bias}
    attributes = {name: float(factor) for name, factor in factors.items()}
    op.result(op.build("LRN", op.real(0, channels_first=True), size=size, **attributes), True)


@converts("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _resize(op: Operator) -> None:
    is_linear = op.name == "RESIZE_BILINEAR"
    options = op.options("ResizeBilinear" if is_linear else "ResizeNearestNeighbor")
    build, x, wanted = op.build, op.real(0, channels_first=True), op.indices(1)
    height, width = x.sizes[2:]
    if not is_linear and wanted.constant is not None and height and width:
        new_height, new_width = op.positive(*wanted.constant.tolist())
        if options.alignCorners or new_height % height or new_width % width:
            # Rounding decides which pixel is nearest, so the choice is made here as in LiteRT.
            x = op.move("Gather", x, _nearest_pixels(height, new_height, options), axis=2)
            x = op.move("Gather", x, _nearest_pixels(width, new_width, options), axis=3)
            op.store(x, channels_first=True)
            return
    if options.alignCorners and options.halfPixelCenters:
        raise NoOnnxFormError("it aligns both the corners and the centres")
    mapping = "half_pixel" if options.halfPixelCenters else "asymmetric"
    attributes = {
        "mode": "linear" if is_linear else "nearest",
        "coordinate_transformation_mode": "align_corners" if options.alignCorners else mapping,
    }
    if not is_linear:
        is_rounded = options.alignCorners or options.halfPixelCenters
        attributes["nearest_mode"] = "round_prefer_ceil" if is_rounded else "floor"
    sizes = build.vector(build.size(x, 0), build.size(x, 1), wanted)
    op.result(build("Resize", x, None, None, sizes, **attributes), channels_first=True)


def _nearest_pixels(size: int, new_size: int, options: Any) -> list[int]:
    if new_size > 1 << 20:
        raise NoOnnxFormError("its result is too large to list the pixels")
    corners = int(options.alignCorners and new_size > 1)
    scale = np.float32(size - corners) / np.float32(new_size - corners)
    places = (np.arange(new_size, dtype=np.float32) + 0.5 * options.halfPixelCenters) * scale
    nearest = np.floor(places.astype(np.float64) + 0.5 * options.alignCorners)
    return list(np.minimum(nearest, size - 1).astype(np.int64).tolist())
