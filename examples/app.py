"""An ordinary ONNX Runtime program, which knows nothing of armnn. Run make_model.py first."""

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession("model.onnx")
(y,) = session.run(None, {"x": np.array([[-3, 0, 1, 2]], np.float32)})
print(y)
