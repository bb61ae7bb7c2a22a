"""Turns the layers that a builder has collected into a model and its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from armnn.ir.graph import Array
from armnn.testing.generation.graphs.builder import FLOAT, RUNS, GraphBuilder, Value
from armnn.testing.generation.graphs.control_flow import (
    FUNCTION_DOMAIN,
    called_functions,
    has_dead_branch,
    has_unread_values,
    outer_names,
)


@dataclass(frozen=True)
class GraphCase:
    model: onnx.ModelProto
    runs: list[dict[str, Array]]  # the inputs of successive runs
    clash: dict[str, Array] | None  # inputs that the model declares, but whose sizes may not fit
    layers: tuple[int, ...]  # which of the whole graph's nodes it has


def assemble(g: GraphBuilder, kept: Sequence[int] | None = None) -> GraphCase:
    """Make a model of the kept nodes. The float32 results of the others become random inputs."""
    nodes: list[onnx.NodeProto] = []
    layers: list[int] = []
    read: dict[str, None] = {}
    for index, node in reversed(list(enumerate(g.scopes[0].nodes))):
        is_constant = node.op_type == "Constant"
        needed = [name for name in node.output if name in read]
        is_chosen = not is_constant and (kept is None or index in kept)
        if is_chosen or any(is_constant or g.values[name].dtype != FLOAT for name in needed):
            nodes.insert(0, node)
            layers[:0] = [] if is_constant else [index]
            read |= dict.fromkeys(outer_names([node]))
    made = [name for node in nodes for name in node.output]
    constants = [name for name in read if name in g.initializers]
    feeds = {
        name: g.feeds.get(name) or [g.tensor(shape, -2, 2) for shape in g.values[name].shapes]
        for name in reversed(read)
        if name not in made and name not in constants
    }
    outputs = [n for n in (*made, *constants, *feeds) if n in g.exposed or n not in read]
    shapes = {name: _declared_shape(g.values[name]) for name in feeds}
    graph = helper.make_graph(
        nodes,
        "generated",
        [g.values[name].declare(shapes[name]) for name in feeds],
        [g.values[name].declare(shapes.get(name) or _output_shape(g, name)) for name in outputs],
        [numpy_helper.from_array(g.constants[name], name) for name in constants],
    )
    functions = called_functions(nodes, g.functions)
    opsets = [helper.make_opsetid("", g.opset)]
    ir_version = max(8, helper.find_min_ir_version_for(opsets))
    opsets += [helper.make_opsetid(FUNCTION_DOMAIN, 1)] * bool(functions)
    model = helper.make_model(
        graph, opset_imports=opsets, ir_version=ir_version, functions=functions
    )
    runs = [{name: arrays[run] for name, arrays in feeds.items()} for run in range(RUNS)]
    # An engine may drop a layer whose result is never used, and its error with it.
    scopes = [(nodes, outputs), *((function.node, function.output) for function in functions)]
    has_dead_code = any(
        has_unread_values(*each) or has_dead_branch(each[0], constants) for each in scopes
    )
    clash = None if has_dead_code else _clash(shapes, runs[0])
    return GraphCase(model, runs, clash, tuple(layers))


def _declared_shape(value: Value) -> list[int | str]:
    return [
        size if value.is_fixed(axis) else f"{value.name}_{axis}"
        for axis, size in enumerate(value.shapes[0])
    ]


def _output_shape(g: GraphBuilder, name: str) -> Sequence[int] | None:
    return None if g.is_symbolic else g.values[name].shapes[0]


def _clash(shapes: dict[str, list[int | str]], inputs: dict[str, Array]) -> dict[str, Array] | None:
    """Return the inputs with one symbolic axis of one of them longer than in the others."""
    symbolic = {
        name: axis
        for name, shape in shapes.items()
        for axis, size in enumerate(shape)
        if isinstance(size, str)
    }
    if len(symbolic) < 2:
        return None
    name, axis = symbolic.popitem()
    sizes = [size + 2 * (index == axis) for index, size in enumerate(inputs[name].shape)]
    return {**inputs, name: np.resize(inputs[name], sizes)}
