"""Builds the nodes that a backend's rewrite brings into a graph."""

from collections.abc import Mapping, Sequence

import onnx
from onnx import helper, numpy_helper

from armnn.compile.formats.build import build_graph
from armnn.compile.formats.repair import repair
from armnn.compile.formats.types import infer_types
from armnn.ir.graph import Array, Graph, TensorInfo
from armnn.ir.protobuf.export import SMALL_CONSTANT_BYTES, value_info


def build_fragment(
    nodes: Sequence[onnx.NodeProto],
    inputs: Sequence[TensorInfo],
    outputs: Sequence[TensorInfo],
    constants: Mapping[str, Array],
    within: Graph,
) -> Graph:
    """Check the nodes as a model's are checked, and infer the types of their new values."""
    weights = {name: c for name, c in constants.items() if c.nbytes > SMALL_CONSTANT_BYTES}
    inputs = [*inputs, *(TensorInfo(name, w.dtype, w.shape) for name, w in weights.items())]
    graph = helper.make_graph(
        nodes,
        "rewrite",
        [value_info(tensor) for tensor in inputs],
        [value_info(tensor) for tensor in outputs],
        [numpy_helper.from_array(c, name) for name, c in constants.items() if name not in weights],
    )
    opsets = {node.domain: 1 for node in nodes} | dict(within.opsets)
    model = onnx.ModelProto(
        ir_version=within.ir_version,
        graph=graph,
        opset_import=[helper.make_opsetid(*opset) for opset in opsets.items()],
    )
    repair(model)
    return build_graph(infer_types(model, {}), weights)
