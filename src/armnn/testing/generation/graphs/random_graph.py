"""A random graph as a few numbers, which any process can turn into the same model and inputs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from armnn.testing.generation.graphs.assembly import GraphCase, assemble
from armnn.testing.generation.graphs.builder import BLOCKS, RUNS, GraphBuilder, Value, require

FEWEST_LAYERS, MOST_LAYERS = 10, 40


@dataclass(frozen=True)
class RandomGraph:
    """A graph of 10 to 40 layers, or once it is shrunk, the nodes of it that are `kept`."""

    seed: int
    number: int
    avoided: frozenset[str] = frozenset()  # operators
    kept: tuple[int, ...] | None = None

    @property
    def name(self) -> str:
        return f"generated_graph_{self.number}"

    def build(self) -> GraphCase:
        g = GraphBuilder(f"{self.seed} {self.name}", avoided=self.avoided)
        _grow(g)
        return assemble(g, self.kept)

    def shrink(self, still_fails: Callable[[Self], bool]) -> Self:
        """Leave out ever shorter stretches of layers, as long as the rest still fails."""
        kept = self.build().layers
        tried = {kept}
        stretch = len(kept) // 2
        while stretch:
            before = kept
            for end in range(len(kept), 0, -stretch):
                fewer = kept[: max(0, end - stretch)] + kept[end:]
                if fewer and (fewer := replace(self, kept=fewer).build().layers) not in tried:
                    tried.add(fewer)
                    if still_fails(replace(self, kept=fewer)):
                        kept = fewer
            if stretch > 1 or kept == before:
                stretch //= 2
        return replace(self, kept=kept)


def _first_input(g: GraphBuilder) -> Value:
    sizes = [[g.length()] * RUNS for _ in range(g.choice([4, 4, 4, 3, 3, 3, 2, 2, 1, 5]))]
    if len(sizes) > 2:
        sizes[0] = [g.choice([1, 2, min(sizes[0][0], 4)])] * RUNS
    while np.prod([each[0] for each in sizes]) > 2000:
        max(sizes)[:] = [max(sizes)[0] // 2] * RUNS
    if g.is_symbolic:
        # An engine may keep what it prepared for the first run, where 1 is a special size.
        starts_smallest, growth = g.chance(0.7), g.integer(1, 3)
        changes = [-math.inf, 0, growth] if starts_smallest else [0, growth, g.choice([-1, 0, 1])]
        for axis in g.choice([[0], [1], [1], [-2], [0, 1], [2, 3], [0, 2, 3], [-1], range(5)]):
            if -len(sizes) <= axis < len(sizes):
                sizes[axis] = [int(max(1, sizes[axis][0] + change)) for change in changes]
        if g.chance(0.25):
            sizes[g.usually(0, -1, len(sizes) // 2)][g.choice([1, 2])] = 0
    x = g.random_input(tuple(zip(*sizes, strict=True)))
    g.scopes[0].readable.append(x)
    return x


def _grow(g: GraphBuilder) -> None:
    latest = _first_input(g)

    def write() -> Value:
        is_spent = max(np.prod(shape) for shape in latest.shapes) < 4
        y = g.choice(BLOCKS)(g, g.earlier() if g.chance(0.7 if is_spent else 0.15) else latest)
        require(g.layer_count <= MOST_LAYERS)
        return y

    wanted = g.integer(FEWEST_LAYERS, MOST_LAYERS - 5)
    while g.layer_count < wanted:
        latest = g.attempt(write, 1000)
        if g.chance(0.2):
            g.exposed.add(latest.name)
    share = g.choice([0, 0.03, 0.1])
    g.exposed |= {name for name in g.values if g.chance(share / (1 if name[0] == "v" else 4))}
