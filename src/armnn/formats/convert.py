"""Raises an old model to the baseline opset, so that kernels need not know older meanings."""

import logging

import onnx
from onnx import numpy_helper, version_converter

from armnn.formats.repair import name_layers
from armnn.formats.types import forget_doubtful_shapes
from armnn.formats.walk import all_graphs, is_constant
from armnn.graph.schemas import BASELINE_OPSET

_log = logging.getLogger("armnn")

_SOFTMAX_FAMILY = ("Softmax", "LogSoftmax", "Hardmax")


def convert_to_baseline(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the converted model, or the model itself if it is recent or cannot be converted."""
    opset = next((o.version for o in model.opset_import if o.domain == ""), BASELINE_OPSET)
    if opset >= BASELINE_OPSET:
        return model
    for graph in all_graphs(model.graph):
        for node in graph.node:
            if node.domain == "" and _would_change_meaning(node, graph, opset):
                _log.info("The model stays at opset %d for its layer %r", opset, node.name)
                return model
    try:
        converted = version_converter.convert_version(model, BASELINE_OPSET)
    except Exception as error:  # its C++ raises many types, with no common base
        _log.info("The model stays at opset %d: %s", opset, error)
        return model

    # The converter rewrites declared shapes with what it has inferred.
    for field in ("input", "output", "value_info"):
        converted.graph.ClearField(field)
        getattr(converted.graph, field).extend(getattr(model.graph, field))
    forget_doubtful_shapes(converted)
    for old, new in zip(all_graphs(model.graph), all_graphs(converted.graph), strict=True):
        _mend_replacements(old, new)
        name_layers(new)
    return converted


def _would_change_meaning(node: onnx.NodeProto, graph: onnx.GraphProto, opset: int) -> bool:
    """Tell whether the converter would accept the node, and make it compute something else."""
    match node.op_type:
        case "PRelu":  # its slopes were for channels, and now broadcast from the last axis
            return opset < 7
        case "Scan":  # the converter drops the batch axis
            return opset < 9
        case "BatchNormalization":  # further outputs meant training
            return opset < 14 and any(node.output[1:])
        case "Resize" if opset < 11:  # "nearest" rounded up when it shrank an axis
            return _text(node, "mode") != "linear" and not _only_enlarges(node.input[1], graph)
        case "Resize":  # later opsets lack this mode
            return _text(node, "coordinate_transformation_mode") == "tf_half_pixel_for_nn"
    return False


def _text(node: onnx.NodeProto, name: str) -> str | None:
    return next((a.s.decode() for a in node.attribute if a.name == name), None)


def _only_enlarges(scales: str, graph: onnx.GraphProto) -> bool:
    tensors = [tensor for tensor in graph.initializer if tensor.name == scales]
    tensors += [n.attribute[0].t for n in graph.node if is_constant(n) and n.output[0] == scales]
    return any((numpy_helper.to_array(tensor) >= 1).all() for tensor in tensors)


def _mend_replacements(old: onnx.GraphProto, new: onnx.GraphProto) -> None:
    """Mend the nodes that the converter has put in the place of others."""
    originals = {node.output[0]: node for node in old.node if node.output}
    for node in new.node:
        original = originals.get(node.output[0]) if node.output else None
        if original is None or original.op_type == node.op_type:
            continue
        if original.op_type in _SOFTMAX_FAMILY:
            # This Reshape restores the input's shape, in which a zero is a size like any other.
            node.attribute.append(onnx.helper.make_attribute("allowzero", 1))
        else:
            node.name = original.name  # hints and reports refer to it
