"""Finds the files of external weights that a model names, wherever the tensors stand."""

from collections.abc import Iterable, Iterator

import onnx
from google.protobuf.message import DecodeError


def parse_locations(content: bytes) -> list[str]:
    """Return the locations in a serialized model. Other bytes have none."""
    try:
        return find_locations(onnx.ModelProto.FromString(content))
    except DecodeError:
        return []


def find_locations(model: onnx.ModelProto) -> list[str]:
    """Return the locations, which are relative to the model's folder."""
    graphs = [model.graph]
    for training in model.training_info:
        graphs += [training.initialization, training.algorithm]
    tensors = [tensor for graph in graphs for tensor in _in_graph(graph)]
    for function in model.functions:
        tensors += _in_attributes(function.attribute_proto)
        tensors += _in_attributes(each for node in function.node for each in node.attribute)
    entries = (entry for tensor in tensors for entry in tensor.external_data)
    locations = {entry.value for entry in entries if entry.key == "location"}
    return sorted(each for each in locations if isinstance(each, str) and "\0" not in each)


def _in_graph(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    yield from _in_sparse(graph.sparse_initializer)
    yield from _in_attributes(each for node in graph.node for each in node.attribute)


def _in_attributes(attributes: Iterable[onnx.AttributeProto]) -> Iterator[onnx.TensorProto]:
    for attribute in attributes:
        match attribute.type:
            case attribute.TENSOR | attribute.TENSORS:
                yield from (attribute.t, *attribute.tensors)
            case attribute.SPARSE_TENSOR | attribute.SPARSE_TENSORS:
                yield from _in_sparse((attribute.sparse_tensor, *attribute.sparse_tensors))
            case attribute.GRAPH | attribute.GRAPHS:
                for graph in (attribute.g, *attribute.graphs):
                    yield from _in_graph(graph)


def _in_sparse(tensors: Iterable[onnx.SparseTensorProto]) -> Iterator[onnx.TensorProto]:
    return (part for sparse in tensors for part in (sparse.values, sparse.indices))
