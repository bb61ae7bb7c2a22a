"""Blocks of one layer with weights or a window."""

import math
from typing import Any

import numpy as np

from armnn.testing.generation.graphs.builder import GraphBuilder, Value, block, require


def _require_image(x: Value) -> None:
    require(3 <= x.rank <= 5 and all(0 not in shape[1:] for shape in x.shapes))


def window(g: GraphBuilder, x: Value, *, dilates: bool) -> dict[str, Any]:
    """Return the attributes of a window that fits the image in each run."""
    _require_image(x)
    sides = [min(x.sizes(axis)) for axis in range(2, x.rank)]
    side = g.choice([1, 3, 3, 2])
    kernel = [min(g.usually(side, 1, 2, 3), size) for size in sides]
    stride = g.choice([1, 1, 2])
    attributes: dict[str, Any] = {"kernel_shape": kernel}
    padding = g.choice([None, "pads", "pads", "pads", "SAME_UPPER", "SAME_LOWER", "VALID"])
    if padding == "pads":
        attributes["pads"] = [g.usually(size // 2, 0, size - 1) for size in kernel * 2]
    else:
        attributes["auto_pad"] = padding
    if padding in ("SAME_UPPER", "SAME_LOWER"):  # a longer stride makes the padding negative
        return attributes | {"strides": [min(stride, size) for size in kernel]}
    if dilates and g.chance(0.2):
        attributes["dilations"] = [1 + (2 * k - 1 <= n) for k, n in zip(kernel, sides, strict=True)]
    return attributes | {"strides": [stride] * len(kernel)}


def _filters(g: GraphBuilder, shape: list[int], terms: int) -> Value:
    """Return weights that keep a sum of so many terms about as large as each."""
    require(terms and math.prod(shape) <= 10_000)
    bound = 1.5 / math.sqrt(terms)
    return g.weights(shape, -bound, bound)


@block(5)
def conv(g: GraphBuilder, x: Value) -> Value:
    attributes, channels = window(g, x, dilates=True), x.size(1)
    groups = g.choice([1, 1, 1, channels, 2 - channels % 2])
    features = g.choice([channels, groups * (g.length() if groups < 3 else 2)])
    shape = [features, channels // groups, *attributes["kernel_shape"]]
    weights = _filters(g, shape, math.prod(shape[1:]))
    bias = g.weights([features]) if g.chance() else None
    return g.layer("Conv", x, weights, bias, group=groups, **attributes)


@block(1)
def conv_transpose(g: GraphBuilder, x: Value) -> Value:
    _require_image(x)
    channels, features, side = x.size(1), g.length(), g.choice([2, 3, 1])
    groups, rank = g.usually(1, channels), x.rank - 2
    features = features if groups == 1 else 1
    weights = _filters(g, [channels, features, *[side] * rank], channels // groups * side)
    bias = g.weights([features * groups]) if g.chance() else None
    pads = [g.integer(0, side // 3) for _ in range(2 * rank)]
    strides = [g.choice([1, 2])] * rank
    return g.layer("ConvTranspose", x, weights, bias, group=groups, strides=strides, pads=pads)


@block(3)
def pool(g: GraphBuilder, x: Value) -> Value:
    op = g.choice(["MaxPool", "AveragePool"] * 2 + ["GlobalAveragePool", "GlobalMaxPool"])
    attributes = window(g, x, dilates=False)
    if op == "AveragePool":
        attributes["count_include_pad"] = g.optional(1)
    return g.layer(op, x, **{} if op.startswith("Global") else attributes)


@block(1)
def resize(g: GraphBuilder, x: Value) -> Value:
    _require_image(x)
    require(x.rank == 4 and min(x.sizes(0)))
    mode = g.choice(["nearest", "linear"])
    return g.layer(
        "Resize",
        x,
        roi=np.zeros(0, np.float32) if g.opset < 13 or g.chance(0.3) else None,
        scales=np.array([1, 1, g.choice([2, 1]), 2], np.float32),
        mode=mode,
        nearest_mode=g.optional("floor") if mode == "nearest" else None,
        coordinate_transformation_mode=g.optional("asymmetric", "pytorch_half_pixel"),
    )


@block(5)
def mat_mul(g: GraphBuilder, x: Value) -> Value:
    way = g.choice(["right"] * 5 + ["left", "vector", "batched", "itself", "Gemm", "Einsum"])
    if way == "itself":
        require(x.rank > 1)
        swapped = g.layer("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
        return g.layer("Tanh", g.layer("MatMul", *g.permutation([x, swapped])))
    if way == "left":
        return g.layer("MatMul", _filters(g, [g.length(), x.size(-2)], x.size(-2)), x)
    inner = x.size(-1)
    shape = [inner, g.choice([inner, g.length()])]
    if x.rank == 2 and (way == "Gemm" or g.chance(0.3)):
        return _gemm(g, x, shape)
    if way == "Einsum":
        equation = g.choice(["...i,ij->...j", "...i,ij->j...", "...i,ij->...ij"])
        return g.layer(way, x, _filters(g, shape, inner), equation=equation)
    if way == "batched":
        shape.insert(0, x.size(-3) if x.rank > 2 else g.length())
    return g.layer("MatMul", x, _filters(g, shape[:1] if way == "vector" else shape, inner))


def _gemm(g: GraphBuilder, x: Value, shape: list[int]) -> Value:
    is_transposed = g.optional(1)
    weights = _filters(g, shape[::-1] if is_transposed else shape, shape[0])
    bias = g.weights(g.usually(shape[1:], [], [1, shape[1]])) if g.chance(0.7) else None
    alpha, beta = g.usually(None, 0.5), g.usually(None, 2.0, 0.0)
    return g.layer("Gemm", x, weights, bias, transB=is_transposed, alpha=alpha, beta=beta)


@block(2)
def batch_norm(g: GraphBuilder, x: Value) -> Value:
    gain, bias, mean = (g.weights([x.size(1)]) for _ in range(3))
    variance = g.weights([x.size(1)], 0.5, 2)
    return g.layer("BatchNormalization", x, gain, bias, mean, variance, epsilon=g.optional(0.1))


@block(2)
def layer_norm(g: GraphBuilder, x: Value) -> Value:
    axis = g.choice([-1, g.some_axis(x)])
    shape = [x.size(each) for each in range(g.choice([axis % x.rank, x.rank - 1]), x.rank)]
    require(math.prod(shape) > 1)
    op = "RMSNormalization" if g.opset >= 23 and g.chance() else "LayerNormalization"
    bias = g.weights(shape) if op == "LayerNormalization" and g.chance(0.7) else None
    return g.layer(op, x, g.weights(shape), bias, axis=axis, epsilon=g.optional(0.1))


@block(1)
def _other_norm(g: GraphBuilder, x: Value) -> Value:
    op = g.choice(["InstanceNormalization", "GroupNormalization", "LpNormalization", "LRN"])
    if op == "LpNormalization":
        return g.layer(
            op, g.layer("Cosh", g.layer("Tanh", x)), axis=g.some_axis(x), p=g.optional(1)
        )
    _require_image(x)
    if op == "LRN":
        require(x.rank == 4)
        return g.layer(op, x, size=3, alpha=g.optional(0.5))
    require(all(math.prod(shape[2:]) > 2 for shape in x.shapes))
    gain, bias = g.weights([x.size(1)]), g.weights([x.size(1)])
    groups = g.choice([1, 2 - x.size(1) % 2]) if op == "GroupNormalization" else None
    require(not groups or (g.opset >= 21 and min(x.sizes(0))))
    return g.layer(op, x, gain, bias, num_groups=groups, epsilon=g.optional(0.1), result=x.shapes)


@block(1)
def _recurrent(g: GraphBuilder, x: Value) -> Value:
    require(x.rank == 3 and all(0 not in shape for shape in x.shapes))
    op, gates = g.choice([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    direction, hidden = g.choice(["forward", "reverse", "bidirectional"]), g.choice([2, 4])
    rows = [1 + (direction == "bidirectional"), gates * hidden]
    weights = [_filters(g, [*rows, size], size) for size in (x.size(2), hidden)]
    bias = g.weights([rows[0], 2 * rows[1]]) if g.chance() else None
    results = g.layers(op, x, *weights, bias, hidden_size=hidden, direction=direction, outputs=2)
    return g.choice(results)
