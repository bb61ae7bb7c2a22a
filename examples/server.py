"""An ordinary WSGI application on ONNX Runtime. GET /?1,2,3,4 returns the model's output."""

import numpy as np
import onnxruntime

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1  # the server starts a worker for each core
session = onnxruntime.InferenceSession("model.onnx", options)


def app(request, start_response):
    x = np.array([request["QUERY_STRING"].split(",")], np.float32)
    (y,) = session.run(None, {"x": x})
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [f"{y[0].tolist()}\n".encode()]
