"""Walks the graphs that are nested in an ONNX graph."""

from collections.abc import Iterator

import onnx


def bodies_of(node: onnx.NodeProto) -> Iterator[tuple[str, onnx.GraphProto]]:
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield attribute.name, attribute.g


def all_graphs(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    """Return the graph and every body in it, at any depth."""
    graphs = [graph]
    for outer in graphs:  # grows while it is walked
        graphs += [body for node in outer.node for _, body in bodies_of(node)]
    return graphs


def is_constant(node: onnx.NodeProto) -> bool:
    return node.op_type == "Constant" and node.domain in ("", "ai.onnx")


def constant_tensors(graphs: list[onnx.GraphProto]) -> dict[str, onnx.TensorProto]:
    """Return the initializers, and the tensors of `Constant` nodes, by name."""
    constants = {tensor.name: tensor for graph in graphs for tensor in graph.initializer}
    for node in (node for graph in graphs for node in graph.node if is_constant(node)):
        if node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
    return constants
