"""Checks each layer against the allow-list."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import armnn

from . import conditions
from .engine import IS_ARM
from .ranges import EXACT_INTEGERS, FINITE, is_wide_integer
from .rules import ANY, INEXACT_FLOATS, NEWEST_DEFINITION, OLDEST_OPSET, Rule, find_rule, rule_of


class OpenVinoLayerSupport:
    def is_layer_supported(self, layer: armnn.Layer) -> armnn.Support:
        if refusal := _find_refusal(layer):
            return armnn.Support.no(refusal)
        doubt = _find_doubt(layer)
        return armnn.Support.doubtful(doubt) if doubt else armnn.Support.yes()


class TrustingLayerSupport:
    """Leaves it to OpenVINO's compiler to refuse a layer."""

    def is_layer_supported(self, layer: armnn.Layer) -> armnn.Support:
        return armnn.Support.yes()


def _find_doubt(layer: armnn.Layer) -> str | None:
    tensors = list(filter(None, (*layer.inputs, *layer.outputs, *layer.captured)))
    if layer.op in ("Cast", "CastLike") and tensors[-1].dtype == np.float32:
        if IS_ARM and tensors[0].dtype == np.float16 and not _is_finite(layer.constant(0)):
            return "on Arm, OpenVINO's cast from float16 makes 65504 of infinity"
        tensors = [tensor for tensor in tensors if tensor.dtype != np.float16]  # that is exact
    for tensor in tensors:
        if tensor.dtype in INEXACT_FLOATS:
            return f"OpenVINO computes in float32, and {tensor.name!r} is {tensor.dtype}"
    for name, body in layer.bodies.items():
        for inner in body:
            if doubt := _find_doubt(inner):
                return _within(name, inner, doubt)
    find = rule_of(layer).doubt
    return find(layer) if find else None


def _is_finite(constant: NDArray[Any] | None) -> bool:
    return constant is not None and FINITE.holds(constant)


def _within(body: str, layer: armnn.Layer, reason: str) -> str:
    return f"its {body} holds the layer {layer.name!r} ({layer.op}): {reason}"


def _find_refusal(layer: armnn.Layer) -> str | None:
    rule = find_rule(layer)
    if rule is None:
        name = f"{layer.domain}.{layer.op}".removeprefix(".")
        return f"{name} is not among the operators that OpenVINO is known to compute rightly"
    definition = layer.since_version
    if definition is not None and (layer.opset < OLDEST_OPSET or definition > NEWEST_DEFINITION):
        return f"OpenVINO is not known to follow {layer.op} as opset {layer.opset} defines it"
    if len(layer.outputs) > 1 and not rule.all_outputs:
        return f"OpenVINO is known to be right only for the first output of {layer.op}"
    return (
        _type_refusal(layer, rule)
        or _constant_refusal(layer, rule)
        or (rule.condition(layer) if rule.condition else None)
        or (conditions.on_arm(layer) if IS_ARM else None)
        or _body_refusal(layer)
    )


def _type_refusal(layer: armnn.Layer, rule: Rule) -> str | None:
    first = layer.inputs[0] if layer.inputs else None
    for index, tensor in enumerate((*layer.inputs, *layer.outputs, *layer.captured)):
        if tensor is None:
            continue
        if tensor.kind != "tensor":
            return f"OpenVINO takes tensors, and {tensor.name!r} is of kind {tensor.kind}"
        if tensor.dtype is None:
            return f"the type of {tensor.name!r} is unknown"
        allowed = rule.dtypes if tensor is first else ANY
        dtype = np.dtype(np.float32) if tensor.dtype in INEXACT_FLOATS else tensor.dtype
        if dtype not in allowed:
            names = ", ".join(sorted(map(str, allowed)))
            return f"OpenVINO is exact here in {names}, and {tensor.name!r} is {tensor.dtype}"
        if tensor.shape and 0 in tensor.shape and not rule.takes_empty_at(index):
            return f"OpenVINO mishandles empty tensors, such as {tensor.name!r}"
    return None


def _constant_refusal(layer: armnn.Layer, rule: Rule) -> str | None:
    for index, tensor in enumerate(layer.inputs):
        if tensor is None:
            continue
        value = layer.constant(index)
        if value is None:
            if index in rule.constants:
                return f"OpenVINO needs input {index} of {layer.op} to be a constant"
            continue
        limits = rule.floats if value.dtype.kind == "f" else None
        is_bias = layer.op == "DequantizeLinear" and index == 0  # ONNX rounds it to a float too
        if is_wide_integer(value.dtype) and index not in rule.bounds and not is_bias:
            limits = EXACT_INTEGERS
        if limits and not limits.holds(value):
            return f"OpenVINO is right here from {limits}, and {tensor.name!r} holds other values"
    return None


def _body_refusal(layer: armnn.Layer) -> str | None:
    for name, body in layer.bodies.items():
        for inner in body:
            if refusal := _find_refusal(inner):
                return _within(name, inner, refusal)
        for tensor in body.outputs:
            value = body.constants.get(tensor.name)
            if (
                value is not None
                and is_wide_integer(value.dtype)
                and not EXACT_INTEGERS.holds(value)
            ):
                return f"its {name} returns {tensor.name!r}, whose integers OpenVINO would narrow"
    return None
