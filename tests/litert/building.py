"""Builds small .tflite models, and runs them on LiteRT itself."""

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema

REFERENCE_KERNELS = litert.OpResolverType.BUILTIN_REF


class File:
    def __init__(self):
        self.model = schema.ModelT(3, [], [], buffers=[schema.BufferT()], signatureDefs=[])
        self.main = self.add_graph()

    def add_graph(self):
        self.model.subgraphs.append(schema.SubGraphT([], [], [], []))
        return Graph(self, len(self.model.subgraphs) - 1)

    def add_signature(self, key, graph, inputs, outputs):
        sides = (
            [schema.TensorMapT(name, index) for name, index in side.items()]
            for side in (inputs, outputs)
        )
        self.model.signatureDefs.append(schema.SignatureDefT(*sides, key, graph.index))

    def to_bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


class Graph:
    """A tensor is its index. `q` is a scale and a zero point, and perhaps their axis."""

    def __init__(self, file, index):
        self.file, self.index, self.entry = file, index, file.model.subgraphs[index]

    def tensor(self, dtype="float32", shape=(), q=None, name=None, **fields):
        """`None` in the shape is an open size."""
        entry = schema.TensorT(
            shape=[1 if size is None else size for size in shape],
            type=getattr(schema.TensorType, str(dtype).upper()),
            name=name or f"t{len(self.entry.tensors)}",
            **fields,
        )
        if None in shape:
            entry.shapeSignature = [-1 if size is None else size for size in shape]
        if q is not None:
            scale = np.atleast_1d(np.float32(q[0]))
            zero_point = np.broadcast_to(np.int64(q[1]), scale.shape).copy()
            entry.quantization = schema.QuantizationParametersT(
                scale=scale, zeroPoint=zero_point, quantizedDimension=q[2] if q[2:] else 0
            )
        self.entry.tensors.append(entry)
        return len(self.entry.tensors) - 1

    def input(self, *arguments, **keywords):
        self.entry.inputs.append(self.tensor(*arguments, **keywords))
        return self.entry.inputs[-1]

    def constant(self, values, q=None, dtype=None, shape=None, **fields):
        """Python's integers become int32. `dtype` and `shape` are for values that are packed."""
        if not isinstance(values, np.ndarray | np.generic):
            values = np.array(values, np.int32)
        buffers = self.file.model.buffers
        buffers.append(schema.BufferT(np.frombuffer(values.tobytes(), np.uint8)))
        shape = values.shape if shape is None else shape
        return self.tensor(dtype or values.dtype, shape, q, buffer=len(buffers) - 1, **fields)

    def add(self, name, inputs, outputs=None, options=None, **fields):
        """Add an operator, and return its first output. `options` is a kind and its fields."""
        outputs = [self.tensor()] if outputs is None else outputs
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        codes = self.file.model.operatorCodes
        codes.append(schema.OperatorCodeT(min(code, 127), None, fields.pop("version", 1), code))
        if code == schema.BuiltinOperator.CUSTOM:
            codes[-1].customCode = name
        given = [-1 if index is None else index for index in inputs]
        operator = schema.OperatorT(len(codes) - 1, given, list(outputs), **fields)
        if options:
            kind, values = f"{options[0]}Options", options[1]
            table = getattr(schema, f"{kind}T")(**values)
            if hasattr(schema.BuiltinOptions, kind):
                operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
                operator.builtinOptions = table
            else:
                operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
                operator.builtinOptions2 = table
        self.entry.operators.append(operator)
        return outputs[0] if outputs else None

    def returns(self, *outputs):
        self.entry.outputs = list(outputs)
        return self.file.to_bytes()


def run_on_litert(model, *runs, **keywords):
    """Run on one interpreter with each list of inputs, and return the last outputs."""
    interpreter = litert.Interpreter(model_content=model, **keywords)
    for inputs in runs:
        details = interpreter.get_input_details()
        pairs = [(each, x) for each, x in zip(details, inputs, strict=True)]
        for each, x in pairs:
            if tuple(each["shape"]) != x.shape:
                interpreter.resize_tensor_input(each["index"], x.shape)
        if inputs is runs[0] or any(tuple(each["shape"]) != x.shape for each, x in pairs):
            interpreter.allocate_tensors()
        for each, x in pairs:
            interpreter.set_tensor(each["index"], x)
        interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def random_values(random, dtype, shape):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(random.standard_normal(shape), dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.itemsize <= 2 else (-20, 20)
    return np.asarray(random.integers(low, high, shape, endpoint=True), dtype)


def convolution(graph, x, random, channels, q=None, stride=1, size=3, activation=1, shape=()):
    """Add a `CONV_2D` between `channels`. With `q`, its input and its output are such int8."""
    before, after = channels
    weights = random.standard_normal((after, size, size, before)) / (size * before**0.5)
    bias = random.standard_normal(after) / 10
    if q:
        scales = np.abs(weights).max((1, 2, 3)) / 127
        integers = np.rint(weights / scales[:, None, None, None]).astype(np.int8)
        constants = [
            graph.constant(integers, (scales, 0)),
            graph.constant(np.int32(bias / scales / q[0]), (scales * q[0], 0)),
        ]
    else:
        constants = [graph.constant(np.float32(each)) for each in (weights, bias)]
    options = {"strideH": stride, "strideW": stride, "fusedActivationFunction": activation}
    y = graph.tensor("int8" if q else "float32", shape, q)
    return graph.add("CONV_2D", [x, *constants], [y], ("Conv2D", options))


def classifier(quantized=False, batch=1, seed=0):
    """Convolutions with a shortcut, pooling, a dense layer and a sigmoid, on 12 x 12 pixels."""
    random, graph = np.random.default_rng(seed), File().main
    dtype, q = ("int8", (0.03, -5)) if quantized else ("float32", None)
    x = graph.input(dtype, (batch, 12, 12, 3), q, name="image")
    shape = (batch, 6, 6, 8)
    first = convolution(graph, x, random, (3, 8), q, stride=2, shape=shape)
    second = convolution(graph, first, random, (8, 8), q, activation=0, shape=shape)
    total = graph.add("ADD", [first, second], [graph.tensor(dtype, shape, q, "sum")], ("Add", {}))
    third = convolution(graph, total, random, (8, 8), q, size=1, activation=3, shape=shape)
    pooled = graph.tensor(dtype, (batch, 8), q, "pooled")
    graph.add("MEAN", [third, graph.constant([1, 2])], [pooled], ("Reducer", {}))
    weights = random_values(random, "int8", (4, 8)).clip(-127)
    weights = graph.constant(weights, (0.01, 0)) if q else graph.constant(np.float32(weights / 100))
    logits = graph.tensor(dtype, (batch, 4), q, "logits")
    graph.add("FULLY_CONNECTED", [pooled, weights, None], [logits], ("FullyConnected", {}))
    scores = graph.tensor(dtype, (batch, 4), q and (1 / 256, -128), "scores")
    return graph.returns(graph.add("LOGISTIC", [logits], [scores]))


def image_for(quantized=False, batch=1, seed=1):
    dtype = "int8" if quantized else "float32"
    return random_values(np.random.default_rng(seed), dtype, (batch, 12, 12, 3))
