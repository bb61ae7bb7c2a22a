"""Finds out the type and shape of each value."""

from collections.abc import Container, Mapping

import onnx
from onnx import helper

from armnn.formats.inference import infer_shapes
from armnn.formats.schemas import find_schema
from armnn.formats.walk import all_graphs
from armnn.graph import TensorInfo

# What exporters write for "any size". Unlike real names, these do not promise equal sizes.
_NAMELESS = frozenset({"", "?", "-1", "None"})


def read_value(value: onnx.ValueInfoProto, symbols: Container[str] | None = None) -> TensorInfo:
    """Describe a value. With `symbols`, other symbolic dimensions count as unknown."""
    kind = value.type.WhichOneof("value")
    if kind is None:
        return TensorInfo(value.name)
    if kind != "tensor_type":
        return TensorInfo(
            value.name,
            kind=kind.removesuffix("_type"),
            _onnx_type=value.type.SerializeToString(),
            _elements=tuple(
                read_value(onnx.ValueInfoProto(name=value.name, type=element))
                for element in _element_types(value.type, kind)
            ),
        )
    tensor = value.type.tensor_type
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else None
    if not tensor.HasField("shape"):
        return TensorInfo(value.name, dtype)
    return TensorInfo(value.name, dtype, tuple([_size(d, symbols) for d in tensor.shape.dim]))


def _element_types(container: onnx.TypeProto, kind: str) -> list[onnx.TypeProto]:
    if kind == "map_type":
        key = helper.make_tensor_type_proto(container.map_type.key_type, ())
        return [key, container.map_type.value_type]
    holds_one_type = kind in ("sequence_type", "optional_type")
    return [getattr(container, kind).elem_type] if holds_one_type else []


def _size(
    dimension: onnx.TensorShapeProto.Dimension, symbols: Container[str] | None
) -> int | str | None:
    if dimension.HasField("dim_value"):
        return dimension.dim_value if dimension.dim_value >= 0 else None
    name = dimension.dim_param
    return name if name not in _NAMELESS and (symbols is None or name in symbols) else None


def forget_doubtful_shapes(model: onnx.ModelProto) -> None:
    """Drop the declared shapes that inference can work out.

    They go stale when somebody makes a model's batch size dynamic, and backends would be told a
    shape that no run has.
    """
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    for graph in all_graphs(model.graph):
        settled: set[str] = set()
        for node in graph.node:
            schema = find_schema(node.op_type, node.domain, opsets[node.domain])
            if schema is None or not schema.infers_types:
                settled.update(node.output)
        # An output's declaration would hide the shape of the input or constant that it names.
        given = {v.name: v.type for v in graph.input if v.type.WhichOneof("value")}
        constants = {tensor.name: tensor for tensor in graph.initializer}
        for value in graph.output:
            if tensor := constants.get(value.name):
                value.type.CopyFrom(helper.make_tensor_type_proto(tensor.data_type, tensor.dims))
            elif value.name in given:
                value.type.CopyFrom(given[value.name])
        settled.update(given, constants)
        made = {name for node in graph.node for name in node.output}
        # Of an output that is declared twice, inference would fill in one declaration only.
        made -= {value.name for value in graph.output if value.type.WhichOneof("value")}
        kept = [value for value in graph.value_info if value.name in made]
        graph.ClearField("value_info")
        graph.value_info.extend(kept)
        for value in (*graph.value_info, *graph.output):
            if value.name not in settled and value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")
        for value in (*graph.input, *graph.value_info, *graph.output):
            for dimension in value.type.tensor_type.shape.dim:
                if _size(dimension, None) is None:
                    dimension.Clear()


def infer_types(model: onnx.ModelProto, dims: Mapping[str, int]) -> onnx.ModelProto:
    """Return a copy with every type that can be inferred once `dims` are fixed."""
    if dims:
        model = onnx.ModelProto.FromString(model.SerializeToString())
        for value in (*model.graph.input, *model.graph.value_info, *model.graph.output):
            for dimension in value.type.tensor_type.shape.dim:
                if dimension.dim_param in dims:
                    dimension.dim_value = dims[dimension.dim_param]
    return infer_shapes(model)
