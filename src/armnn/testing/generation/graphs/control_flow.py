"""Blocks with graphs inside: `If`, `Loop`, `Scan` and functions."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from armnn.testing.generation.graphs.arithmetic import commuted
from armnn.testing.generation.graphs.builder import (
    BLOCKS,
    FLOAT,
    RUNS,
    GraphBuilder,
    Scope,
    Value,
    block,
    require,
)

FUNCTION_DOMAIN = "generated"

_DEEPEST = 3
_SCALARS = ((),) * RUNS


def _bodies(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _all_nodes(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for body in _bodies(node):
            yield from _all_nodes(body.node)


def outer_names(nodes: Sequence[onnx.NodeProto]) -> list[str]:
    """Return what the nodes and their bodies read but do not define, given unique names."""
    inner = list(_all_nodes(nodes))
    defined = {"", *(name for node in inner for name in node.output)}
    defined |= {value.name for node in inner for body in _bodies(node) for value in body.input}
    return list({name: None for node in inner for name in node.input if name not in defined})


def has_dead_branch(nodes: Sequence[onnx.NodeProto], constants: Iterable[str]) -> bool:
    inner = list(_all_nodes(nodes))
    known = {*constants, *(node.output[0] for node in inner if node.op_type == "Constant")}
    return any(node.op_type == "If" and node.input[0] in known for node in inner)


def has_unread_values(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> bool:
    """Tell whether a node, here or in a body, computes something that is never used."""
    inner = list(_all_nodes(nodes))
    used = {*outputs, *(name for node in inner for name in node.input)}
    used |= {value.name for node in inner for body in _bodies(node) for value in body.output}
    computed = (name for node in inner if node.op_type != "Constant" for name in node.output)
    return not used.issuperset(computed)


def _in_same_shape(g: GraphBuilder, x: Value) -> Value:
    """Write any block that keeps the shape. It may read a captured value in place of `x`."""

    def write() -> Value:
        source = g.earlier(lambda other: other.shapes == x.shapes) if g.chance(0.3) else x
        y = g.layer("Identity", source) if g.chance(0.1) else g.choice(BLOCKS)(g, source)
        require(y.shapes == x.shapes)
        return y

    return g.attempt(write)


def _body(
    g: GraphBuilder, scope: Scope, inputs: Sequence[Value], outputs: Sequence[Value]
) -> onnx.GraphProto:
    def declare(value: Value) -> onnx.ValueInfoProto:
        return value.declare(None if g.is_symbolic else value.shapes[0])

    name = f"body_{outputs[-1].name}"
    return helper.make_graph(
        scope.nodes, name, list(map(declare, inputs)), list(map(declare, outputs))
    )


def _flag(g: GraphBuilder, x: Value) -> Value:
    """Return a condition that is an input, a constant or computed."""
    way = g.choice(["input", "input", "constant", "values", "shape"])
    if way == "input":
        return g.input([np.array(flag) for flag in g.permutation([True, False, g.chance()])])
    if way == "constant":
        return g.constant(g.chance())
    if way == "values":
        return g.layer("Greater", g.layer("ReduceSum", x, keepdims=0), 0.1)
    size = g.layer("Gather", g.layer("Shape", x), np.array(g.some_axis(x), np.int64))
    return g.layer("Equal", size, np.array(g.length(), np.int64))


@block(4)
def _if(g: GraphBuilder, x: Value) -> Value:
    require(len(g.scopes) < _DEEPEST)
    flag, count = _flag(g, x), g.usually(1, 2)
    branches = []
    for _ in range(2):
        with g.scope() as scope:
            branches.append(_body(g, scope, [], [_in_same_shape(g, x) for _ in range(count)]))
    node = helper.make_node("If", [flag.name], [], then_branch=branches[0], else_branch=branches[1])
    return g.add(node, [(FLOAT, x.shapes)] * count)[0]


@block(4)
def _loop(g: GraphBuilder, x: Value) -> Value:
    require(len(g.scopes) < _DEEPEST)
    steps = g.permutation([0, 1, 3]) if g.chance(0.7) else [g.choice([2, 0, 1])] * RUNS
    counts = [np.array(each, np.int64) for each in steps]
    limit = g.input(counts) if len(set(steps)) > 1 else g.constant(counts[0])
    stops_early = g.chance(0.3)
    starts = _flag(g, x) if stops_early and g.chance() else g.constant(True)
    # Of no step at all, ONNX does not say what shape the stacked values have.
    is_stacking = min(steps) > 0 and not stops_early
    carried = [x] + [g.earlier() for _ in range(g.usually(0, 1))]
    with g.scope() as scope:
        step, goes = g.new_value(np.int64, _SCALARS), g.new_value(bool, _SCALARS)
        states = [g.new_value(FLOAT, value.shapes) for value in carried]
        scope.readable += states
        results = [_in_same_shape(g, state) for state in states]
        if g.chance(0.3):
            results[0] = commuted(g, "Add", results[0], g.layer("Cast", step, to=TensorProto.FLOAT))
        if stops_early:
            goes_on = g.layer("Less", step, np.array(g.choice([1, 0]), np.int64))
        else:
            goes_on = g.layer("Identity", goes)
        stacked = [g.layer("Neg", g.choice([results[0], states[0]]))] if is_stacking else []
        body = _body(g, scope, [step, goes, *states], [goes_on, *results, *stacked])
    inputs = [limit.name, starts.name if stops_early or g.chance(0.7) else ""]
    node = helper.make_node("Loop", inputs + [value.name for value in carried], [], body=body)
    shapes = [value.shapes for value in carried]
    if is_stacking:
        shapes.append(tuple((n, *shape) for n, shape in zip(steps, x.shapes, strict=True)))
    return g.choice(g.add(node, [(FLOAT, each) for each in shapes]))


@block(1)
def _scan(g: GraphBuilder, x: Value) -> Value:
    require(len(g.scopes) < _DEEPEST and all(0 not in shape for shape in x.shapes))
    axis = g.some_axis(x) % x.rank
    require(max(x.sizes(axis)) <= 9)
    row_shapes = tuple(shape[:axis] + shape[axis + 1 :] for shape in x.shapes)
    start = g.random_input(row_shapes)
    with g.scope() as scope:
        state, row = g.new_value(FLOAT, row_shapes), g.new_value(FLOAT, row_shapes)
        total = g.layer("Add", g.layer("Tanh", state), row)
        body = _body(g, scope, [state, row], [total, _in_same_shape(g, total)])
    node = helper.make_node(
        "Scan",
        [start.name, x.name],
        [],
        body=body,
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_output_axes=[axis],
        scan_input_directions=[g.usually(0, 1)],
        scan_output_directions=[g.usually(0, 1)],
    )
    return g.choice(g.add(node, [(FLOAT, row_shapes), (FLOAT, x.shapes)]))


@block(4)
def _function(g: GraphBuilder, x: Value) -> Value:
    require(len(g.scopes) < _DEEPEST)
    with g.scope() as scope:
        y = g.attempt(lambda: g.choice([_if, g.choice(BLOCKS), g.choice(BLOCKS)])(g, x))
        has_attribute = g.chance(0.4)
        if has_attribute:
            y = g.layer("LeakyRelu", y)
            reference = scope.nodes[-1].attribute.add()
            reference.name, reference.ref_attr_name = "alpha", "slope"
            reference.type = onnx.AttributeProto.FLOAT
    arguments, name = outer_names(scope.nodes), f"Function{len(g.functions)}"
    opsets = [helper.make_opsetid("", g.opset), helper.make_opsetid(FUNCTION_DOMAIN, 1)]
    function = helper.make_function(
        FUNCTION_DOMAIN, name, arguments, [y.name], scope.nodes, opsets, ["slope"] * has_attribute
    )
    _rename(function, g.permutation(list(g.values)[-60:]))
    g.functions.append(function)

    def call(argument: Value) -> Value:
        inputs = [argument.name if each == x.name else each for each in arguments]
        slope = g.optional(0.25, 2.0) if has_attribute else None
        node = helper.make_node(name, inputs, [], domain=FUNCTION_DOMAIN, slope=slope)
        return g.add(node, [(FLOAT, y.shapes)])[0]

    result = call(x)
    return call(result) if result.shapes == x.shapes and g.chance(0.4) else result


def _rename(function: onnx.FunctionProto, taken: list[str]) -> None:
    """Give the function's values names that its caller uses too, as they are local to it."""
    names = {"": ""}

    def local(name: str) -> str:
        if name not in names:
            names[name] = taken.pop() if taken else f"local{len(names)}"
        return names[name]

    for node in _all_nodes(function.node):
        node.input[:] = list(map(local, node.input))
        node.output[:] = list(map(local, node.output))
        for value in (value for body in _bodies(node) for value in (*body.input, *body.output)):
            value.name = local(value.name)
    function.input[:] = list(map(local, function.input))
    function.output[:] = list(map(local, function.output))


def called_functions(
    nodes: Sequence[onnx.NodeProto], functions: Sequence[onnx.FunctionProto]
) -> list[onnx.FunctionProto]:
    """Return the functions that the nodes need. Each calls only those listed before it."""
    called = {node.op_type for node in _all_nodes(nodes)}
    for function in reversed(functions):
        if function.name in called:
            called |= {node.op_type for node in _all_nodes(function.node)}
    return [function for function in functions if function.name in called]
