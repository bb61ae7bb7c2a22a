"""Random graphs, which show faults of fusion, control flow, changing shapes and memory reuse."""

# Importing these fills the table of blocks.
from armnn.testing.generation.graphs import control_flow, fusions  # noqa: F401
from armnn.testing.generation.graphs.random_graph import GraphCase, RandomGraph, shrink_graph

__all__ = ["GraphCase", "RandomGraph", "shrink_graph"]
