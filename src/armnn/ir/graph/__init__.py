"""What a backend sees of a model, as plain data. Importing this package does not import onnx."""

from armnn.ir.graph.description import ModelDescription
from armnn.ir.graph.structure import Graph, LayerSource, Node, Schema
from armnn.ir.graph.tensor import Array, TensorInfo, format_shape
from armnn.ir.graph.views import Layer, SubgraphView

__all__ = [
    "Array",
    "Graph",
    "Layer",
    "LayerSource",
    "ModelDescription",
    "Node",
    "Schema",
    "SubgraphView",
    "TensorInfo",
    "format_shape",
]
