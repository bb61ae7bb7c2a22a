"""Rewrites a model so that OpenVINO's results are either right or flagged as unreliable."""

from collections.abc import Container, Iterator, Sequence
from functools import partial
from itertools import count

import numpy as np
import onnx
from onnx import helper

import armnn

from .conditions import input_of
from .editor import LOOP_SWITCH, Editor
from .fences import Fences
from .guards import Guards
from .quantized import IntegerKernels
from .ranges import FINITE, NUMBERS, Range
from .repairs import Repairs
from .signs import Signs


def rewrite(model: onnx.ModelProto, part: armnn.SubgraphView) -> bool:
    """Edit the part's model. Return whether it has gained a last output: `Editor.check_flag`."""
    names = (f"armnn.openvino/{number}" for number in count())
    editor = _rewrite_graph(part, model.graph, names, None)
    if editor.has_checks:
        model.graph.output.append(_flag_info(editor.check_flag()))
    editor.store(model.graph)
    return editor.has_checks


def _rewrite_graph(
    graph: armnn.SubgraphView,
    proto: onnx.GraphProto,
    names: Iterator[str],
    at_outputs: Range | None,
    read_again: Container[str] = (),
) -> Editor:
    editor, signs, fences = Editor(names), Signs(graph), Fences(graph)
    guards = Guards(graph, editor, signs, at_outputs)
    kernels = IntegerKernels(graph, is_body=at_outputs is not None)
    repairs = Repairs(graph, editor, signs, kernels)
    layers = {layer.name: layer for layer in graph}
    for node in proto.node:
        if node.op_type == "Constant":
            editor.nodes.append(node)
            continue
        layer = layers[node.name]
        for index, source in enumerate(layer.inputs):
            if source and source.name in read_again and not _leaves_inputs_alone(layer):
                node.input[index] = editor.fence(source.name, source.dtype)
        guards.before(layer, node)
        fenced_inputs = [] if layer in kernels else fences.fenced_inputs(layer)
        for index in sorted({*fenced_inputs, *kernels.fenced_inputs(layer)}):
            node.input[index] = editor.fence(node.input[index])
        if layer.bodies:
            _CONTROL_FLOW[layer.op](layer, node, editor)
            for result in filter(None, layer.outputs):
                editor.redefine(result.name, partial(editor.hold, dtype=result.dtype))
        else:
            repairs.add(layer, node)
        # A fence before a layer is not enough: a fusion could begin behind it.
        is_fenced = fenced_inputs or (layer not in kernels and fences.is_result_fenced(layer))
        if (tensor := layer.outputs[0]) and is_fenced:
            editor.redefine(tensor.name, partial(editor.fence, dtype=tensor.dtype))
        guards.after(layer, node)
    guards.after_all()

    # OpenVINO's reader goes by names: a body that reads an output would return it too, and an
    # input that is returned would become two inputs.
    ambiguous = {tensor.name for layer in graph for tensor in layer.captured}
    ambiguous |= {value.name for value in proto.input}
    for output in proto.output:
        if output.name in ambiguous:
            output.name = editor.add("Identity", output.name)
    return editor


def _leaves_inputs_alone(layer: armnn.Layer) -> bool:
    """Other layers may work in place, even on an outer value that the next iteration reads."""
    if layer.op == "Gather":
        return layer.constant(1) is None  # else its result may be a view
    return layer.op in ("Conv", "Gemm", "Loop", "MatMul", "Shape", "Size", "Slice")


def _add_if(layer: armnn.Layer, node: onnx.NodeProto, outer: Editor) -> None:
    branches = [(_rewrite_body(layer, a, outer), a.g) for a in node.attribute]
    is_checked = any(editor.has_checks for editor, _ in branches)
    for editor, branch in branches:
        if is_checked:
            branch.output.append(_flag_info(editor.check_flag()))
        editor.store(branch)
    if is_checked:
        node.output.append(next(outer.names))
        outer.require_flag(node.output[-1])
    outer.nodes.append(node)


def _add_loop(layer: armnn.Layer, node: onnx.NodeProto, outer: Editor) -> None:
    """Avoid a loop of zero iterations, whose results OpenVINO leaves unset and misshapen."""
    node.input.extend([""] * (2 - len(node.input)))
    steps, goes = node.input[:2]
    conditions = []
    if steps and not _is_surely_positive(layer, 0):
        node.input[0] = outer.add("Max", steps, outer.constant(1))
        conditions.append(outer.add("Greater", steps, outer.constant(0)))
    if goes and not _is_surely_positive(layer, 1):
        node.input[1] = outer.constant(True, np.bool_)
        conditions.append(goes)
    _add_iterations(layer, node, outer)
    if not conditions:
        return
    should_run = outer.add("And", *conditions) if len(conditions) > 1 else conditions[0]
    if len(node.output) > len(
        node.input[2:]
    ):  # only an iteration tells the shapes of stacked results
        outer.require(outer.cast(should_run, np.float32), np.float32, Range(1, 1))
        return
    loop = outer.nodes.pop()
    results = list(loop.output)
    loop.output[:] = [next(outer.names) for _ in results]
    copies = [helper.make_node("Identity", [name], [next(outer.names)]) for name in loop.input[2:]]
    outer.nodes.append(
        helper.make_node(
            "If", [should_run], results, then_branch=_branch([loop]), else_branch=_branch(copies)
        )
    )


def _branch(nodes: Sequence[onnx.NodeProto]) -> onnx.GraphProto:
    outputs = [helper.make_empty_tensor_value_info(name) for node in nodes for name in node.output]
    return helper.make_graph(nodes, "branch", [], outputs)


def _is_surely_positive(layer: armnn.Layer, index: int) -> bool:
    value = layer.constant(index)
    return value is not None and bool((value > 0).all())


def _may_take_long(loop: armnn.Layer) -> bool:
    steps = loop.constant(0)
    return steps is None or bool((steps > 100).any())


def _add_iterations(layer: armnn.Layer, node: onnx.NodeProto, outer: Editor) -> None:
    """Carry the body's check flag from one iteration to the next, as the first state."""
    (attribute,) = (a for a in node.attribute if a.name == "body")
    editor, body = _rewrite_body(layer, attribute, outer), attribute.g
    # A result that only moves a state would share its memory, which the next iteration overwrites.
    results = list(zip(body.output, layer.bodies["body"].outputs, strict=True))
    for output, tensor in results[layer.op == "Loop" :]:
        output.name = editor.fence(output.name, tensor.dtype)
    if layer.op == "Scan":  # with its rows unread, OpenVINO would drop them and iterate once
        editor.require(editor.cast(body.input[-1].name, np.float32), np.float32, NUMBERS)
        _require_steady_states(layer, body, editor)
    if editor.has_checks:
        is_loop = layer.op == "Loop"
        so_far, final = next(outer.names), next(outer.names)
        editor.require_flag(so_far)
        check_flag = editor.check_flag()
        if is_loop and input_of(layer, 1):  # with wrong values the loop might never end
            is_good = editor.cast(editor.add("Squeeze", check_flag), np.bool_)
            body.output[0].name = editor.add("And", body.output[0].name, is_good)
        first_state = 2 if is_loop else 0
        node.input.insert(first_state, outer.constant([1], np.float32))
        node.output.insert(0, final)
        body.input.insert(first_state, _flag_info(so_far))
        body.output.insert(1 if is_loop else 0, _flag_info(check_flag))
        outer.require_flag(final)
    if layer.op == "Loop" and _may_take_long(layer):
        # The index is always 0, but OpenVINO cannot foresee that, and so reads in each step.
        index = editor.add("Min", body.input[0].name, editor.constant(0))
        is_on = editor.cast(editor.fence(editor.add("Gather", LOOP_SWITCH, index)), np.bool_)
        body.output[0].name = editor.add("And", body.output[0].name, is_on)
    editor.store(body)
    outer.nodes.append(node)


def _require_steady_states(scan: armnn.Layer, body: onnx.GraphProto, editor: Editor) -> None:
    """A state of a Scan may not change its shape, which OpenVINO does not check."""
    states = scan.inputs[: -scan.attributes["num_scan_inputs"]]
    for state, old, new in zip(states, body.input, body.output, strict=False):
        if state and state.shape != ():
            growth = editor.add("Sub", editor.add("Size", new.name), editor.add("Size", old.name))
            editor.require(growth, np.int64, Range(0, 0))


def _rewrite_body(layer: armnn.Layer, attribute: onnx.AttributeProto, outer: Editor) -> Editor:
    read_again = {tensor.name for tensor in layer.captured} if layer.op == "Loop" else ()
    body = layer.bodies[attribute.name]
    return _rewrite_graph(body, attribute.g, outer.names, FINITE, read_again)


def _flag_info(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1])


_CONTROL_FLOW = {"If": _add_if, "Loop": _add_loop, "Scan": _add_iterations}
