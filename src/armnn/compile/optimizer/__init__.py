"""From a graph to a plan. Importing this package does not import onnx.

`planning` calls `placement`, which asks the backends (`claims`) and returns data, and then
`building`, which has each backend compile its layers (`steps`).
"""

from armnn.compile.optimizer.planning import make_plan, recompile

__all__ = ["make_plan", "recompile"]
