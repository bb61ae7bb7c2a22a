"""What a backend sees of a model. Importing this package does not import onnx."""

from armnn.graph.structure import Graph, Node
from armnn.graph.tensor import Array, TensorInfo, format_shape
from armnn.graph.views import Layer, SubgraphView

__all__ = ["Array", "Graph", "Layer", "Node", "SubgraphView", "TensorInfo", "format_shape"]
