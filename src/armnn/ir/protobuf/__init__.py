"""Converts between the graph's records and ONNX's protobuf messages. It imports onnx."""
