"""Turns nodes back into an ONNX model."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from armnn.errors import InvalidArgumentError
from armnn.ir.graph.structure import Graph, Node
from armnn.ir.graph.tensor import Array, Shape, TensorInfo, onnx_type_of
from armnn.plugins.files import OWNER_ONLY, replacing

# Engines read shapes, axes and scales while they infer types, so small constants stay inline.
SMALL_CONSTANT_BYTES = 1024


def export_model(
    graph: Graph,
    nodes: Sequence[Node],
    inputs: Sequence[TensorInfo],
    outputs: Sequence[TensorInfo],
    weights: str,
) -> onnx.ModelProto:
    if weights not in ("inline", "external", "inputs"):
        raise InvalidArgumentError(f"weights is 'inline', 'external' or 'inputs', not {weights!r}")
    constants = graph.constants_among([*(t for node in nodes for t in node.reads), *outputs])
    left_out = {name for name, value in constants.items() if weights != "inline" and _large(value)}
    inline_bytes = sum(value.nbytes for name, value in constants.items() if name not in left_out)
    if inline_bytes >= onnx.checker.MAXIMUM_PROTOBUF:
        raise InvalidArgumentError(
            f"{inline_bytes:,} bytes of weights do not fit an ONNX message; "
            "use to_onnx(weights='external') or save()"
        )

    model = onnx.ModelProto(ir_version=graph.ir_version, producer_name="armnn-core")
    model.opset_import.extend(helper.make_opsetid(*opset) for opset in graph.opsets.items())
    proto = model.graph
    proto.name = "subgraph"
    for node in nodes:
        proto.node.add().MergeFromString(node.encoded)
    proto.input.extend(map(value_info, inputs))
    proto.output.extend(map(value_info, outputs))
    leaving = {output.name for output in outputs}
    for result in (result for node in nodes for result in node.outputs):
        if result and result.name not in leaving and (declared := _inner_type(result)):
            proto.value_info.add(name=result.name, type=declared)
    for name, value in constants.items():
        if name not in left_out:
            proto.initializer.append(numpy_helper.from_array(value, name))
        elif weights == "inputs":
            proto.input.append(value_info(TensorInfo(name, value.dtype, value.shape)))
        else:
            tensor = proto.initializer.add(name=name, dims=value.shape)
            tensor.data_type = helper.np_dtype_to_tensor_dtype(value.dtype)
            _point_at(tensor, "weights.data", 0, value.nbytes)
    return model


def save_model(
    model: onnx.ModelProto, constants: Mapping[str, Array], path: str | os.PathLike[str]
) -> None:
    """Write a model whose large weights are marked external, and those weights."""
    data_path = Path(f"{os.fspath(path)}.data")
    external = [tensor for tensor in model.graph.initializer if tensor.external_data]
    # A part does not know who may read the model that it comes from.
    with replacing(path, limits=[OWNER_ONLY], sync=False) as draft:
        if external:
            with (
                replacing(data_path, limits=[OWNER_ONLY], sync=False) as data_draft,
                Path(data_draft).open("wb") as data,
            ):
                for tensor in external:
                    value = constants[tensor.name]
                    _point_at(tensor, data_path.name, data.tell(), value.nbytes)
                    np.asarray(value, value.dtype.newbyteorder("<")).tofile(data)
        Path(draft).write_bytes(model.SerializeToString())


def value_info(tensor: TensorInfo) -> onnx.ValueInfoProto:
    if tensor.kind != "tensor":
        return helper.make_value_info(tensor.name, onnx.TypeProto.FromString(onnx_type_of(tensor)))
    if tensor.dtype is None:
        return helper.make_empty_tensor_value_info(tensor.name)
    element_type = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_value_info(tensor.name, element_type, tensor.shape)


def _inner_type(tensor: TensorInfo) -> onnx.TypeProto | None:
    """Symbolic names are left out: engines would take them for a promise of equal sizes."""
    if tensor.dtype is None:
        return None
    sizes = tensor.shape and tuple([n if isinstance(n, int) else None for n in tensor.shape])
    return _tensor_type(tensor.dtype, sizes)


@lru_cache(maxsize=1024)
def _tensor_type(dtype: np.dtype[Any], shape: Shape) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)


def _large(value: Array) -> bool:
    # Strings and the narrow types are not stored in a file as they are in an array.
    is_plain = value.dtype.isbuiltin != 2 and value.dtype.kind in "biufc"
    return is_plain and value.nbytes > SMALL_CONSTANT_BYTES


def _point_at(tensor: onnx.TensorProto, location: str, offset: int, length: int) -> None:
    tensor.data_location = onnx.TensorProto.EXTERNAL
    del tensor.external_data[:]
    for key, value in {"location": location, "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))
