"""What an application calls. The optimizer and onnx are imported only to compile."""

from armnn.session.front import Session
from armnn.session.network import OptimizedNetwork, optimize
from armnn.session.runtime import Runtime

__all__ = ["OptimizedNetwork", "Runtime", "Session", "optimize"]
