"""The shortest application: it runs model.onnx on whichever backends are installed."""

import armnn

with armnn.Session("model.onnx") as session:
    y = session.run({"x": [[-3, 0, 1, 2]]})["y"]
    print(y[0].tolist(), "on", session.placement[0].backend)
