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
from armnn.testing.generation.chains import CHAIN_OPERATORS
from armnn.testing.generation.random_layer import RandomLayer
from armnn.testing.generation.recipes import RECIPES

ELEMENTWISE = frozenset(
    op for op, recipe in RECIPES.items() if recipe.write.__module__ == elementwise.__name__
)

__all__ = ["CHAIN_OPERATORS", "ELEMENTWISE", "RECIPES", "RandomLayer"]
