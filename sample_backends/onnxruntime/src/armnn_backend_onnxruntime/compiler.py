"""Compiles a subgraph as one session, or as few as possible around the layers that fail."""

from collections.abc import Callable, Container, Iterator
from typing import Any

import onnxruntime

import armnn

from .engine import Engine
from .sessions import RefusedError, plain_message


def compile_subgraph(subgraph: armnn.SubgraphView, engine: Engine) -> armnn.OptimizationViews:
    views = armnn.OptimizationViews()
    waiting = [subgraph]
    while waiting:
        part = waiting.pop()
        failed = _exchanging_narrow_types(part, engine)
        if not failed:
            try:
                views.substitute(part, _workload(part, engine.compile(part)))
                continue
            except RefusedError as error:
                failed = _to_blame(part, engine, error)
        for layer, reason in failed.items():
            views.fail([layer], reason)
        # Layers that fail only together, as in a faulty fusion, compile once they are apart.
        waiting += _pieces_around(part, failed) if failed else _halves(part)
    return views


def _workload(
    part: armnn.SubgraphView, session: onnxruntime.InferenceSession
) -> Callable[..., Any]:
    input_names = [tensor.name for tensor in part.inputs]
    output_names = [tensor.name for tensor in part.outputs]

    def run(*inputs: Any) -> Any:
        # Dense inputs are read in place, and the outputs are arrays on ONNX Runtime's memory.
        feeds = dict(zip(input_names, inputs, strict=True))
        try:
            return tuple(session.run(output_names, feeds))
        except Exception as error:  # its exceptions have no common base
            raise armnn.ExecutionError(plain_message(error)) from error

    return run


def _exchanging_narrow_types(part: armnn.SubgraphView, engine: Engine) -> dict[armnn.Layer, str]:
    """Return the layers that would need bfloat16, float8 or int4 to cross the part's edge."""

    def is_narrow(tensor: armnn.TensorInfo) -> bool:
        dtype = engine.dtype_of(tensor)
        return dtype is not None and dtype.isbuiltin == 2  # added to NumPy by another package

    crossing = list(filter(is_narrow, (*part.inputs, *part.outputs)))
    if not crossing:
        return {}
    users: dict[str, list[armnn.Layer]] = {}
    for layer in part:
        for tensor in _values_of(layer):
            if is_narrow(tensor) and tensor.name not in part.constants:
                users.setdefault(tensor.name, []).append(layer)
    failed = {}
    while crossing:
        tensor = crossing.pop()
        for layer in users.pop(tensor.name, ()):
            failed[layer] = (
                f"ONNX Runtime cannot exchange {engine.dtype_of(tensor)} ({tensor.name!r}) "
                "with NumPy"
            )
            crossing += _values_of(layer)
    return failed


def _to_blame(
    part: armnn.SubgraphView, engine: Engine, error: RefusedError
) -> dict[armnn.Layer, str]:
    errors = {part.layers[0]: error} if len(part) == 1 else dict(_refused_alone(part, engine))
    return {layer: f"ONNX Runtime cannot compile it: {why}" for layer, why in errors.items()}


def _refused_alone(
    part: armnn.SubgraphView, engine: Engine
) -> Iterator[tuple[armnn.Layer, RefusedError]]:
    for layer in part:
        try:
            engine.try_layer(layer)
        except RefusedError as error:
            yield layer, error


def _pieces_around(
    part: armnn.SubgraphView, failed: Container[armnn.Layer]
) -> list[armnn.SubgraphView]:
    """Group the other layers by the most failed layers on a way to them, which leaves no cycle."""
    stage_of_value: dict[str, int] = {}
    stages: dict[int, list[armnn.Layer]] = {}
    for layer in part:
        stage = max((stage_of_value.get(t.name, 0) for t in _values_of(layer)), default=0)
        if layer in failed:
            stage += 1
        else:
            stages.setdefault(stage, []).append(layer)
        stage_of_value |= {tensor.name: stage for tensor in layer.outputs if tensor}
    return [part.select(layers) for layers in stages.values()]


def _halves(part: armnn.SubgraphView) -> list[armnn.SubgraphView]:
    middle = len(part) // 2
    return [part.select(part.layers[:middle]), part.select(part.layers[middle:])]


def _values_of(layer: armnn.Layer) -> list[armnn.TensorInfo]:
    return [tensor for tensor in (*layer.inputs, *layer.captured, *layer.outputs) if tensor]
