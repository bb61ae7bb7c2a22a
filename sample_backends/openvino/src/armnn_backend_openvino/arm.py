"""Avoids the kernels and the fusions that OpenVINO gets wrong on Arm CPUs.

This edits OpenVINO's own graph, since its reader also makes such nodes for other operators, as it
makes a `Log` for `ReduceLogSum`.
"""

import math

import numpy as np
import openvino as ov
from openvino import opset13 as ops

from .nodes import fence
from .ranges import FINITE


def repair(node: ov.Node) -> None:
    name = node.get_type_name()
    if name in ("Convert", "ConvertLike"):
        for reader in _readers_to_fence(node):
            fence(reader)
    elif node.get_output_size() and node.get_output_element_type(0) == ov.Type.f32:
        match name:
            case "Log":
                node.output(0).replace(_log(node.input_value(0)).output(0))
            case "SoftPlus":
                node.output(0).replace(_softplus(node.input_value(0)).output(0))
            case "PRelu" if not _is_one_constant(node.input_value(1)):
                node.output(0).replace(_prelu(*node.input_values()).output(0))
            case "MVN":
                centred = _centred(node.input_value(0), node.input_value(1))
                node.input(0).replace_source_output(centred.output(0))
            case "GroupNormalization":
                groups = node.get_attributes()["num_groups"]
                centred = _centred_in_groups(node.input_value(0), groups)
                node.input(0).replace_source_output(centred.output(0))
            case "ReduceMean":  # else a norm that is spelled out would be fused to an MVN
                for reader in node.output(0).get_target_inputs():
                    if reader.get_node().get_type_name() == "Subtract":
                        fence(reader)


def _centred(x: ov.Output, axes: object) -> ov.Node:
    """The kernel of the norms takes the variance as E[x²] - E[x]², which a large mean ruins."""
    mean = ops.reduce_mean(x, axes, keep_dims=True)
    return ops.subtract(x, ops.maximum(mean, mean))


def _centred_in_groups(x: ov.Output, groups: int) -> ov.Node:
    rows = ops.reshape(x, ops.constant([0, groups, -1], np.int64), special_zero=True)
    centred = _centred(rows.output(0), ops.constant([2], np.int64))
    return ops.reshape(centred, ops.shape_of(x), special_zero=False)


def _readers_to_fence(conversion: ov.Node) -> list[ov.Input]:
    """OpenVINO merges a conversion into the arithmetic behind it, always as the first operand.

    So in `x * Cast(mask)` it makes integers of `x`. The first step of a dequantization is safe,
    since there the conversion is the first operand.
    """
    source, result = conversion.input_value(0), conversion.output(0)
    types = {source.element_type.get_type_name(), result.element_type.get_type_name()}
    if len(types) == 1 or types == {"i32", "i64"} or _is_constant(source):
        return []
    is_quantized = types in ({"i8", "f32"}, {"u8", "f32"}) and result.element_type == ov.Type.f32
    return [port for port in result.get_target_inputs() if not (is_quantized and _is_scaling(port))]


def _is_scaling(port: ov.Input) -> bool:
    node = port.get_node()
    return node.get_type_name() in ("Multiply", "Subtract") and _is_constant(node.input_value(1))


def _is_constant(value: ov.Output) -> bool:
    node = value.get_node()
    while node.get_type_name() in ("Convert", "ConvertLike", "Reshape", "Squeeze", "Unsqueeze"):
        node = node.input_value(0).get_node()
    return bool(node.get_type_name() == "Constant")


def _is_one_constant(value: ov.Output) -> bool:
    shape = value.partial_shape
    return _is_constant(value) and shape.is_static and math.prod(shape.to_shape()) == 1


def _prelu(x: ov.Output, slopes: ov.Output) -> ov.Node:
    """With several slopes, the kernel gives NaN once it is fused with any other arithmetic."""
    return ops.select(ops.less(x, _number(0)), ops.multiply(x, slopes), x)


def _log(x: ov.Output) -> ov.Node:
    """The kernel reads the bits of any value as those of a positive, normal number."""
    is_subnormal = ops.less(x, _number(2.0**-126))
    scaled = ops.multiply(x, ops.select(is_subnormal, _number(2**24), _number(1)))
    excess = ops.select(is_subnormal, _number(24 * math.log(2)), _number(0))
    is_ordinary = ops.logical_and(ops.less(_number(0), x), ops.less_equal(x, _number(FINITE.high)))
    # Like a logarithm, a square root keeps infinity and makes NaN of a negative number.
    special = ops.select(ops.equal(x, _number(0)), _number(-math.inf), ops.sqrt(x))
    return ops.select(is_ordinary, ops.subtract(ops.log(scaled), excess), special)


def _softplus(x: ov.Output) -> ov.Node:
    """The kernel is wrong by up to 0.5%, and makes a number of NaN."""
    is_negative = ops.less(x, _number(0))
    small = ops.exp(ops.select(is_negative, x, ops.negative(x)))
    one_more = ops.add(small, _number(1))
    # Without the Maximum, OpenVINO would fuse these nodes to the same kernel again.
    logarithm = ops.log(ops.maximum(one_more, one_more))
    return ops.add(ops.select(is_negative, _number(0), x), logarithm)


def _number(value: float) -> ov.Node:
    return ops.constant(np.float32(value))
