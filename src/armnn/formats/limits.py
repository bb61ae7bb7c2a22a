"""Refuses models that are too large or too deep, before any time is spent on them."""

from collections.abc import Sequence

import onnx

from armnn.errors import ModelError
from armnn.formats.walk import bodies_of

MAX_LAYERS = 500_000
MAX_NESTING = 24


def check_limits(model: onnx.ModelProto) -> None:
    """Count the nodes as they will be once the model's functions are inlined."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    _count(model.graph.node, functions, {}, depth=0)


_FunctionKey = tuple[str, str, str]


def _count(
    nodes: Sequence[onnx.NodeProto],
    functions: dict[_FunctionKey, onnx.FunctionProto],
    counted: dict[tuple[_FunctionKey, int], int],
    depth: int,
) -> int:
    if depth > MAX_NESTING:
        raise ModelError(
            f"nests graphs or functions deeper than the limit of {MAX_NESTING}. Flatten it"
        )
    total = len(nodes)
    for node in nodes:
        if total > MAX_LAYERS:
            break
        for _, body in bodies_of(node):
            total += _count(body.node, functions, counted, depth + 1)
        if functions and (key := (node.domain, node.op_type, node.overload)) in functions:
            if (key, depth) not in counted:
                counted[key, depth] = _count(functions[key].node, functions, counted, depth + 1)
            total += counted[key, depth]
    if total > MAX_LAYERS:
        raise ModelError(f"has more than the limit of {MAX_LAYERS:,} layers. Split it into parts")
    return total
