"""Raises an old model to the baseline opset, so that kernels need not know older meanings."""

import logging

import onnx
from onnx import version_converter

from armnn.formats.repair import name_layers
from armnn.formats.walk import all_graphs
from armnn.graph.schemas import BASELINE_OPSET

_log = logging.getLogger("armnn")


def convert_to_baseline(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the converted model, or the model itself if it is recent or cannot be converted."""
    opset = next((o.version for o in model.opset_import if o.domain == ""), BASELINE_OPSET)
    if opset >= BASELINE_OPSET:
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
    for graph in all_graphs(converted.graph):
        name_layers(graph)
    return converted
