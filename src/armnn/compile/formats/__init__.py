"""Reading, checking and converting ONNX models."""

from armnn.errors import needing_packages

with needing_packages("Reading an ONNX model, or compiling a saved network anew,"):
    from armnn.compile.formats.model import Model, ModelSource, load_model

__all__ = ["Model", "ModelSource", "load_model"]
