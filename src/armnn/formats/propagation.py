"""ONNX's shape inference with the values of sizes, where that is affordable."""

import onnx
from onnx import shape_inference

from armnn.formats.walk import all_graphs

# Before 1.24, inference takes any vector for a list of sizes, at 140 bytes an element.
_SPELLS_OUT_VECTORS = tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24)
_LONGEST_VECTOR = 2**14


def infer_and_propagate(model: onnx.ModelProto) -> onnx.ModelProto:
    if _SPELLS_OUT_VECTORS:
        without_values = shape_inference.infer_shapes(model)
        if any(map(_has_a_long_vector, all_graphs(without_values.graph))):
            return without_values
    return shape_inference.infer_shapes(model, data_prop=True)


def _has_a_long_vector(graph: onnx.GraphProto) -> bool:
    values = (*graph.input, *graph.value_info, *graph.output)
    shapes = (value.type.tensor_type.shape.dim for value in values)
    return any(len(shape) == 1 and shape[0].dim_value > _LONGEST_VECTOR for shape in shapes)
