"""Runs the layers that have no kernel of CpuRef's own through `onnx.reference`."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from armnn.backend import Workload
from armnn.errors import describe
from armnn.ir.graph import Layer, TensorInfo
from armnn.ir.protobuf.export import value_info
from armnn.ir.protobuf.schemas import changed_meaning
from armnn.reference.kernels.common import OLDEST_OPSET


def find_refusal(layer: Layer) -> str | None:
    """Return why `onnx.reference` cannot run the layer, or `None` if there is no such reason."""
    if layer.opset < _trusted_since(layer):
        return f"onnx.reference does not compute {layer.op} as opset {layer.opset} defines it"
    if layer.op == "ImageDecoder" and find_spec("PIL") is None:
        return "onnx.reference needs Pillow to decode images; install Pillow"
    try:
        _evaluator(layer)
    except Exception as error:  # onnx.reference has no error type of its own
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


def _trusted_since(layer: Layer) -> int:
    """Return the first opset in which onnx.reference knows the operator's meaning.

    In older opsets it silently applies a later meaning, and ignores the `axis` of `Add`, say.
    """
    if layer.domain or changed_meaning(layer.op, layer.domain, layer.opset) is None:
        return 1
    return 14 if layer.op == "BatchNormalization" else OLDEST_OPSET


def _evaluator(layer: Layer) -> ReferenceEvaluator:
    model = layer.to_subgraph().to_onnx(weights="inputs")
    graph = onnx.GraphProto(
        node=model.graph.node,
        # Without a type here, an operator that is defined by types is expanded when it runs.
        input=[value_info(t) for t in layer.inputs if t and t.dtype is not None],
        output=[value_info(tensor) for tensor in layer.outputs if tensor],
    )
    return ReferenceEvaluator(graph, {opset.domain: opset.version for opset in model.opset_import})


def _as_declared(value: Any, tensor: TensorInfo) -> Any:
    return value if tensor.dtype is None else np.asarray(value, tensor.dtype)
