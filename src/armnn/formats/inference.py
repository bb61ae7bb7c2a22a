"""ONNX's shape inference, steered past the nodes for which it disagrees with the engines."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from armnn.formats.walk import all_graphs, constant_tensors

_POOLS = ("AveragePool", "LpPool", "MaxPool")


def infer_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy with the inferred types. Inference sees stand-ins for the misjudged nodes."""
    opset = next((o.version for o in model.opset_import if o.domain == ""), 0)
    stand_ins = {
        position: stand_in
        for position, node in enumerate(_nodes(model))
        if node.domain == "" and (stand_in := _stand_in(node, opset))
    }
    inferred = _infer_with(model, stand_ins)
    resizes = _misjudged_resizes(inferred, opset)
    return _infer_with(model, stand_ins | resizes) if resizes else inferred


def _infer_with(model: onnx.ModelProto, stand_ins: dict[int, onnx.NodeProto]) -> onnx.ModelProto:
    if not stand_ins:
        return shape_inference.infer_shapes(model, data_prop=True)
    patched = onnx.ModelProto.FromString(model.SerializeToString())
    _replace(patched, stand_ins)
    inferred = shape_inference.infer_shapes(patched, data_prop=True)
    originals = _nodes(model)
    _replace(inferred, {position: originals[position] for position in stand_ins})
    return inferred


def _stand_in(node: onnx.NodeProto, opset: int) -> onnx.NodeProto | None:
    """Return what inference should see instead, if it would misjudge this node's results."""
    op = node.op_type
    if op == "Squeeze" and opset < 11 and node.attribute:
        # Inference overlooks the axes that are out of order.
        return helper.make_node(op, node.input, node.output, axes=sorted(node.attribute[0].ints))
    if op == "ConvTranspose" and any(a.s.startswith(b"SAME") for a in node.attribute):
        # Inference adds output_padding to a size that auto_pad has settled.
        kept = [attribute for attribute in node.attribute if attribute.name != "output_padding"]
        return onnx.NodeProto(op_type=op, input=node.input, output=node.output, attribute=kept)
    if op == "Attention" and len(node.output) > 3:
        # Inference calls the fourth output a scalar when it does not know the inputs' ranks.
        outputs = node.output[:3]
        return onnx.NodeProto(
            op_type=op, input=node.input, output=outputs, attribute=node.attribute
        )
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


def _misjudged_resizes(inferred: onnx.ModelProto, opset: int) -> dict[int, onnx.NodeProto]:
    """Return stand-ins that hide the scales, where rounding decides a size.

    Engines multiply in float32, where 10 * 0.7 is 7. Inference uses float64, and so finds 6.
    """
    resizes = {
        position: node
        for position, node in enumerate(_nodes(inferred))
        if node.op_type in ("Resize", "Upsample") and node.domain == ""
    }
    if not resizes:
        return {}
    graphs = all_graphs(inferred.graph)
    constants = constant_tensors(graphs)
    sizes = {name: list(tensor.dims) for name, tensor in constants.items()}
    for value in (v for graph in graphs for v in (*graph.input, *graph.value_info, *graph.output)):
        sizes[value.name] = [size.dim_value for size in value.type.tensor_type.shape.dim]

    index = 1 if opset < 11 else 2
    stand_ins = {}
    for position, node in resizes.items():
        if len(node.input) > index and node.input[index] in constants:
            scales = numpy_helper.to_array(constants[node.input[index]])
            exact = np.outer(sizes.get(node.input[0], []), scales.astype(np.float64))
            if (np.floor(exact) != np.floor(exact.astype(np.float32))).any():
                stand_ins[position] = onnx.NodeProto.FromString(node.SerializeToString())
                stand_ins[position].input[index] += " (unknown)"
    return stand_ins


def _nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for graph in all_graphs(model.graph) for node in graph.node]


def _replace(model: onnx.ModelProto, replacements: dict[int, onnx.NodeProto]) -> None:
    nodes = _nodes(model)
    for position, replacement in replacements.items():
        nodes[position].CopyFrom(replacement)
