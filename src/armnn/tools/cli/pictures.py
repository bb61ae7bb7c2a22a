"""The layout of the two pictures of a split: a flow for a few layers, and a map for many."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from armnn.tools.cli.explanation import Explanation

_MOST_LAYERS_IN_A_FLOW = 60
_ROW_HEIGHT = 34
_COLUMN_WIDTH = 112
# As shares of all layers: a larger module is divided, and a smaller one stays in its parent.
_LARGE_MODULE = 0.2
_SMALL_MODULE = 0.015


@dataclass(frozen=True)
class Edge:
    path: str  # in SVG's notation
    tensor: str
    is_transfer: bool


@dataclass(frozen=True)
class Flow:
    """A row for each layer and a column for each backend, so that a transfer changes columns."""

    columns: Sequence[str]
    dots: Sequence[tuple[int, int]]
    edges: Sequence[Edge]
    row_height: int = _ROW_HEIGHT
    column_width: int = _COLUMN_WIDTH


@dataclass(frozen=True)
class Section:
    """The layers whose names start alike. Exporters name a layer by its module's path."""

    name: str
    layers: Sequence[int]


def lay_out_flow(explanation: Explanation) -> Flow | None:
    """Return the flow, or None if there are too many layers to follow by eye."""
    graph, placement = explanation.graph, explanation.placement
    if len(placement) > _MOST_LAYERS_IN_A_FLOW:
        return None
    columns = [share.backend for share in explanation.shares if share.layers]
    dots = [
        (int((columns.index(placed.backend) + 0.5) * _COLUMN_WIDTH), int((row + 0.5) * _ROW_HEIGHT))
        for row, placed in enumerate(placement)
    ]
    edges = []
    for node, end in zip(graph.nodes, dots, strict=True):
        for tensor in node.reads:
            if producer := graph.producers.get(tensor.name):
                start = dots[graph.positions[producer]]
                edges.append(Edge(_curve(start, end), tensor.name, start[0] != end[0]))
    return Flow(columns, dots, edges)


def _curve(start: tuple[int, int], end: tuple[int, int]) -> str:
    """Return a path that keeps clear of the dots between its ends."""
    (x1, y1), (x2, y2) = start, end
    rows_skipped = (y2 - y1) // _ROW_HEIGHT - 1
    if x1 != x2:
        bend = (x1 + x2) // 2
    elif rows_skipped:
        bend = x1 + min(18 + 7 * rows_skipped, _COLUMN_WIDTH // 2)
    else:
        bend = x1
    return f"M{x1} {y1} C{bend} {y1} {bend} {y2} {x2} {y2}"


def divide_into_sections(names: Sequence[str]) -> list[Section]:
    """Return a few dozen sections at most, in the model's order."""
    paths = [tuple(part for part in name.split("/")[:-1] if part) for name in names]
    sections = []
    waiting: list[tuple[tuple[str, ...], list[int]]] = [((), list(range(len(names))))]
    while waiting:
        prefix, layers = waiting.pop()
        all_layers = layers
        if len(layers) > _LARGE_MODULE * len(names):
            modules = defaultdict(list)
            for index in layers:
                modules[paths[index][: len(prefix) + 1]].append(index)
            layers = modules.pop(prefix, [])
            for path, members in modules.items():
                if len(members) > _SMALL_MODULE * len(names):
                    waiting.append((path, members))
                else:
                    layers += members
        if layers:
            name = "/".join(prefix) or "model"
            is_whole = len(layers) == len(all_layers)
            sections.append(Section(name if is_whole else f"{name} (the rest)", sorted(layers)))
    return sorted(sections, key=lambda section: median_low(section.layers))
