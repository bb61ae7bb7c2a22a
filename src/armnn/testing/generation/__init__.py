"""Seeded cases that can be replayed and shrunk."""

# Importing these fills the table of recipes.
from armnn.testing.generation import (  # noqa: F401
    elementwise,
    images,
    movement,
    neural,
    quantization,
    reductions,
    sequences,
)
from armnn.testing.generation.generated import Generated, shrink
from armnn.testing.generation.recipes import RECIPES
from armnn.testing.generation.small_graphs import GRAPH_OPERATORS

ELEMENTWISE = frozenset(
    op for op, recipe in RECIPES.items() if recipe.write.__module__ == elementwise.__name__
)

__all__ = ["ELEMENTWISE", "GRAPH_OPERATORS", "RECIPES", "Generated", "shrink"]
