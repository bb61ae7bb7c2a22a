"""Splits a model into its large weights and a small model that is fast to convert."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from armnn.compile.formats.functions import Inliner
from armnn.compile.formats.walk import all_graphs, is_constant
from armnn.errors import ModelError
from armnn.ir.graph import Array
from armnn.ir.protobuf.weights import is_large, read_sparse_tensor, read_tensor

_OLDEST_IR_VERSION = 7  # older ones want every weight listed as an input
_WITHOUT_TENSORS = (AttributeProto.INT, AttributeProto.INTS, AttributeProto.FLOAT)
_LISTED_TYPES = {
    ("value_int", AttributeProto.INT): "int64",
    ("value_ints", AttributeProto.INTS): "int64",
    ("value_float", AttributeProto.FLOAT): "float32",
    ("value_floats", AttributeProto.FLOATS): "float32",
    ("value_string", AttributeProto.STRING): "object",
    ("value_strings", AttributeProto.STRINGS): "object",
}


def split_weights(
    model: onnx.ModelProto, path: Path | None, already_read: Mapping[str, Array]
) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """Return a copy in which the large weights are the last inputs, and those weights.

    The copy has no functions, no sparse or external tensors, and no `Constant` in its main graph.
    It is a copy, because the model may be the caller's, and a message never gives memory back.
    """
    source = model.graph
    inliner = Inliner(model, already_read)
    skeleton = onnx.ModelProto(
        ir_version=min(max(model.ir_version, _OLDEST_IR_VERSION), onnx.IR_VERSION),
        opset_import=[helper.make_opsetid(*opset) for opset in inliner.opsets.items()],
    )
    graph = skeleton.graph
    graph.name = "main"
    weights = dict(already_read)
    constant_names = {*weights, *(value.name for value in source.input)}

    def add_constant(name: str, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> None:
        constant_names.add(name)
        if isinstance(tensor, onnx.SparseTensorProto):
            dense = read_sparse_tensor(tensor, path)
            if is_large(tensor):
                weights[name] = dense
            else:
                graph.initializer.append(numpy_helper.from_array(dense, name))
        elif is_large(tensor):
            weights[name] = read_tensor(tensor, path)
        else:
            graph.initializer.append(tensor)
            graph.initializer[-1].name = name

    for sparse in source.sparse_initializer:
        add_constant(sparse.values.name, sparse)
    for tensor in source.initializer:
        add_constant(tensor.name, tensor)
    for node in inliner.main_nodes(graph.value_info):
        value = _value_of(node) if is_constant(node) else None
        if value is None:
            graph.node.append(node)
        elif node.output[0] in constant_names:
            raise ModelError(f"makes the value {node.output[0]!r} twice. Export it again")
        else:
            add_constant(node.output[0], value)

    fixed = {*weights, *(tensor.name for tensor in graph.initializer)}
    graph.input.extend(value for value in source.input if value.name not in fixed)
    graph.input.extend(
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(w.dtype), w.shape)
        for name, w in weights.items()
    )
    graph.output.extend(source.output)
    graph.value_info.extend(source.value_info)
    _embed_tensors(skeleton, path)
    return skeleton, weights


def _value_of(node: onnx.NodeProto) -> onnx.TensorProto | onnx.SparseTensorProto | None:
    """Return the tensor of a `Constant`, or `None` if it is malformed, for the checker to say."""
    if len(node.attribute) != 1 or len(node.output) != 1 or node.input:
        return None
    attribute = node.attribute[0]
    match attribute.name:
        case "value" if attribute.type == AttributeProto.TENSOR:
            return attribute.t
        case "sparse_value" if attribute.type == AttributeProto.SPARSE_TENSOR:
            return attribute.sparse_tensor
    dtype = _LISTED_TYPES.get((attribute.name, attribute.type))
    if dtype is None:
        return None
    return numpy_helper.from_array(np.array(helper.get_attribute_value(attribute), dtype))


def _embed_tensors(skeleton: onnx.ModelProto, path: Path | None) -> None:
    """Make inline every tensor that is left, so that no engine is ever told of a file."""
    for graph in all_graphs(skeleton.graph):
        graph.initializer.extend(
            _densified(sparse, path, sparse.values.name) for sparse in graph.sparse_initializer
        )
        del graph.sparse_initializer[:]
        tensors = list(graph.initializer)
        for node in graph.node:
            for attribute in node.attribute:
                if attribute.type == AttributeProto.SPARSE_TENSOR and is_constant(node):
                    dense = _densified(attribute.sparse_tensor, path)
                    attribute.CopyFrom(helper.make_attribute("value", dense))
                elif attribute.type not in _WITHOUT_TENSORS:
                    sparse = [attribute.sparse_tensor, *attribute.sparse_tensors]
                    tensors += [attribute.t, *attribute.tensors]
                    tensors += [part for s in sparse for part in (s.values, s.indices)]
        for tensor in tensors:
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                tensor.CopyFrom(numpy_helper.from_array(read_tensor(tensor, path), tensor.name))


def _densified(
    sparse: onnx.SparseTensorProto, path: Path | None, name: str | None = None
) -> onnx.TensorProto:
    dense = read_sparse_tensor(sparse, path)
    if dense.nbytes >= onnx.checker.MAXIMUM_PROTOBUF // 2:
        raise ModelError(
            f"is too large: a sparse constant in a body stands for {dense.nbytes:,} bytes. "
            "Move it to the main graph"
        )
    return numpy_helper.from_array(dense, name)
