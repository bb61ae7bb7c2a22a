"""Runs the layers that have no kernel of CpuRef's own through `onnx.reference`."""

from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from armnn.backend import Workload
from armnn.errors import describe
from armnn.graph import Layer, TensorInfo
from armnn.graph.export import value_info


def find_objection(layer: Layer) -> str | None:
    """Return why `onnx.reference` cannot run the layer, or `None` if it can."""
    try:
        _evaluator(layer)
    except Exception as error:  # it has no error type of its own for this
        return f"onnx.reference cannot run it ({describe(error).splitlines()[0]})"
    return None


def create_workload(layer: Layer) -> Workload:
    evaluator = _evaluator(layer)
    input_names = [tensor.name if tensor else "" for tensor in layer.inputs]
    outputs = layer.outputs

    def run(*inputs: Any) -> tuple[Any, ...]:
        results = iter(evaluator.run(None, dict(zip(input_names, inputs, strict=True))))
        return tuple(_as_declared(next(results), tensor) if tensor else None for tensor in outputs)

    return run


def _evaluator(layer: Layer) -> ReferenceEvaluator:
    model = layer.to_subgraph().to_onnx(weights="inputs")
    graph = onnx.GraphProto(
        node=model.graph.node,
        input=[value_info(tensor) for tensor in layer.inputs if tensor],
        output=[value_info(tensor) for tensor in layer.outputs if tensor],
    )
    return ReferenceEvaluator(graph, {opset.domain: opset.version for opset in model.opset_import})


def _as_declared(value: Any, tensor: TensorInfo) -> Any:
    return value if tensor.dtype is None else np.asarray(value, tensor.dtype)
