"""Turns the operators of a .tflite file into ONNX operators."""
