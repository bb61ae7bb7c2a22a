"""A random graph as a few numbers, which any process can turn into the same model and inputs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from armnn.graph import Array
from armnn.testing.generation.graphs.builder import (
    BLOCKS,
    FLOAT,
    RUNS,
    GraphBuilder,
    Value,
    require,
)
from armnn.testing.generation.graphs.control_flow import (
    FUNCTION_DOMAIN,
    called_functions,
    outer_names,
)

FEWEST_LAYERS, MOST_LAYERS = 10, 40


@dataclass(frozen=True)
class GraphCase:
    model: onnx.ModelProto
    runs: list[dict[str, Array]]  # the inputs of successive runs
    clash: dict[str, Array] | None  # inputs that the model declares, but whose sizes may not fit
    layers: tuple[int, ...]  # which of the whole graph's nodes it has


@dataclass(frozen=True)
class RandomGraph:
    """A graph of 10 to 40 layers, or once it is shrunk, the nodes of it that are `kept`."""

    seed: int
    number: int
    kept: tuple[int, ...] | None = None

    @property
    def name(self) -> str:
        return f"generated_graph_{self.number}"

    def build(self) -> GraphCase:
        g = GraphBuilder(f"{self.seed} {self.name}")
        exposed = _grow(g)
        return _assemble(g, exposed, self.kept)


def shrink_graph(graph: RandomGraph, still_fails: Callable[[RandomGraph], bool]) -> RandomGraph:
    """Leave out ever shorter stretches of layers, as long as the rest still fails."""
    kept = graph.build().layers
    tried = {kept}
    stretch = len(kept) // 2
    while stretch:
        before = kept
        for end in range(len(kept), 0, -stretch):
            fewer = kept[: max(0, end - stretch)] + kept[end:]
            if fewer and (fewer := replace(graph, kept=fewer).build().layers) not in tried:
                tried.add(fewer)
                if still_fails(replace(graph, kept=fewer)):
                    kept = fewer
        if stretch > 1 or kept == before:
            stretch //= 2
    return replace(graph, kept=kept)


def _first_input(g: GraphBuilder) -> Value:
    sizes = [[g.length()] * RUNS for _ in range(g.choice([4, 4, 4, 3, 3, 3, 2, 2, 1, 5]))]
    if len(sizes) > 2:
        sizes[0] = [g.choice([1, 2, min(sizes[0][0], 4)])] * RUNS
    while np.prod([each[0] for each in sizes]) > 2000:
        max(sizes)[:] = [max(sizes)[0] // 2] * RUNS
    if g.is_symbolic:
        changes = [0, g.integer(1, 3), g.choice([-1, 0, 1])]
        for axis in g.choice([[0], [0], [1], [0, 1], [2, 3], [0, 2, 3], [-1], range(5)]):
            if axis < len(sizes):
                sizes[axis] = [max(1, sizes[axis][0] + change) for change in changes]
        if g.chance(0.25):
            sizes[g.usually(0, -1, len(sizes) // 2)][g.choice([1, 2])] = 0
    x = g.random_input(tuple(zip(*sizes, strict=True)))
    g.scopes[0].readable.append(x)
    return x


def _grow(g: GraphBuilder) -> set[str]:
    """Write the layers, and return the values that are outputs even if a layer reads them."""
    latest = _first_input(g)
    exposed = set()

    def write() -> Value:
        is_spent = max(np.prod(shape) for shape in latest.shapes) < 4
        y = g.choice(BLOCKS)(g, g.earlier() if g.chance(0.7 if is_spent else 0.15) else latest)
        require(g.layer_count <= MOST_LAYERS)
        return y

    wanted = g.integer(FEWEST_LAYERS, MOST_LAYERS - 5)
    while g.layer_count < wanted:
        latest = g.attempt(write, 1000)
        if g.chance(0.2):
            exposed.add(latest.name)
    share = g.choice([0, 0.03, 0.1])
    return exposed | {name for name in g.values if g.chance(share / (1 if name[0] == "v" else 4))}


def _assemble(g: GraphBuilder, exposed: Collection[str], kept: Sequence[int] | None) -> GraphCase:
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
    outputs = [n for n in (*made, *constants, *feeds) if n in exposed or n not in read]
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
    return GraphCase(model, runs, _clash(shapes, runs[0]), tuple(layers))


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
    longer = inputs[name].take(range(inputs[name].shape[axis] + 2), axis, mode="wrap")
    return {**inputs, name: longer}
