"""Raises an old model to the baseline opset, so that kernels need not know older meanings.

ONNX's converter does the work. What it gets wrong is fixed here, or else the model stays as it is.
"""

import copy
import logging
from collections import Counter
from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from armnn.compile.formats.old_softmax import fix_wrappers
from armnn.compile.formats.repair import name_layers
from armnn.compile.formats.types import forget_doubtful_shapes
from armnn.compile.formats.walk import (
    all_graphs,
    bodies_of,
    constant_tensors,
    defined_names,
    is_constant,
    opsets_of,
)
from armnn.errors import ModelError, describe
from armnn.ir.protobuf.schemas import BASELINE_OPSET, find_schema

_log = logging.getLogger("armnn")

# From opset 13 to the baseline, other operators only gained types, and attributes whose defaults
# keep their meaning.
_REDEFINED_SINCE_13 = ("BatchNormalization", "RoiAlign")


class _UnconvertibleError(Exception):
    """The model cannot be converted, for the reason in the message."""


def convert_to_baseline(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the converted model, or the model itself if it is recent or cannot be converted."""
    opset = opsets_of(model).get("", BASELINE_OPSET)
    if opset >= BASELINE_OPSET:
        return model
    try:
        return _convert(model, opset, BASELINE_OPSET)
    except _UnconvertibleError as error:
        _log.info("The model stays at opset %d: %s", opset, error)
        return model


def convert_node(
    node: onnx.NodeProto, opset: int, target: int, take_name: Callable[[str], str]
) -> list[onnx.NodeProto]:
    """Return the nodes that mean in the newer opset `target` what this node means in `opset`."""
    old, new = (find_schema(node.op_type, node.domain, version) for version in (opset, target))
    if (
        old is None
        or new is None
        or old.since_version == new.since_version
        or (old.changed_in is None and new.changed_in is None)
        or is_constant(node)
        or (bodies_of(node) and (opset > 8 or node.op_type != "Scan"))
    ):
        return [node]
    inputs, outputs = (
        [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(names) if name]
        for names in (node.input, node.output)
    )
    model = helper.make_model(
        helper.make_graph([node], "node", inputs, outputs),
        opset_imports=[helper.make_opsetid(node.domain, opset)],
    )
    try:
        if node.domain:
            raise _UnconvertibleError("ONNX has no converter for its domain")
        graph = _convert(model, opset, target).graph
    except _UnconvertibleError as error:
        raise ModelError(
            f"mixes the opsets {opset} and {target} through its functions, and its {node.op_type} "
            f"cannot be converted ({error}). Export it with one opset"
        ) from error
    known = {*node.input, *node.output}
    _rename(graph, {name: take_name(name) for name in defined_names(graph) if name not in known})
    for added in graph.node:
        added.name = node.name if added.op_type == node.op_type else ""
    constants = [helper.make_node("Constant", [], [t.name], value=t) for t in graph.initializer]
    return [*constants, *graph.node]


def _convert(model: onnx.ModelProto, opset: int, target: int) -> onnx.ModelProto:
    old_graphs = all_graphs(model.graph)
    operators = {node.op_type for graph in old_graphs for node in graph.node}
    if opset >= 13 and target <= BASELINE_OPSET and operators.isdisjoint(_REDEFINED_SINCE_13):
        converted = copy.copy(model)  # the converter would take long to change nothing else
        next(o for o in converted.opset_import if o.domain == "").version = target
        return converted

    _check_meanings(old_graphs, opset)
    try:
        converted = _run_converter(model, target)
    except Exception as error:  # the converter's C++ raises many types, with no common base
        raise _UnconvertibleError(describe(error).splitlines()[0]) from error

    new_graphs = all_graphs(converted.graph)
    if opset < 11:
        _retype_operands(new_graphs)
        _drop_pad_values(new_graphs)
    if opset < 11 <= target:
        _keep_resize_coordinates(new_graphs)
    taken = {name for graph in old_graphs for name in defined_names(graph)}
    for number, (old, new) in enumerate(zip(old_graphs, new_graphs, strict=True)):
        _restore_names(old, new)
        invented = Counter(defined_names(new)) - Counter(defined_names(old))
        if not taken.isdisjoint(invented):
            raise _UnconvertibleError("the converter gave a new value the name of an old one")
        if number:  # the converter restarts its numbers in each body, which may not hide a name
            _rename(new, {name: f"{name}_in_body_{number}" for name in invented})
        name_layers(new)

    # The converter rewrites declared shapes with what it has inferred.
    for field in ("input", "output", "value_info"):
        converted.graph.ClearField(field)
        getattr(converted.graph, field).extend(getattr(model.graph, field))
    forget_doubtful_shapes(converted)
    fix_wrappers(model, converted)
    return converted


def _run_converter(model: onnx.ModelProto, target: int) -> onnx.ModelProto:
    """Convert each `Hardmax` as a `Softmax`: before 1.24, ONNX overlooks that it changed alike."""

    def softmax_like(of: onnx.ModelProto) -> list[onnx.NodeProto]:
        nodes = (node for graph in all_graphs(of.graph) for node in graph.node)
        return [n for n in nodes if n.op_type in ("Hardmax", "Softmax") and not n.domain]

    operators = [node.op_type for node in softmax_like(model)]
    if "Hardmax" not in operators:
        return version_converter.convert_version(model, target)
    disguised = copy.copy(model)
    for node in softmax_like(disguised):
        node.op_type = "Softmax"
    converted = version_converter.convert_version(disguised, target)
    for node, operator in zip(softmax_like(converted), operators, strict=True):
        node.op_type = operator
    return converted


def _check_meanings(graphs: list[onnx.GraphProto], opset: int) -> None:
    """Refuse the nodes that the converter accepts, and then makes compute something else."""
    mentioned = {name for graph in graphs for node in graph.node for name in node.input if name}
    mentioned |= {value.name for graph in graphs for value in (*graph.output, *graph.value_info)}
    constants = constant_tensors(graphs)

    def changes(node: onnx.NodeProto) -> bool:
        match node.op_type:
            case "PRelu":  # the slopes were for channels, and now broadcast from the last axis
                return opset < 7
            case "Scan":  # the converter drops the batch axis
                return opset < 9
            case "Dropout":  # the mask was not boolean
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


def _keep_resize_coordinates(graphs: list[onnx.GraphProto]) -> None:
    """Spell out how a `Resize` sampled until opset 10, which ONNX leaves out before 1.24."""
    for node in (node for graph in graphs for node in graph.node):
        if node.domain == "" and node.op_type == "Resize":
            old_ways = {"coordinate_transformation_mode": "asymmetric"}
            if _text(node, "mode") != "linear":
                old_ways["nearest_mode"] = "floor"
            for name, value in old_ways.items():
                if _text(node, name) is None:
                    node.attribute.append(helper.make_attribute(name, value))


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


def _text(node: onnx.NodeProto, name: str) -> str | None:
    return next((a.s.decode() for a in node.attribute if a.name == name), None)
