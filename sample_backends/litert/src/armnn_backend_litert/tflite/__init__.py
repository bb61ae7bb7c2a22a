"""The .tflite file format: reading, checking and rewriting it. Nothing here knows of ONNX."""
