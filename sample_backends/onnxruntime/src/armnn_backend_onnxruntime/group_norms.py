"""Keeps the digits of a GroupNormalization whose input has a large mean.

ONNX Runtime runs the function by which ONNX defines the operator. That subtracts the square of the
mean from the mean of the squares, so the backend subtracts each group's mean from the input first.
"""

import onnx
from onnx.helper import get_node_attr_value, make_node


def center_group_norms(graph: onnx.GraphProto) -> None:
    """Edit the graph and its bodies in place."""
    for position in reversed(range(len(graph.node))):
        node = graph.node[position]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                center_group_norms(attribute.g)
        if node.op_type == "GroupNormalization" and not node.domain:
            centering = _centering_nodes(node)
            node.input[0] = centering[-1].output[0]
            for added in reversed(centering):
                graph.node.insert(position, added)


def _centering_nodes(norm: onnx.NodeProto) -> list[onnx.NodeProto]:
    x = norm.input[0]
    shape, sizes, axes, groups, means, differences, centered = (
        f"{norm.output[0]}/centering/{number}" for number in range(7)
    )
    count = get_node_attr_value(norm, "num_groups")
    return [
        make_node("Shape", [x], [shape]),
        make_node("Constant", [], [sizes], value_ints=[0, count, -1]),
        make_node("Constant", [], [axes], value_ints=[2]),
        make_node("Reshape", [x, sizes], [groups]),
        make_node("ReduceMean", [groups, axes], [means]),
        make_node("Sub", [groups, means], [differences]),
        make_node("Reshape", [differences, shape], [centered]),
    ]
