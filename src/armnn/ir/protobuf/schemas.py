"""What ONNX's operator definitions say about a node."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import onnx
from onnx import AttributeProto, defs

from armnn.ir.graph.structure import EncodedAttribute, Schema
from armnn.ir.protobuf.weights import read_tensor

BASELINE_OPSET = 17
_BASELINES = {"": BASELINE_OPSET, "ai.onnx.ml": 3}

# Revisions whose text changed while their meaning did not, beyond added types. Every other
# change of text counts as a change of meaning, so a revision newer than this list is safe.
_REWORDED = {
    ("DequantizeLinear", 19),
    ("Dropout", 22),
    ("EyeLike", 22),
    ("GatherND", 29),
    ("LSTM", 22),
    ("QuantizeLinear", 24),
    ("QuantizeLinear", 25),
    ("QuantizeLinear", 28),
    ("ReduceMax", 20),
    ("ReduceMin", 20),
    ("Squeeze", 23),
    ("Transpose", 21),
    ("Transpose", 25),
    ("Unsqueeze", 23),
}
_MESSAGE_TYPES = {
    AttributeProto.GRAPHS,
    AttributeProto.SPARSE_TENSOR,
    AttributeProto.SPARSE_TENSORS,
    AttributeProto.TYPE_PROTO,
    AttributeProto.TYPE_PROTOS,
}


@lru_cache(maxsize=4096)
def find_schema(op: str, domain: str, opset: int) -> Schema | None:
    if not defs.has(op, opset, domain):
        return None
    schema = defs.get_schema(op, opset, domain)
    optional = defs.OpSchema.FormalParameterOption.Optional
    has_function: bool = schema.has_function  # type: ignore[attr-defined]
    return Schema(
        since_version=schema.since_version,
        attribute_names=frozenset(schema.attributes),
        defaults={
            name: _attribute_value(attribute.default_value)
            for name, attribute in schema.attributes.items()
            if attribute.default_value.type != AttributeProto.UNDEFINED
        },
        optional_outputs=frozenset(
            index for index, output in enumerate(schema.outputs) if output.option == optional
        ),
        infers_types=schema.has_type_and_shape_inference_function or has_function,
        deprecated=schema.deprecated,
        changed_in=changed_meaning(op, domain, opset),
    )


def read_attributes(node: onnx.NodeProto, schema: Schema | None) -> Mapping[str, Any]:
    """Return the node's attributes other than graphs, over the schema's defaults."""
    defaults = schema.defaults if schema else {}
    if not node.attribute:
        return defaults
    attributes = dict(defaults)
    for attribute in node.attribute:
        if attribute.type in _MESSAGE_TYPES:
            attributes[attribute.name] = EncodedAttribute(attribute.SerializeToString())
        elif attribute.type != AttributeProto.GRAPH:
            attributes[attribute.name] = _attribute_value(attribute)
    return attributes


def decode_attribute(attribute: EncodedAttribute) -> Any:
    return _attribute_value(AttributeProto.FromString(bytes(attribute)))


def _attribute_value(attribute: AttributeProto) -> Any:
    return _plain(onnx.helper.get_attribute_value(attribute))


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        are_numbers = value and isinstance(value[0], int | float)  # a forest has millions
        return tuple(value if are_numbers else map(_plain, value))
    if isinstance(value, bytes):
        # Custom operators keep binary data in string attributes; this loses none of it.
        return value.decode(errors="surrogateescape")
    if isinstance(value, onnx.TensorProto):
        return read_tensor(value)
    return value


@lru_cache(maxsize=4096)
def changed_meaning(op: str, domain: str, opset: int) -> int | None:
    """Return an opset that sets this definition apart from the baseline one, if there is one.

    The baseline is the definition at the time of opset 17, or the first one if that came later.
    """
    if not defs.has(op, opset, domain):
        return None
    oldest, version = sorted((opset, _BASELINES.get(domain, 1)))
    while defs.has(op, version, domain):
        newer = defs.get_schema(op, version, domain)
        version = newer.since_version - 1
        if version < oldest or not defs.has(op, version, domain):
            break
        older = defs.get_schema(op, version, domain)
        reworded = domain == "" and (op, newer.since_version) in _REWORDED
        if _signature(older) != _signature(newer) or not (reworded or _text(older) == _text(newer)):
            return newer.since_version
    return None


def _signature(schema: defs.OpSchema) -> object:
    attributes = {
        name: (attribute.type, attribute.required, attribute.default_value.SerializeToString())
        for name, attribute in schema.attributes.items()
    }
    return attributes, [p.option for p in schema.inputs], [p.option for p in schema.outputs]


def _text(schema: defs.OpSchema) -> list[str]:
    described = [schema.attributes[name].description for name in sorted(schema.attributes)]
    described += [parameter.description for parameter in (*schema.inputs, *schema.outputs)]
    return " ".join([schema.doc or "", *described]).split()
