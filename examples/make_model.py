"""Writes the small model and the sample input that the manual's examples use.

The model computes y = Relu(x @ w + b) for rows of four numbers. Its `w` is the identity and its
`b` is all ones, so you can check any answer in your head: y = max(x + 1, 0).
"""

import sys
from pathlib import Path

import numpy as np
import onnx

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
example (float[batch, 4] x) => (float[batch, 4] y) {
    p = MatMul(x, w)
    s = Add(p, b)
    y = Relu(s)
}
"""

for name in ("model.onnx", "sample.npz"):
    if Path(name).exists():
        sys.exit(f"{name} exists already. Delete it, or run this in another folder.")

model = onnx.parser.parse_model(GRAPH)
weights = {"w": np.eye(4, dtype=np.float32), "b": np.ones(4, np.float32)}
model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
onnx.save(model, "model.onnx")
np.savez("sample.npz", x=np.array([[-3, 0, 1, 2]], np.float32))
print("Wrote model.onnx and sample.npz")
