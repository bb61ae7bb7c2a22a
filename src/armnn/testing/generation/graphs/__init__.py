"""Random graphs, which show faults of fusion, control flow, changing shapes and memory reuse."""

# Importing these fills the table of blocks.
from armnn.testing.generation.graphs import control_flow, fusions, transformers  # noqa: F401
from armnn.testing.generation.graphs.assembly import GraphCase
from armnn.testing.generation.graphs.groups import GROUP_OPERATORS, RandomGroup
from armnn.testing.generation.graphs.patterns import RandomPattern
from armnn.testing.generation.graphs.random_graph import RandomGraph

__all__ = [
    "GROUP_OPERATORS",
    "GraphCase",
    "RandomGraph",
    "RandomGroup",
    "RandomPattern",
]
