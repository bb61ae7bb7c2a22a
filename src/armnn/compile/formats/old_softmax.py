"""Mends the `Shape`, `Flatten` and `Reshape` that ONNX's converter puts around an old Softmax.

Before opset 13, Softmax and its kin flattened their input to a matrix at `axis`.
"""

import onnx
from onnx import helper

from armnn.compile.formats.inference import infer_shapes
from armnn.compile.formats.values import read_value
from armnn.compile.formats.walk import all_graphs

_FAMILY = ("Softmax", "LogSoftmax", "Hardmax")


def fix_wrappers(old_model: onnx.ModelProto, converted: onnx.ModelProto) -> None:
    """Drop those around the last axis, where they do nothing but keep engines from fusing.

    The converter would too, but misses each rank that follows from a computed shape.
    """
    graphs = all_graphs(converted.graph)
    reshapes = list(map(_added_reshapes, all_graphs(old_model.graph), graphs))
    if not any(reshapes):
        return
    inferred_graphs = all_graphs(infer_shapes(converted).graph)
    for graph, inferred, added in zip(graphs, inferred_graphs, reshapes, strict=True):
        makers = {name: node for node in graph.node for name in node.output}
        values = {value.name: value for value in inferred.value_info}
        idle = set()
        for reshape in added:
            softmax, sizes = (makers[name] for name in reshape.input)
            flatten = makers[softmax.input[0]]
            axis, value = flatten.attribute[0].i, values.get(sizes.output[0])
            if value and read_value(value).shape == (axis + 1,):  # one size for each axis
                idle |= {sizes.name, flatten.name, reshape.name}
                softmax.input[0], softmax.output[0] = flatten.input[0], reshape.output[0]
            else:  # in the shape that it restores, a zero is a size like any other
                reshape.attribute.append(helper.make_attribute("allowzero", 1))
        for position in reversed(range(len(graph.node))):
            if graph.node[position].name in idle:
                del graph.node[position]


def _added_reshapes(old: onnx.GraphProto, new: onnx.GraphProto) -> list[onnx.NodeProto]:
    results = {name for node in old.node if node.op_type in _FAMILY for name in node.output}
    return [node for node in new.node if node.op_type == "Reshape" and node.output[0] in results]
