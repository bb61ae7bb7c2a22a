"""Converts an ONNX model to OpenVINO's own graph, and makes the edits that ONNX cannot express."""

from collections.abc import Mapping
from typing import Any

import onnx
import openvino as ov
from numpy.typing import NDArray

from . import arm
from .editor import all_onnx_nodes
from .engine import IS_ARM, shareable, shared_core
from .nodes import all_nodes, fence

# For this location, OpenVINO's reader takes the offset of external data as an address in memory.
_IN_MEMORY = "*/_ORT_MEM_ADDR_/*"
# Nodes that OpenVINO may drop or look through before it matches a pattern.
_REMOVABLE = frozenset(
    {"Broadcast", "Convert", "ConvertLike", "Identity", "Reshape", "Slice", "Squeeze", "Tile"}
    | {"Transpose", "Unsqueeze"}
)


def convert(model: onnx.ModelProto, weights: Mapping[str, NDArray[Any]]) -> ov.Model:
    """Read a model some of whose inputs stand for `weights`, most of which are not copied."""
    arrays = {name: shareable(array) for name, array in weights.items()}
    _give_extensions_constants(model, arrays)
    converted = shared_core().read_model(model.SerializeToString())
    for value, parameter in zip(model.graph.input, converted.get_parameters(), strict=True):
        if value.name in arrays:
            constant = ov.op.Constant(arrays[value.name], shared_memory=True)
            parameter.output(0).replace(constant.output(0))
            converted.remove_parameter(parameter)
    converted.validate_nodes_and_infer_types()
    return converted


def _give_extensions_constants(model: onnx.ModelProto, weights: Mapping[str, NDArray[Any]]) -> None:
    """Turn the weights of operators outside ONNX's own domain from inputs into initializers.

    OpenVINO's reader unpacks such weights, as those of `MatMulNBits`, so it must see their values.
    """
    needed = {name for node in all_onnx_nodes(model.graph) if node.domain for name in node.input}
    graph = model.graph
    for index, value in reversed(list(enumerate(graph.input))):
        if value.name in needed and (array := weights.get(value.name)) is not None:
            tensor = graph.initializer.add(name=value.name, dims=array.shape)
            tensor.data_type = value.type.tensor_type.elem_type
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": _IN_MEMORY, "offset": array.ctypes.data, "length": array.nbytes}
            for key, text in place.items():
                tensor.external_data.add(key=key, value=str(text))
            del graph.input[index]


def make_exact(model: ov.Model) -> None:
    """Set the switches that an ONNX model has no way to set, and avoid Arm's wrong kernels."""
    for node in all_nodes(model):
        match node.get_type_name():
            case "Divide":  # else OpenVINO multiplies by the reciprocal, and 41 / 41 is less than 1
                node.get_rt_info()["nonconvertable_divide_0"] = True
            case "TopK":  # of equal values, ONNX wants the first
                node.set_attribute("stable", True)
            case _ if IS_ARM:
                arm.repair(node)


def prevent_fusions_lost_on_export(model: ov.Model) -> None:
    """Fence off the fusions that make a saved part wrong. A trusted backend needs these too."""
    for node in all_nodes(model):
        match node.get_type_name():
            case "GRUSequence" | "LSTMSequence" | "RNNSequence":
                # OpenVINO would replace the transposes around it by a note, which is not exported.
                fence(node.input(0))
            case "Concat" if _may_be_rotary_embedding(node):
                fence(node.input(0))


def _may_be_rotary_embedding(concat: ov.Node) -> bool:
    """Every form of rotary embedding joins two halves along the last axis, the first one computed.

    OpenVINO's fusion checks neither the halves' sizes nor how the sines broadcast, and its export
    leaves out a setting of the fused kernel.
    """
    result = concat.output(0)
    rank = result.partial_shape.rank
    is_last_axis = rank.is_dynamic or concat.get_axis() in (-1, rank.get_length() - 1)
    if len(concat.inputs()) != 2 or not is_last_axis or not result.element_type.is_real():
        return False
    source = concat.input_value(0).get_node()
    while source.get_type_name() in _REMOVABLE:
        source = source.input_value(0).get_node()
    return source.get_type_name() in ("Add", "Divide", "Multiply", "Negative", "Subtract")


def is_dynamic(model: ov.Model) -> bool:
    ports = (port for node in all_nodes(model) for port in node.outputs())
    return any(port.partial_shape.is_dynamic for port in ports)


def passes_an_input_through(compiled: ov.CompiledModel) -> bool:
    """Tell whether nothing is left between an input and an output, as after a redundant Cast.

    OpenVINO would leave such an output unset, or write it into the input of an earlier run.
    """
    sources = (result.input_value(0) for result in compiled.get_runtime_model().get_results())
    return any(source.get_node().get_type_name() == "Parameter" for source in sources)


def copy_outputs(model: ov.Model) -> None:
    for result in model.get_results():
        fence(result.input(0))
