"""ONNX Runtime with its optimizations off, as a second source of right answers."""


def open_oracle(model):
    """Return a function from a `ModelProto`'s inputs to its outputs, both by name."""
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)  # errors are raised too
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_mem_reuse = False  # it goes by inferred shapes, which may be wrong
    options.add_session_config_entry("session.x64quantprecision", "1")  # or products saturate
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))
