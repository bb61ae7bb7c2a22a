"""Infers the types of one node's results again, once more is known of its inputs."""

from collections.abc import Hashable, Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from armnn.compile.formats.types import infer_types
from armnn.compile.formats.values import read_value, symbols_of
from armnn.compile.formats.walk import all_graphs
from armnn.errors import ModelError
from armnn.ir.graph import Array, Graph, Node, TensorInfo
from armnn.ir.graph.tensor import onnx_type_of
from armnn.ir.protobuf.export import value_info
from armnn.ir.protobuf.weights import LARGE_ELEMENTS


class Refiner:
    """Remembers its answers, since the blocks of a network ask the same questions."""

    def __init__(self, graph: Graph) -> None:
        opsets = [helper.make_opsetid(*opset) for opset in graph.opsets.items()]
        self._head = {"ir_version": graph.ir_version, "opset_import": opsets}
        self._answers: dict[Hashable, list[TensorInfo | None]] = {}

    def infer(self, node: Node, values: Mapping[str, Array]) -> dict[str, TensorInfo]:
        """Return the types of the node's results and of the values in its bodies, by name."""
        small = {
            tensor.name: values[tensor.name]
            for tensor in node.reads
            if tensor.name in values and values[tensor.name].size <= LARGE_ELEMENTS
        }
        if node.bodies or any(isinstance(v, np.ndarray) for v in node.attributes.values()):
            return self._ask_onnx(node, small)
        inputs = [
            t and (t.dtype, t.shape, onnx_type_of(t), t.name in small and small[t.name].tobytes())
            for t in node.inputs
        ]
        outputs = [tensor is None for tensor in node.outputs]
        key = (node.domain, node.op, *node.attributes.items(), tuple(inputs), tuple(outputs))
        if key not in self._answers:
            found = self._ask_onnx(node, small)
            self._answers[key] = [tensor and found[tensor.name] for tensor in node.outputs]
        pairs = zip(node.outputs, self._answers[key], strict=True)
        return {tensor.name: answer for tensor, answer in pairs if tensor and answer}

    def _ask_onnx(self, node: Node, values: Mapping[str, Array]) -> dict[str, TensorInfo]:
        model = onnx.ModelProto(**self._head)  # type: ignore[arg-type]
        graph = model.graph
        graph.node.add().MergeFromString(node.encoded)
        graph.input.extend(value_info(t) for t in node.reads if t.name not in values)
        graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in values.items())
        graph.output.extend(onnx.ValueInfoProto(name=t.name) for t in node.outputs if t)
        try:
            inferred = infer_types(model, {})
        except ModelError:  # the node does not fit these sizes, as a run of it will say
            inferred = model
        symbols = symbols_of(model)
        return {
            value.name: read_value(value, symbols)
            for graph in all_graphs(inferred.graph)
            for value in (*graph.output, *graph.value_info, *graph.input)
        }
