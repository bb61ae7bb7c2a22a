"""Copies a node under other names."""

from collections.abc import Mapping
from dataclasses import replace

import onnx

from armnn.ir.graph import Node, TensorInfo


def rename(node: Node, name: str, values: Mapping[str, TensorInfo]) -> Node:
    """Return a node that reads and makes `values` in place of their keys, outside its bodies."""
    proto = onnx.NodeProto.FromString(node.encoded)
    proto.name = name
    for names in (proto.input, proto.output):
        names[:] = [values[old].name if old in values else old for old in names]
    return replace(
        node,
        name=name,
        inputs=tuple(t and values.get(t.name, t) for t in node.inputs),
        outputs=tuple(t and values.get(t.name, t) for t in node.outputs),
        reads=tuple(values.get(t.name, t) for t in node.reads),
        encoded=proto.SerializeToString(),
    )
