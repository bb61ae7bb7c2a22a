"""ONNX's shape inference, steered past the older definitions for which it is wrong."""

from typing import Any

import onnx
from onnx import helper, shape_inference

from armnn.formats.walk import all_graphs

_POOLS = ("AveragePool", "LpPool", "MaxPool")


def infer_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy with the inferred types. Inference sees stand-ins for the misjudged nodes."""
    opset = next((o.version for o in model.opset_import if o.domain == ""), 0)
    originals = _nodes(model)
    stand_ins = {
        position: stand_in
        for position, node in enumerate(originals)
        if node.domain == "" and (stand_in := _stand_in(node, opset))
    }
    if not stand_ins:
        return shape_inference.infer_shapes(model, data_prop=True)
    patched = onnx.ModelProto.FromString(model.SerializeToString())
    _replace(patched, stand_ins)
    inferred = shape_inference.infer_shapes(patched, data_prop=True)
    _replace(inferred, {position: originals[position] for position in stand_ins})
    return inferred


def _stand_in(node: onnx.NodeProto, opset: int) -> onnx.NodeProto | None:
    """Return a node whose results have the same shapes, if this one's would be inferred wrongly."""
    op = node.op_type
    if op == "Squeeze" and opset < 11 and node.attribute:
        # Inference overlooks the axes that are out of order.
        return helper.make_node(op, node.input, node.output, axes=sorted(node.attribute[0].ints))
    if op in _POOLS and opset < 22:
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        if attributes.pop("ceil_mode", 0):
            return helper.make_node(op, node.input, node.output, **_rounding_down(attributes))
    return None


def _rounding_down(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return a pool's attributes with the padding that gives as many windows as `ceil_mode`.

    Inference also counts a last window that would start in the padding, which engines leave out.
    """
    if attributes.get("auto_pad", b"").startswith(b"SAME"):
        return attributes
    taps = attributes["kernel_shape"]
    rank = len(taps)
    pads = attributes.get("pads", [0] * 2 * rank)
    strides, dilations = (attributes.get(name, [1] * rank) for name in ("strides", "dilations"))
    ends = [
        min(end + stride - 1, (size - 1) * dilation)
        for end, stride, size, dilation in zip(pads[rank:], strides, taps, dilations, strict=True)
    ]
    return {**attributes, "auto_pad": "NOTSET", "pads": pads[:rank] + ends}


def _nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for graph in all_graphs(model.graph) for node in graph.node]


def _replace(model: onnx.ModelProto, replacements: dict[int, onnx.NodeProto]) -> None:
    nodes = _nodes(model)
    for position, replacement in replacements.items():
        nodes[position].CopyFrom(replacement)
