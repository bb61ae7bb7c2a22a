"""An operator without an ONNX form, as one layer that `LiteRt` or an author's kernel can take."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper

from ..tflite.reading import is_custom, options_of
from ..tflite.tensors import Tensor
from .builder import Builder, Value
from .operator import Operator

DOMAIN = "tflite"


def add_opaque_node(
    build: Builder,
    name: str,
    inputs: Sequence[Value | None],
    outputs: Sequence[Tensor],
    attributes: dict[str, Any],
) -> list[Value]:
    results = [
        Value(each.dtype, each.declared_shape if each.has_rank else None) for each in outputs
    ]
    node = build.declared(name, inputs, results)
    node.proto.domain = DOMAIN
    node.proto.attribute.extend(helper.make_attribute(*each) for each in attributes.items())
    return results


def convert_opaquely(op: Operator) -> None:
    """The layer reads the tensors as the file has them. New states follow its own outputs."""
    inputs = [op.input(n) if op.has(n) else None for n in range(op.input_count)]
    if is_custom(op.scope.conversion.model, op.entry):  # an NPU's operator lists its scratch too
        inputs = [each if each and op.scope.has_values(each.index) else None for each in inputs]
    outputs = [op.output(position) for position in range(op.output_count)]
    attributes = _options(op) | _quantization("input", inputs) | _quantization("output", outputs)
    outputs += [tensor for tensor in inputs if tensor and tensor.is_variable]
    values = [op.plain(position) if each else None for position, each in enumerate(inputs)]
    results = add_opaque_node(op.build, op.name, values, outputs, attributes)
    for tensor, value in zip(outputs, results, strict=True):
        op.store_in(tensor, value)


def _options(op: Operator) -> dict[str, Any]:
    if table := options_of(op.entry):
        fields = {re.sub("(?=[A-Z])", "_", name).lower(): v for name, v in vars(table).items()}
        return {name: v for name, each in fields.items() if (v := _as_attribute(each)) is not None}
    custom = {name: _as_attribute(value) for name, value in (op.custom_options() or {}).items()}
    if custom and all(name.isidentifier() and each is not None for name, each in custom.items()):
        return custom
    is_empty = not op.custom_bytes or op.custom_options() == {}
    return {} if is_empty else {"custom_options": op.custom_bytes}


def _as_attribute(value: Any) -> Any:
    if isinstance(value, str | bytes | bytearray):
        return value.encode() if isinstance(value, str) else bytes(value)
    numbers = np.asarray(value, object).tolist()
    each = numbers if isinstance(numbers, list) else [numbers]
    if not each or not all(isinstance(n, int | float) and abs(n) < 2**63 for n in each):
        return None
    return numbers


def _quantization(side: str, tensors: Sequence[Tensor | None]) -> dict[str, Any]:
    """List one scale and zero point for each tensor. The scale is 0 where it has none, or many."""
    found = [each.quantization if each else None for each in tensors]
    single = [each if each and not each.scale.ndim else None for each in found]
    if not any(single):
        return {}
    return {
        f"{side}_scales": [float(each.scale) if each else 0.0 for each in single],
        f"{side}_zero_points": [int(each.zero_point) if each else 0 for each in single],
    }
