"""Finds out the type and shape of each value."""

from collections.abc import Mapping

import onnx
from onnx import helper

from armnn.compile.formats.loop_shapes import infer_with_loops
from armnn.compile.formats.values import forget_shape, read_size
from armnn.compile.formats.walk import bodies_of
from armnn.ir.graph.tensor import name_of_axis
from armnn.ir.protobuf.schemas import find_schema


def forget_doubtful_shapes(model: onnx.ModelProto) -> None:
    """Drop the declared shapes that inference can work out.

    They go stale when somebody makes a model's batch size dynamic, and backends would be told a
    shape that no run has.
    """
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    scanned: set[str] = set()  # these keep their rank, without which engines refuse a Scan
    graphs = [model.graph]
    for graph in graphs:  # grows while it is walked
        settled: set[str] = set()
        for node in graph.node:
            schema = find_schema(node.op_type, node.domain, opsets[node.domain])
            if schema is None or not schema.infers_types:
                settled.update(node.output)  # inference does not enter its bodies either
                continue
            graphs += (body for _, body in bodies_of(node))
            if node.op_type in ("Scan", "SequenceMap"):
                for _, body in bodies_of(node):
                    scanned.update(value.name for value in (*body.input, *body.output))
        # An output's declaration would hide the shape of the input or constant that it names.
        given = {v.name: v.type for v in graph.input if v.type.WhichOneof("value")}
        constants = {tensor.name: tensor for tensor in graph.initializer}
        for value in graph.output:
            if tensor := constants.get(value.name):
                value.type.CopyFrom(helper.make_tensor_type_proto(tensor.data_type, tensor.dims))
            elif value.name in given:
                value.type.CopyFrom(given[value.name])
        settled.update(given, constants, scanned.intersection(v.name for v in graph.output))
        made = {name for node in graph.node for name in node.output}
        # Of an output that is declared twice, inference would fill in one declaration only.
        made -= {value.name for value in graph.output if value.type.WhichOneof("value")}
        kept = [value for value in graph.value_info if value.name in made]
        graph.ClearField("value_info")
        graph.value_info.extend(kept)
        for value in (*graph.value_info, *graph.output):
            if value.name not in settled:
                forget_shape(value.type)
        for value in (*graph.input, *graph.value_info, *graph.output):
            for dimension in value.type.tensor_type.shape.dim:
                if value.name in scanned or read_size(dimension, None) is None:
                    dimension.Clear()


def infer_types(model: onnx.ModelProto, dims: Mapping[str, int]) -> onnx.ModelProto:
    """Return a copy with every type that can be inferred once `dims` are fixed."""
    if dims:
        model = onnx.ModelProto.FromString(model.SerializeToString())
        for value in (*model.graph.input, *model.graph.value_info, *model.graph.output):
            for dimension in value.type.tensor_type.shape.dim:
                if dimension.dim_param in dims:
                    dimension.dim_value = dims[dimension.dim_param]
        for value in model.graph.input:
            for axis, dimension in enumerate(value.type.tensor_type.shape.dim):
                if (name := name_of_axis(value.name, axis)) in dims:
                    dimension.dim_value = dims[name]
    return infer_with_loops(model)
