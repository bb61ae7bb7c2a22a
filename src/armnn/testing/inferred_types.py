"""Checks what a backend's `infer` functions say against what its kernels return."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from armnn.backend import Backend
from armnn.backend.inference import type_inference_of
from armnn.errors import ExecutionError, describe
from armnn.ir.graph import Graph, Node, TensorInfo, format_shape
from armnn.ir.graph.tensor import shape_fits
from armnn.ir.graph.views import layer_of
from armnn.runtime.instructions import WrongTypeError
from armnn.testing.outcomes import BrokenRuleError, KitRule

Inferred = Sequence[tuple[Node, TensorInfo]]


def find_inferred_types(backend: Backend, layers: Iterable[tuple[Graph, Node]]) -> Inferred:
    """Ask about each custom layer, even one whose types the model declares."""
    inference, found = type_inference_of(backend), []
    for graph, node in layers:
        if node.schema is None and inference.can_infer(node.domain, node.op):
            try:
                types = inference.infer(layer_of(graph.of_one_layer(node), node))
            except Exception as error:
                text = f"its infer function failed on {node}: {describe(error)}"
                raise BrokenRuleError(KitRule.INFERRED_TYPES, text) from error
            found += [(node, tensor) for tensor in types or ()]
    return found


def check_inferred_types(
    inferred: Inferred,
    graph: Graph,
    inputs: Mapping[str, Any],
    compute: Callable[[list[str]], Mapping[str, Any]],
) -> None:
    """`compute` runs the model on the inputs, and returns the named values of the main graph."""
    visible = [tensor.name for _, tensor in inferred if tensor.name in graph.producers]
    try:
        results = compute([*visible, *(t.name for t in graph.outputs if t.name not in visible)])
    except ExecutionError as error:
        # The runtime checks known types too, and is the only one to see the results in a body.
        cause = error.__cause__
        name = cause.value_name if isinstance(cause, WrongTypeError) else None
        for node, tensor in inferred:
            is_in_force = tensor in node.outputs  # and not overruled by what the model declares
            if tensor.name == name and is_in_force:
                raise _wrong(node, tensor, f"but {cause}") from None
        return  # the other checks report it

    symbols = {
        symbol: size
        for tensor in graph.inputs
        if tensor.shape is not None
        for symbol, size in zip(tensor.shape, np.shape(inputs[tensor.name]), strict=False)
        if isinstance(symbol, str)
    }
    for node, tensor in inferred:
        if (result := results.get(tensor.name)) is None:
            continue
        shape = tensor.shape and [symbols.get(s, s) if type(s) is str else s for s in tensor.shape]
        has_wrong_dtype = tensor.dtype is not None and tensor.dtype != result.dtype
        if has_wrong_dtype or not shape_fits(result.shape, shape):
            found = f"{result.dtype} {format_shape(result.shape)}"
            raise _wrong(node, tensor, f"but its kernel returned {found}")


def _wrong(node: Node, tensor: TensorInfo, found: str) -> BrokenRuleError:
    text = f"its infer function gives {tensor} for {tensor.name!r} of {node}, {found}"
    return BrokenRuleError(KitRule.INFERRED_TYPES, text)
