"""Writes the small TensorFlow Lite model that the manual's examples use.

The model takes rows of four int8 numbers with the scale 0.1, and gives the sigmoid of each in int8.
Real models come from a converter. This one is put together from the classes of LiteRT's schema.
"""

import sys
from pathlib import Path

import flatbuffers
from ai_edge_litert import schema_py_generated as schema


def int8_rows(name, scale, zero_point):
    quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero_point])
    return schema.TensorT(
        [1, 4], schema.TensorType.INT8, name=name, quantization=quantization, shapeSignature=[-1, 4]
    )


if Path("model.tflite").exists():
    sys.exit("model.tflite exists already. Delete it, or run this in another folder.")

tensors = [int8_rows("x", 0.1, 0), int8_rows("y", 1 / 256, -128)]
graph = schema.SubGraphT(tensors, [0], [1], [schema.OperatorT(inputs=[0], outputs=[1])])
logistic = schema.BuiltinOperator.LOGISTIC
codes = [schema.OperatorCodeT(deprecatedBuiltinCode=logistic, builtinCode=logistic)]
names = [schema.TensorMapT("logits", 0)], [schema.TensorMapT("scores", 1)]
signature = schema.SignatureDefT(*names, signatureKey="score")
model = schema.ModelT(3, codes, [graph], buffers=[schema.BufferT()], signatureDefs=[signature])
builder = flatbuffers.Builder()
builder.Finish(model.Pack(builder), b"TFL3")
Path("model.tflite").write_bytes(builder.Output())
print("Wrote model.tflite")
