"""Walks the graphs that are nested in an ONNX graph."""

from collections.abc import Iterator
from functools import lru_cache

import onnx
from onnx import AttributeProto, defs

from armnn.errors import ModelError


@lru_cache(maxsize=4096)
def _may_have_bodies(op: str, domain: str) -> bool:
    if isinstance(op, bytes) or isinstance(domain, bytes):  # protobuf could not decode it
        raise ModelError(f"has an operator that is not UTF-8 ({op!r}). Export it again")
    if not defs.has(op, domain):
        return True
    attributes = defs.get_schema(op, domain).attributes.values()
    return any(attribute.type == defs.OpSchema.AttrType.GRAPH for attribute in attributes)


def bodies_of(node: onnx.NodeProto) -> list[tuple[str, onnx.GraphProto]]:
    # Asking the schema is several times faster than reading each node's attributes.
    if not _may_have_bodies(node.op_type, node.domain):
        return []
    return [(a.name, a.g) for a in node.attribute if a.type == AttributeProto.GRAPH]


def all_graphs(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    """Return the graph and every body in it, at any depth. Each comes before its own bodies."""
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


def defined_names(graph: onnx.GraphProto) -> Iterator[str]:
    """Yield the names of the graph's own values: not those of its bodies, nor outer ones."""
    given = {value.name: None for value in graph.input}
    given |= {tensor.name: None for tensor in graph.initializer}
    given |= {sparse.values.name: None for sparse in graph.sparse_initializer}
    yield from given
    for node in graph.node:
        yield from filter(None, node.output)


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    """Return the version of each domain. ONNX's own is "", however the file spells it."""
    return {("" if o.domain == "ai.onnx" else o.domain): o.version for o in owner.opset_import}
