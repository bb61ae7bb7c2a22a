"""ONNX's shape inference, steered past the nodes that it would misjudge."""

import copy
import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper, numpy_helper

from armnn.compile.formats.contrib import CONTRIB_OPERATORS, contrib_stand_ins
from armnn.compile.formats.propagation import (
    Place,
    StandIns,
    find_unsound_propagation,
    infer_and_propagate,
)
from armnn.compile.formats.walk import all_graphs, bodies_of, constant_tensors, opsets_of

_POOLS = ("AveragePool", "LpPool", "MaxPool")
_MISJUDGED = frozenset({"Attention", "ConvTranspose", "Squeeze", "STFT", *_POOLS})
_RESIZES = ("Resize", "Upsample")


def infer_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy with the inferred types. Inference sees stand-ins for the misjudged nodes."""
    opsets = opsets_of(model)
    graphs = all_graphs(model.graph)
    stand_ins = {
        place: nodes
        for place, node in _standard_nodes(graphs)
        if node.op_type in _MISJUDGED and (nodes := _stand_ins_for(node, opsets[""]))
    }
    if "" in opsets:
        stand_ins |= {
            (number, position): nodes
            for number, graph in enumerate(graphs)
            for position, node in enumerate(graph.node)
            if (node.domain, node.op_type) in CONTRIB_OPERATORS
            and (nodes := contrib_stand_ins(node))
        }
    stand_ins |= find_unsound_propagation(graphs)
    inferred = _infer_with(model, stand_ins)
    inferred_graphs = all_graphs(inferred.graph)
    found = _misjudged_resizes(inferred_graphs, opsets.get("", 0))
    found |= _broadcast_einsums(inferred_graphs)
    found |= _overlooked_inputs(inferred_graphs, opsets)
    return _infer_with(model, stand_ins | found) if found else inferred


def _infer_with(model: onnx.ModelProto, stand_ins: StandIns) -> onnx.ModelProto:
    if not stand_ins:
        return infer_and_propagate(model)
    patched = copy.copy(model)
    graphs = all_graphs(patched.graph)
    for (number, position), (first, *others) in sorted(stand_ins.items(), reverse=True):
        graphs[number].node[position].CopyFrom(first)
        for node in reversed(others):
            graphs[number].node.insert(position + 1, node)
    inferred = infer_and_propagate(patched)
    graphs, originals = all_graphs(inferred.graph), all_graphs(model.graph)
    for (number, position), nodes in sorted(stand_ins.items()):
        graphs[number].node[position].CopyFrom(originals[number].node[position])
        del graphs[number].node[position + 1 : position + len(nodes)]
    return inferred


def _stand_ins_for(node: onnx.NodeProto, opset: int) -> list[onnx.NodeProto]:
    """Return what inference should see instead, if it would misjudge this node's results."""
    op, other = node.op_type, copy.copy(node)
    attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    if op == "Squeeze" and opset < 11 and attributes:
        # Inference overlooks the axes that are out of order.
        other.attribute[0].ints.sort()
    elif op == "ConvTranspose" and attributes.get("auto_pad", b"").startswith(b"SAME"):
        # Inference adds output_padding to a size that auto_pad has settled.
        del other.attribute[:]
        other.attribute.extend(a for a in node.attribute if a.name != "output_padding")
    elif op == "Attention" and len(node.output) > 3:
        # Inference calls the fourth output a scalar when it does not know the inputs' ranks.
        del other.output[3:]
        if node.output[3]:
            inputs = [f"{node.output[3]} (unknown)", node.input[0]]
            return [other, helper.make_node("CastLike", inputs, node.output[3:4])]
    elif op == "STFT":
        # Inference gives up on a signal without the last axis, which engines accept.
        other.input[0], shape = (f"{node.output[0]} ({part})" for part in ("signal", "shape"))
        if "onesided" not in attributes:  # an older onnx infers with another default
            other.attribute.append(helper.make_attribute("onesided", 1))
        widened = helper.make_node("Reshape", [node.input[0], shape], other.input[:1])
        return [helper.make_node("Constant", [], [shape], value_ints=[0, 0, -1]), widened, other]
    elif op in _POOLS and opset < 22 and attributes.pop("ceil_mode", 0):
        other = helper.make_node(op, node.input, node.output, **_rounding_down(attributes))
    else:
        return []
    return [other]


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


def _overlooked_inputs(graphs: list[onnx.GraphProto], opsets: Mapping[str, int]) -> StandIns:
    """Return stand-ins that infer nothing, where an optional input has no known type.

    Inference takes such an input for an omitted one, so that a `Squeeze`, say, has no axes.
    """
    values = (v for graph in graphs for v in (*graph.input, *graph.value_info, *graph.output))
    typed = {value.name for value in values if value.type.WhichOneof("value")}
    typed |= {"", *(tensor.name for graph in graphs for tensor in graph.initializer)}
    stand_ins = {}
    doubtful: set[str] = set()
    for number, graph in enumerate(graphs):
        for position, node in enumerate(graph.node):
            if typed.issuperset(node.input):
                continue
            required = _required_inputs(node.op_type, node.domain, opsets[node.domain])
            if not typed.issuperset(node.input[required:]) and not bodies_of(node):
                stand_ins[number, position] = [
                    helper.make_node("?", [], node.output, domain=node.domain)
                ]
            elif doubtful.isdisjoint(node.input):
                continue
            doubtful.update(filter(None, node.output))
            typed.difference_update(filter(None, node.output))
    return stand_ins


@lru_cache(maxsize=1024)
def _required_inputs(op: str, domain: str, opset: int) -> int:
    """Return how many inputs come before the optional ones."""
    inputs = defs.get_schema(op, opset, domain).inputs if defs.has(op, opset, domain) else []
    optional = defs.OpSchema.FormalParameterOption.Optional
    return next((index for index, p in enumerate(inputs) if p.option == optional), sys.maxsize)


def _misjudged_resizes(graphs: list[onnx.GraphProto], opset: int) -> StandIns:
    """Return stand-ins that hide the scales, where rounding decides a size.

    Engines multiply in float32, where 10 * 0.7 is 7. Inference uses float64, and so finds 6.
    """
    resizes = {place: node for place, node in _standard_nodes(graphs) if node.op_type in _RESIZES}
    if not resizes:
        return {}
    constants = constant_tensors(graphs)
    sizes = _known_sizes(graphs)
    index = 1 if opset < 11 else 2
    stand_ins = {}
    for place, node in resizes.items():
        if len(node.input) > index and node.input[index] in constants:
            scales = numpy_helper.to_array(constants[node.input[index]])
            exact = np.outer(sizes.get(node.input[0], []), scales.astype(np.float64))
            if (np.floor(exact) != np.floor(exact.astype(np.float32))).any():
                hidden = copy.copy(node)
                hidden.input[index] += " (unknown)"
                stand_ins[place] = [hidden]
    return stand_ins


def _broadcast_einsums(graphs: list[onnx.GraphProto]) -> StandIns:
    """Return stand-ins that give the rank only, where a size of 1 meets another.

    Inference takes each label's size from the first operand that has the label.
    """
    einsums = {place: node for place, node in _standard_nodes(graphs) if node.op_type == "Einsum"}
    sizes = _known_sizes(graphs) if einsums else {}
    stand_ins = {}
    for place, node in einsums.items():
        terms = node.attribute[0].s.replace(b" ", b"").partition(b"->")[0].split(b",")
        firsts: dict[int, int] = {}
        for term, name in zip(terms, node.input, strict=False):
            shape, (head, _, tail) = sizes.get(name, []), term.partition(b"...")
            labels = [*head, *range(len(head) + len(tail) - len(shape), 0), *tail]
            for label, size in zip(labels, shape, strict=False):
                if firsts.setdefault(label, size) == 1 != size:
                    first = copy.copy(node)
                    first.output[0] += " (hidden)"
                    unknown = f"{node.output[0]} (unknown)"
                    cut = helper.make_node("Slice", [*first.output, unknown, unknown], node.output)
                    stand_ins[place] = [first, cut]
    return stand_ins


def _known_sizes(graphs: list[onnx.GraphProto]) -> dict[str, list[int]]:
    """Return each value's sizes, with 0 for an unknown one."""
    values = (v for graph in graphs for v in (*graph.input, *graph.value_info, *graph.output))
    sizes = {v.name: [size.dim_value for size in v.type.tensor_type.shape.dim] for v in values}
    return sizes | {name: list(tensor.dims) for name, tensor in constant_tensors(graphs).items()}


def _standard_nodes(graphs: list[onnx.GraphProto]) -> Iterator[tuple[Place, onnx.NodeProto]]:
    for number, graph in enumerate(graphs):
        for position, node in enumerate(graph.node):
            if not node.domain:
                yield (number, position), node
