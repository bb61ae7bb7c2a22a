"""Splits a model into its large weights and a small model that is quick to convert."""

import math
from pathlib import Path

import onnx
from onnx import helper, numpy_helper

from armnn.formats.walk import all_graphs, is_constant
from armnn.formats.weights import read_sparse_tensor, read_tensor
from armnn.graph import Array

# Type inference reads the values of shapes, axes and scales, which are all smaller than this.
_LARGE_ELEMENTS = 256
_OLDEST_IR_VERSION = 7  # older ones want every weight listed as an input


def split_weights(
    model: onnx.ModelProto, path: Path | None
) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """Return a copy in which the large weights are the last inputs, and those weights.

    A copy, because the model may be the caller's, and because a message never gives memory back.
    """
    source = model.graph
    skeleton = onnx.ModelProto(
        ir_version=min(max(model.ir_version, _OLDEST_IR_VERSION), onnx.IR_VERSION),
        opset_import=model.opset_import,
        functions=model.functions,
    )
    graph = skeleton.graph
    graph.name = "main"
    weights = {s.values.name: read_sparse_tensor(s, path) for s in source.sparse_initializer}
    for tensor in source.initializer:
        if _is_large(tensor):
            weights[tensor.name] = read_tensor(tensor, path)
        else:
            graph.initializer.append(tensor)
    for node in source.node:
        if is_constant(node) and len(node.attribute) == 1 and _is_large(node.attribute[0].t):
            weights[node.output[0]] = read_tensor(node.attribute[0].t, path)
        else:
            graph.node.append(node)

    constant_names = {*weights, *(tensor.name for tensor in graph.initializer)}
    graph.input.extend(value for value in source.input if value.name not in constant_names)
    graph.input.extend(
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(w.dtype), w.shape)
        for name, w in weights.items()
    )
    graph.output.extend(source.output)
    graph.value_info.extend(source.value_info)
    return skeleton, weights


def embed_small_weights(skeleton: onnx.ModelProto, path: Path | None) -> None:
    """Make inline every tensor that is left, so that no engine is ever told of a file."""
    for graph in all_graphs(skeleton.graph):
        graph.initializer.extend(
            numpy_helper.from_array(read_sparse_tensor(sparse, path), sparse.values.name)
            for sparse in graph.sparse_initializer
        )
        del graph.sparse_initializer[:]
        tensors = list(graph.initializer)
        for node in graph.node:
            for attribute in node.attribute:
                sparse = [attribute.sparse_tensor, *attribute.sparse_tensors]
                tensors += [attribute.t, *attribute.tensors]
                tensors += [part for s in sparse for part in (s.values, s.indices)]
        for tensor in tensors:
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                tensor.CopyFrom(numpy_helper.from_array(read_tensor(tensor, path), tensor.name))


def _is_large(tensor: onnx.TensorProto) -> bool:
    return math.prod(tensor.dims) > _LARGE_ELEMENTS
