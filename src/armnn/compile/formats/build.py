"""Builds the core's graph from a checked ONNX model whose types are inferred."""

from collections import ChainMap
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from armnn.compile.formats.values import read_value
from armnn.compile.formats.walk import bodies_of, is_constant
from armnn.ir.graph import Array, Graph, Node, TensorInfo
from armnn.ir.protobuf.schemas import find_schema, read_attributes
from armnn.ir.protobuf.weights import read_sparse_tensor, read_tensor


def build_graph(model: onnx.ModelProto, weights: Mapping[str, Array]) -> Graph:
    """Build the graph. Those of its inputs that `weights` names become constants."""
    inputs = [read_value(value) for value in model.graph.input]
    builder = _Builder(
        opsets={opset.domain: opset.version for opset in model.opset_import},
        ir_version=model.ir_version,
        symbols={size for t in inputs for size in t.shape or () if isinstance(size, str)},
    )
    return builder.graph(model.graph, {}, weights, is_body=False)


@dataclass(frozen=True)
class _Builder:
    opsets: Mapping[str, int]
    ir_version: int
    symbols: Container[str]

    def graph(
        self,
        proto: onnx.GraphProto,
        outer: Mapping[str, TensorInfo],
        outer_constants: Mapping[str, Array],
        is_body: bool,
    ) -> Graph:
        own_constants = {tensor.name: read_tensor(tensor) for tensor in proto.initializer}
        own_constants |= {n.output[0]: _constant_value(n) for n in proto.node if is_constant(n)}
        own = {value.name: read_value(value, self.symbols) for value in proto.input}
        own |= {name: TensorInfo(name, c.dtype, c.shape) for name, c in own_constants.items()}
        declared = {value.name: value for value in (*proto.output, *proto.value_info)}
        layers = [node for node in proto.node if not is_constant(node)]
        for name in (name for node in layers for name in node.output if name):
            known = name in declared
            own[name] = read_value(declared[name], self.symbols) if known else TensorInfo(name)

        # In a body, a name of its own hides the outer one.
        hidden = own if is_body else ()
        constants = {n: c for n, c in outer_constants.items() if n not in hidden} | own_constants
        visible = ChainMap(own, outer) if outer else own  # type: ignore[arg-type]
        return Graph(
            nodes=[self._node(node, visible, constants) for node in layers],
            inputs=tuple(own[value.name] for value in proto.input if value.name not in constants),
            outputs=tuple(visible[value.name] for value in proto.output),
            constants=constants,
            opsets=self.opsets,
            ir_version=self.ir_version,
        )

    def _node(
        self,
        proto: onnx.NodeProto,
        visible: Mapping[str, TensorInfo],
        constants: Mapping[str, Array],
    ) -> Node:
        inputs = tuple([visible[name] if name else None for name in _trimmed(proto.input)])
        bodies = {
            name: self.graph(body, visible, constants, is_body=True)
            for name, body in bodies_of(proto)
        }
        from_outside = {
            tensor.name: tensor
            for body in bodies.values()
            for tensor in (*(t for node in body.nodes for t in node.reads), *body.outputs)
            if visible.get(tensor.name) is tensor
        }
        captured = tuple([t for name, t in from_outside.items() if name not in constants])
        for body in bodies.values():
            body.inputs += captured
            # Or the node would keep all of the model's weights alive.
            body.constants = body.constants_among(
                [*(t for node in body.nodes for t in node.reads), *body.outputs]
            )
        op, domain = proto.op_type, proto.domain
        schema = find_schema(op, domain, self.opsets[domain])
        return Node(
            name=proto.name,
            op=op,
            domain=domain,
            opset=self.opsets[domain],
            inputs=inputs,
            outputs=tuple([visible[name] if name else None for name in _trimmed(proto.output)]),
            captured=captured,
            reads=tuple(({t.name: t for t in inputs if t} | from_outside).values()),
            bodies=bodies,
            attributes=read_attributes(proto, schema),
            schema=schema,
            encoded=proto.SerializeToString(),
        )


def _trimmed(names: Any) -> list[str]:
    """Drop the omitted names at the end, which mean the same as none."""
    trimmed = list(names)
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed


def _constant_value(node: onnx.NodeProto) -> Array:
    (attribute,) = node.attribute
    if attribute.name == "value":
        return read_tensor(attribute.t)
    if attribute.name == "sparse_value":
        return read_sparse_tensor(attribute.sparse_tensor)
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.name.startswith("value_string"):
        text = value.decode() if isinstance(value, bytes) else [item.decode() for item in value]
        array = np.array(text, object)
    else:
        array = np.array(value, np.int64 if attribute.name.startswith("value_int") else np.float32)
    array.flags.writeable = False
    return array
