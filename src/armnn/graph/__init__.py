"""What a backend sees of a model, as plain data. Importing this package does not import onnx."""

from armnn.graph.description import ModelDescription
from armnn.graph.structure import Graph, Node, Schema
from armnn.graph.tensor import Array, TensorInfo, format_shape
from armnn.graph.views import Layer, SubgraphView

__all__ = [
    "Array",
    "Graph",
    "Layer",
    "ModelDescription",
    "Node",
    "Schema",
    "SubgraphView",
    "TensorInfo",
    "format_shape",
]
