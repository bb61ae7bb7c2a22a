"""Raises an old model to the baseline opset, so that kernels need not know older meanings.

ONNX's converter does the work. What it gets wrong is mended here, or else the model stays as it is.
"""

import logging
from collections import Counter

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from armnn.formats.old_softmax import mend_wrappers
from armnn.formats.repair import name_layers
from armnn.formats.schemas import BASELINE_OPSET
from armnn.formats.types import forget_doubtful_shapes
from armnn.formats.walk import all_graphs, constant_tensors

_log = logging.getLogger("armnn")


class _UnconvertibleError(Exception):
    """Its text says why."""


def convert_to_baseline(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the converted model, or the model itself if it is recent or cannot be converted."""
    opset = next((o.version for o in model.opset_import if o.domain == ""), BASELINE_OPSET)
    if opset >= BASELINE_OPSET:
        return model
    try:
        return _convert(model, opset)
    except _UnconvertibleError as error:
        _log.info("The model stays at opset %d: %s", opset, error)
        return model


def _convert(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    old_graphs = all_graphs(model.graph)
    _check_meanings(old_graphs, opset)
    try:
        converted = version_converter.convert_version(model, BASELINE_OPSET)
    except Exception as error:  # its C++ raises many types, with no common base
        raise _UnconvertibleError(error) from error

    new_graphs = all_graphs(converted.graph)
    if opset < 11:
        _retype_operands(new_graphs)
        _drop_pad_values(new_graphs)
    taken = {name for graph in old_graphs for name in _defined_names(graph)}
    for number, (old, new) in enumerate(zip(old_graphs, new_graphs, strict=True)):
        _restore_names(old, new)
        invented = Counter(_defined_names(new)) - Counter(_defined_names(old))
        if not taken.isdisjoint(invented):
            raise _UnconvertibleError("the converter gave a new value the name of an old one")
        if number:  # it numbers new values in each graph anew, but a body may not hide a name
            _rename(new, {name: f"{name}_in_body_{number}" for name in invented})
        name_layers(new)

    # The converter rewrites declared shapes with what it has inferred.
    for field in ("input", "output", "value_info"):
        converted.graph.ClearField(field)
        getattr(converted.graph, field).extend(getattr(model.graph, field))
    forget_doubtful_shapes(converted)
    mend_wrappers(model, converted)
    return converted


def _check_meanings(graphs: list[onnx.GraphProto], opset: int) -> None:
    """Refuse the nodes that the converter accepts, and then makes compute something else."""
    mentioned = {name for graph in graphs for node in graph.node for name in node.input if name}
    mentioned |= {value.name for graph in graphs for value in (*graph.output, *graph.value_info)}
    constants = constant_tensors(graphs)

    def changes(node: onnx.NodeProto) -> bool:
        match node.op_type:
            case "PRelu":  # its slopes were for channels, and now broadcast from the last axis
                return opset < 7
            case "Scan":  # the converter drops the batch axis
                return opset < 9
            case "Dropout":  # its mask was no boolean
                return opset < 10 and not mentioned.isdisjoint(node.output[1:])
            case "BatchNormalization":  # further outputs meant training
                return opset < 14 and any(node.output[1:])
            case "Resize" if opset < 11 and _text(node, "mode") != "linear":
                scales = constants.get(node.input[1])  # "nearest" rounded up where it shrank
                return scales is None or bool((numpy_helper.to_array(scales) < 1).any())
            case "Resize":  # later opsets lack this mode
                return _text(node, "coordinate_transformation_mode") == "tf_half_pixel_for_nn"
        return False

    for node in (node for graph in graphs for node in graph.node):
        if node.domain == "" and changes(node):
            raise _UnconvertibleError(f"its layer {node.name!r} would change its meaning")


def _retype_operands(graphs: list[onnx.GraphProto]) -> None:
    """Give the data's type to the float32 inputs that were attributes of a `Clip` or a `Pad`."""
    types = {
        value.name: value.type.tensor_type.elem_type
        for graph in graphs
        for value in (*graph.input, *graph.value_info, *graph.output)
    }
    constants = constant_tensors(graphs)
    types |= {name: tensor.data_type for name, tensor in constants.items()}
    for graph in graphs:
        own_constants = constant_tensors([graph])
        for node in graph.node:
            if node.domain == "" and node.op_type in ("Clip", "Pad") and types.get(node.input[0]):
                dtype = helper.tensor_dtype_to_np_dtype(types[node.input[0]])
                for name in filter(None, node.input[1 if node.op_type == "Clip" else 2 :]):
                    tensor = own_constants[name]
                    with np.errstate(over="ignore"):  # a bound past float16 becomes infinite
                        value = numpy_helper.to_array(tensor).astype(dtype)
                    tensor.CopyFrom(numpy_helper.from_array(value, tensor.name))


def _drop_pad_values(graphs: list[onnx.GraphProto]) -> None:
    """Remove the attribute that the converter leaves on a `Pad` whose mode has no use for it."""
    for node in (node for graph in graphs for node in graph.node):
        if node.domain == "" and node.op_type == "Pad":
            for attribute in [a for a in node.attribute if a.name == "value"]:
                node.attribute.remove(attribute)


def _restore_names(old: onnx.GraphProto, new: onnx.GraphProto) -> None:
    """Name a retired operator's successor, and its result, as before. Hints refer to them."""
    names = {}
    for retired, successor in {"Upsample": "Resize", "Scatter": "ScatterElements"}.items():
        originals = [node for node in old.node if node.op_type == retired and not node.domain]
        replacements = (node for node in new.node if node.op_type == successor and not node.domain)
        for original, node in zip(originals, replacements, strict=False):
            node.name = original.name
            names[node.output[0]] = original.output[0]
    for graph in all_graphs(new) if names else ():
        _rename(graph, names)


def _rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    for tensor in graph.initializer:
        tensor.name = names.get(tensor.name, tensor.name)


def _defined_names(graph: onnx.GraphProto) -> list[str]:
    given = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
    return [*given, *(name for node in graph.node for name in node.output if name)]


def _text(node: onnx.NodeProto, name: str) -> str | None:
    return next((a.s.decode() for a in node.attribute if a.name == name), None)
