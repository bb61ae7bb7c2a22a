"""Reading, checking and converting ONNX models."""

from armnn.compile.formats.model import Model, ModelSource, load_model

__all__ = ["Model", "ModelSource", "load_model"]
