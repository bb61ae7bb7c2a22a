"""Converts between the graph's records and ONNX's protobuf messages. It imports onnx."""

from armnn.errors import needing_packages

with needing_packages("Reading or writing ONNX"):
    import onnx  # noqa: F401
