"""From a graph to a plan: which backend runs each layer, and what each compiles.

Importing this package does not import onnx.
"""

from armnn.compile.optimizer.planning import make_plan, recompile

__all__ = ["make_plan", "recompile"]
