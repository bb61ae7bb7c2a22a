"""Names the nodes and values, and writes them as an ONNX model with a source for each layer."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper

import armnn

from .. import MODEL_FORMAT
from ..origins import Origin
from ..tflite.names import Names
from ..tflite.reading import Array
from .builder import Body, Node, Provenance, Value, type_proto
from .opaque import DOMAIN

_IR_VERSION = 10
_LONGEST_NAME = 120  # of an inner value. TensorFlow joins the names of all that it has fused.


class Exporter:
    def __init__(self, data: bytes, value_names: Names, named: Mapping[Value, str]) -> None:
        """`named` has the model's inputs and outputs, whose names are taken from `value_names`."""
        self.weights: dict[str, Array] = {}
        self.sources: dict[str, armnn.LayerSource] = {}
        self._file = np.frombuffer(data, np.uint8)
        self._value_names = value_names
        self._layer_names = Names()
        self._named = dict(named)
        self._sources: dict[Provenance, armnn.LayerSource] = {}
        self._has_opaque_layers = False

    def model(self, main: Body) -> onnx.ModelProto:
        graph = self._graph(main, None)
        opsets = {"": main.builder.opset} | ({DOMAIN: 1} if self._has_opaque_layers else {})
        imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
        return helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=imports)

    def _graph(self, body: Body, around: Provenance | None) -> onnx.GraphProto:
        """`around` is the operator that a node without a provenance is a piece of."""
        graph = onnx.GraphProto(name=around.label if around else "main")
        graph.input.extend(self._declare(value, f"{graph.name}/input") for value in body.inputs)
        for node in body.builder.nodes:
            provenance = node.provenance or around
            assert provenance is not None
            graph.node.append(self._node(node, provenance))
            if node.proto.domain:
                self._has_opaque_layers = True
                inner = (value for value in node.outputs if value not in body.outputs)
                graph.value_info.extend(map(self._declare, inner))
        graph.output.extend(map(self._declare, body.outputs))
        return graph

    def _node(self, node: Node, provenance: Provenance) -> onnx.NodeProto:
        proto = node.proto
        proto.name = self._layer_names.take(f"{provenance.label}/{proto.op_type}")
        proto.input[:] = [self._name(value) if value else "" for value in node.inputs]
        proto.output[:] = [self._name(value, proto.name) for value in node.outputs]
        for name, body in node.bodies.items():
            proto.attribute.append(helper.make_attribute(name, self._graph(body, provenance)))
        source = self._source(provenance)
        if node.provenance is None:  # LiteRT cannot run it apart from the layer around it
            source = replace(source, details="")
        if node.input_error:
            source = replace(source, input_error=node.input_error)
        self.sources[proto.name] = source
        return proto

    def _source(self, of: Provenance) -> armnn.LayerSource:
        if of not in self._sources:
            inputs, outputs = (
                [(self._name(value), port) for port, value in side.items()]
                for side in (of.inputs, of.outputs)
            )
            details = Origin(of.subgraph, of.operators, inputs, outputs, of.unread).encode()
            self._sources[of] = armnn.LayerSource(MODEL_FORMAT, of.operator, details, self._file)
        return self._sources[of]

    def _name(self, value: Value, otherwise: str = "constant") -> str:
        value = value.alias_of or value
        if value not in self._named:
            wish = value.name[-_LONGEST_NAME:] or otherwise
            self._named[value] = self._value_names.take(wish)
        if value.constant is not None and self._named[value] not in self.weights:
            self.weights[self._named[value]] = np.require(value.constant, requirements=["C", "A"])
        return self._named[value]

    def _declare(self, value: Value, otherwise: str = "result") -> onnx.ValueInfoProto:
        return helper.make_value_info(
            self._name(value, otherwise), type_proto(value.dtype, value.shape)
        )
