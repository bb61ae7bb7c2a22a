"""ONNX's shape inference with the values of sizes, where that is affordable and sound."""

import copy
from functools import lru_cache
from typing import TypeAlias

import onnx
from onnx import TensorProto, defs, helper, shape_inference

from armnn.compile.formats.walk import all_graphs, constant_tensors
from armnn.errors import ModelError

Place: TypeAlias = tuple[int, int]  # of a graph among all graphs, and of a node in it
StandIns: TypeAlias = dict[Place, list[onnx.NodeProto]]

# Before 1.24, inference takes any vector for a list of sizes, at 140 bytes an element.
_SPELLS_OUT_VECTORS = tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24)
_LONGEST_VECTOR = 2**14


def infer_and_propagate(model: onnx.ModelProto) -> onnx.ModelProto:
    try:
        if _SPELLS_OUT_VECTORS:
            without_values = shape_inference.infer_shapes(model)
            if any(map(_has_a_long_vector, all_graphs(without_values.graph))):
                return without_values
        return shape_inference.infer_shapes(model, data_prop=True)
    except (shape_inference.InferenceError, ValueError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise ModelError(f"is not valid ({cause}). Export it again") from error


def _has_a_long_vector(graph: onnx.GraphProto) -> bool:
    values = (*graph.input, *graph.value_info, *graph.output)
    shapes = (value.type.tensor_type.shape.dim for value in values)
    return any(len(shape) == 1 and shape[0].dim_value > _LONGEST_VECTOR for shape in shapes)


def find_unsound_propagation(graphs: list[onnx.GraphProto]) -> StandIns:
    """Return stand-ins that stop the values of shapes where inference would get them wrong.

    It takes each value for a flat list of sizes: a `Cast` to bool changes nothing, a matrix is one
    row, and a bound of a `Slice` that it does not know is 0.
    """
    stand_ins = {}
    unsqueezed: set[str] = set()  # what may be a matrix, or comes from one
    for number, graph in enumerate(graphs):
        constants = set(constant_tensors([graph]))
        bounds = {"", *constants}
        for position, node in enumerate(graph.node):
            op = node.op_type
            if node.domain or not _propagates(op):
                continue
            inputs = list(node.input)
            is_unsqueezed = not unsqueezed.isdisjoint(inputs)
            match op:
                case "Shape":
                    continue
                case "Unsqueeze":
                    is_sound = is_unsqueezed = True
                    if inputs[0] in constants:
                        bounds.update(node.output)
                case "Add" | "Sub" | "Mul" | "Concat":
                    is_sound = True
                case "Cast":
                    types = (TensorProto.INT64, TensorProto.INT32)
                    is_sound = any(a.name == "to" and a.i in types for a in node.attribute)
                case "Slice":
                    is_sound = bounds.issuperset(inputs[1:])
                case "Gather" | "Squeeze" | "Size":
                    is_sound = not is_unsqueezed
                case _:
                    is_sound = False
            if not is_sound:
                stand_ins[number, position] = _without_values(node, constants)
            elif is_unsqueezed:
                unsqueezed.update(node.output)
    return stand_ins


@lru_cache(maxsize=1024)
def _propagates(op: str) -> bool:
    return defs.has(op) and defs.get_schema(op).has_data_propagation_function


def _without_values(node: onnx.NodeProto, constants: set[str]) -> list[onnx.NodeProto]:
    """Return nodes whose result has the same type, and no values that inference knows."""
    first = copy.copy(node)
    first.output[0] += " (hidden)"
    if node.op_type == "Slice" and not constants.issuperset(filter(None, node.input[3:])):
        first.input[1] += " (unknown)"  # or it takes axes of an unknown shape for none
    return [first, helper.make_node("Neg", first.output[:1], node.output[:1])]
