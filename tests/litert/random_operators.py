"""Draws models of one operator, with random options, shapes, types and layouts."""

from dataclasses import dataclass

import numpy as np
from flatbuffers import flexbuffers

from tests.litert.building import File, random_values

RECIPES = {}
FLOAT, EIGHT_BITS = ["float32"], ["int8", "uint8"]
ANY = ["float32", "int8", "uint8", "int16", "int32"]
RELU, TANH = 1, 4


def recipe(names, dtypes):
    def register(function):
        RECIPES.update(dict.fromkeys(names.split(), (function, dtypes)))
        return function

    return register


@dataclass
class Case:
    model: bytes
    inputs: list
    has_state: bool
    is_hybrid: bool  # LiteRT rounds the input of float operators with integer weights


def draw_case(name, seed):
    function, dtypes = RECIPES[name]
    draw = Draw(name, seed, dtypes[seed % len(dtypes)])
    function(draw)
    model = draw.graph.returns(*draw.outputs)
    return Case(model, draw.inputs, draw.has_state, draw.is_hybrid)


class Draw:
    def __init__(self, name, seed, dtype):
        self.name, self.dtype = name, dtype
        self.random = np.random.default_rng([seed, *name.encode()])
        self.graph, self.inputs, self.outputs = File().main, [], []
        self.is_quantized = dtype in ("int8", "uint8", "int16")
        self.is_open = self.chance(0.3)
        self.has_state = self.is_hybrid = False
        self.q = self.quantization()

    def number(self, low, high):
        return int(self.random.integers(low, high, endpoint=True))

    def chance(self, share=0.5):
        return bool(self.random.random() < share)

    def pick(self, *choices):
        return choices[self.number(0, len(choices) - 1)]

    def shape(self, low=1, high=4):
        rank = 4 if low <= 4 <= high and self.chance() else self.number(low, high)
        return [self.number(1, 5) for _ in range(rank)]

    def axis(self, rank):
        return self.number(-rank, rank - 1)

    def quantization(self, reach=4.0):
        if not self.is_quantized:
            return None
        reach *= self.random.uniform(0.7, 1.4)
        if self.dtype == "int16":
            return reach / 2**15, 0
        return reach / 128, self.number(-30, 30) + 128 * (self.dtype == "uint8")

    def values(self, shape, dtype=None):
        return random_values(self.random, dtype or self.dtype, shape)

    def input(self, shape, q=None, values=None, may_be_open=True):
        """An image may come from a 1 x 1 pooling, so that the parser has it channels-first."""
        values = self.values(shape) if values is None else values
        q = (q or self.q) if values.dtype == self.dtype else None
        is_open = self.is_open and may_be_open
        declared = [None if is_open and self.chance() else size for size in shape]
        x = self.graph.input(values.dtype, declared, q)
        self.inputs.append(values)
        if len(shape) == 4 and (q or values.dtype == "float32") and self.chance():
            window = dict.fromkeys(("strideH", "strideW", "filterHeight", "filterWidth"), 1)
            pooled = self.graph.tensor(values.dtype, declared, q)
            return self.graph.add("MAX_POOL_2D", [x], [pooled], ("Pool2D", window))
        return x

    def operand(self, shape, q=None, values=None):
        """Return an input or a constant."""
        if self.chance():
            return self.input(shape, q, values)
        return self.graph.constant(self.values(shape) if values is None else values, q or self.q)

    def argument(self, integers):
        """Return sizes or indices, which are mostly constant."""
        integers = np.array(integers, np.int32)
        if self.chance(0.7):
            return self.graph.constant(integers)
        return self.input(integers.shape, values=integers, may_be_open=False)

    def weights(self, shape, axis, may_be_hybrid=True):
        """Return the tensor and its scale, which keeps sums near the size of the input."""
        size = (np.prod(shape) / shape[axis]) ** -0.5
        if self.dtype == "uint8":
            q = size / 64, self.number(110, 140)
            return self.graph.constant(self.values(shape), q), q[0]
        if not self.is_quantized and not (may_be_hybrid and self.chance(0.2)):
            return self.graph.constant(np.float32(self.values(shape) * size)), None
        self.is_hybrid = not self.is_quantized
        count = shape[axis] if self.chance() or self.name != "FULLY_CONNECTED" else 1
        scale = np.float32(self.random.uniform(0.5, 1, count) * size / 64)
        return self.graph.constant(self.values(shape, "int8").clip(-127), (scale, 0, axis)), scale

    def bias(self, count, scale):
        real = self.values(count, "float32")
        if not self.is_quantized:
            return self.graph.constant(real)
        scale = np.float32(scale) * np.float32(self.q[0])
        integers = (real / scale).astype("int64" if self.dtype == "int16" else "int32")
        return self.graph.constant(integers, (scale, 0))

    def add(self, inputs, kind=None, q=None, dtypes=(None,), fields=None, **options):
        """Add the operator. Its outputs have no shapes, as LiteRT works those out."""
        self.outputs = [
            self.graph.tensor(dtype or self.dtype, (), None if dtype else q or self.q)
            for dtype in dtypes
        ]
        self.graph.add(self.name, inputs, self.outputs, kind and (kind, options), **fields or {})

    def activation(self):
        return {"fusedActivationFunction": self.number(0, 3)}

    def broadcastable(self):
        shape = self.shape(0)
        other = [size if self.chance(0.7) else 1 for size in shape[self.number(0, len(shape)) :]]
        return shape, other


# Elementwise operators


@recipe("CEIL COS ELU FLOOR NEG ROUND SIGN SIN SQUARE RELU_0_TO_1", FLOAT)
@recipe("RELU RELU6 RELU_N1_TO_1 HARD_SWISH", FLOAT + EIGHT_BITS)
@recipe("ABS EXP", [*FLOAT, "int8"])
def unary(draw):
    draw.add([draw.input(draw.shape())], q=draw.quantization())


@recipe("LOG SQRT RSQRT", FLOAT)
def of_positive(draw):
    shape = draw.shape()
    draw.add([draw.input(shape, values=np.abs(draw.values(shape)) + 0.1)])


def unit_range(draw, is_signed):
    """LiteRT prescribes the scales of these results."""
    if draw.dtype == "int16":
        return 2**-15, 0
    middle = 128 * (draw.dtype == "uint8")
    return draw.q and ((1 / 128, middle) if is_signed else (1 / 256, middle - 128))


@recipe("LOGISTIC TANH", FLOAT + EIGHT_BITS)
def sigmoid(draw):
    draw.add([draw.input(draw.shape())], q=unit_range(draw, draw.name == "TANH"))


@recipe("LEAKY_RELU", FLOAT + EIGHT_BITS)
def leaky_relu(draw):
    draw.add([draw.input(draw.shape())], "LeakyRelu", draw.quantization(), alpha=draw.pick(0.2, 2))


@recipe("GELU", FLOAT + EIGHT_BITS)
def gelu(draw):
    draw.add([draw.input(draw.shape())], "Gelu", approximate=draw.chance())


@recipe("ADD SUB MUL", ANY)
def arithmetic(draw):
    shapes = draw.broadcastable()
    operands = [draw.input(shapes[0]), draw.operand(shapes[1], draw.quantization())]
    options = draw.activation() | ({} if draw.name == "MUL" else {"potScaleInt16": False})
    draw.add(operands[:: draw.pick(1, -1)], draw.name.title(), draw.quantization(8), **options)


@recipe("DIV FLOOR_DIV FLOOR_MOD", ["float32", "int32"])
def division(draw):
    shapes = draw.broadcastable()
    divisor = draw.values(shapes[1])
    divisor = np.where(np.abs(divisor) < 0.3, 3, divisor).astype(draw.dtype)
    operands = [draw.input(shapes[0]), draw.operand(shapes[1], values=divisor)]
    draw.add(operands, *["Div"][: draw.name == "DIV"])


@recipe("MAXIMUM MINIMUM", ANY)
@recipe("SQUARED_DIFFERENCE", [*FLOAT, "int8"])
@recipe("PRELU", FLOAT + EIGHT_BITS)
def binary(draw):
    shapes = draw.broadcastable()
    q = draw.q if draw.name.endswith("MUM") else draw.quantization(16)
    draw.add([draw.input(shapes[0]), draw.operand(shapes[1])], q=q)


@recipe("POW", FLOAT)
def power(draw):
    shapes = draw.broadcastable()
    base = np.asarray(np.abs(draw.values(shapes[0])) + np.float32(0.5))
    draw.add([draw.input(shapes[0], values=base), draw.operand(shapes[1])])


@recipe("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", ["int32", "float32", "int8"])
@recipe("LOGICAL_AND LOGICAL_OR", ["bool"])
def comparison(draw):
    shapes = draw.broadcastable()
    draw.add([draw.input(shapes[0]), draw.operand(shapes[1])], dtypes=["bool"])


@recipe("LOGICAL_NOT", ["bool"])
@recipe("ZEROS_LIKE", ["float32", "int32"])
def same_type(draw):
    draw.add([draw.input(draw.shape())])


@recipe("ADD_N", ["float32", "int32"])
def add_n(draw):
    shape = draw.shape()
    draw.add([draw.input(shape) for _ in range(draw.number(2, 4))])


@recipe("SELECT SELECT_V2", ANY)
def select(draw):
    shape, other = draw.broadcastable()
    if draw.name == "SELECT":
        other = draw.pick(shape, shape[:1], [])
    condition = draw.input(other, values=draw.values(other, "bool"))
    draw.add([condition, draw.input(shape), draw.operand(shape)])


@recipe("CAST", ["float32", "int32", "bool", "uint8"])
def cast(draw):
    draw.add([draw.input(draw.shape())], dtypes=[draw.pick("float32", "int32", "int64", "bool")])


@recipe("DEQUANTIZE", [*EIGHT_BITS, "int16", "float16"])
def dequantize(draw):
    draw.add([draw.input(draw.shape())], dtypes=FLOAT)


@recipe("QUANTIZE", [*EIGHT_BITS, "int16"])
def quantize(draw):
    shape, q = draw.shape(), draw.quantization()
    source = draw.pick("float32", draw.dtype, "int8")
    draw.inputs.append(draw.values(shape, source))
    scale = 2**-13 if source == "int16" else 0.03
    x = draw.graph.input(source, shape, None if source == "float32" else (scale, 0))
    draw.add([x], q=q)


@recipe("FAKE_QUANT", FLOAT)
def fake_quant(draw):
    limits = {"min": -draw.random.uniform(0, 2), "max": draw.random.uniform(0.5, 2)}
    draw.add([draw.input(draw.shape())], "FakeQuant", numBits=draw.pick(4, 8), **limits)


# Neural operators


def window(draw):
    return {
        "padding": draw.number(0, 1),
        "strideH": draw.number(1, 3),
        "strideW": draw.number(1, 3),
    }


def image(draw, channels, least=7):
    return [draw.number(1, 2), draw.number(least, 10), draw.number(least, 10), channels]


@recipe("CONV_2D DEPTHWISE_CONV_2D", ["float32", "float32", *EIGHT_BITS, "int16"])
def convolution(draw):
    channels, kernel, options = (
        draw.number(1, 4),
        [draw.number(1, 4), draw.number(1, 4)],
        window(draw),
    )
    if options["strideH"] == options["strideW"] == 1 or draw.chance(0.2):
        options |= {"dilationHFactor": draw.number(1, 2), "dilationWFactor": draw.number(1, 2)}
    if draw.name == "CONV_2D":
        groups = draw.pick(1, 1, 2)
        count = groups * draw.number(1, 4)
        weights, scale = draw.weights([count, *kernel, channels], 0, may_be_hybrid=groups == 1)
        channels, kind = channels * groups, "Conv2D"
    else:
        options["depthMultiplier"] = draw.number(1, 3)
        count, kind = channels * options["depthMultiplier"], "DepthwiseConv2D"
        weights, scale = draw.weights([1, *kernel, count], 3, may_be_hybrid=count > 1)
    x = draw.input(image(draw, channels), may_be_open=False)
    if draw.is_open:
        draw.graph.entry.tensors[0].shapeSignature = [-1, -1, -1, channels]
    inputs = [x, weights, draw.bias(count, scale)]
    draw.add(inputs, kind, draw.quantization(), **options, **draw.activation())


@recipe("CONV_3D", FLOAT)
def convolution_3d(draw):
    kernel, channels, count = [draw.number(1, 3) for _ in range(3)], draw.number(1, 3), 2
    weights, _ = draw.weights([*kernel, channels, count], 4, may_be_hybrid=False)
    x = draw.input([1, 5, 6, 7, channels], may_be_open=False)
    options = window(draw) | {"strideD": draw.number(1, 2), "dilationHFactor": draw.number(1, 2)}
    draw.add([x, weights, draw.bias(count, None)], "Conv3D", **options, **draw.activation())


@recipe("TRANSPOSE_CONV", FLOAT + EIGHT_BITS)
def transposed_convolution(draw):
    options, kernel, count = window(draw), [draw.number(1, 4), draw.number(1, 4)], draw.number(1, 3)
    result, strides = image(draw, count, least=4), (options["strideH"], options["strideW"])
    covered = [
        size - (k - 1) * options["padding"] for size, k in zip(result[1:3], kernel, strict=True)
    ]
    shape = [result[0], *(-(-size // s) for size, s in zip(covered, strides, strict=True)), 3]
    weights, scale = draw.weights([count, *kernel, 3], 0, may_be_hybrid=False)
    x, bias = draw.input(shape), [draw.bias(count, scale)][: draw.chance()]
    inputs = [draw.argument(result), weights, x, *bias]
    draw.add(inputs, "TransposeConv", draw.quantization(), **options, **draw.activation())


@recipe("AVERAGE_POOL_2D MAX_POOL_2D", [*FLOAT, *EIGHT_BITS, "int16"])
@recipe("L2_POOL_2D", FLOAT)
def pool(draw):
    kernel = {"filterHeight": draw.number(1, 4), "filterWidth": draw.number(1, 4)}
    x = draw.input(image(draw, draw.number(1, 3)))
    draw.add([x], "Pool2D", **kernel, **window(draw), **draw.activation())


@recipe("FULLY_CONNECTED", ["float32", "float32", *EIGHT_BITS, "int16"])
def fully_connected(draw):
    shape, count, keeps = draw.shape(), draw.number(1, 6), draw.chance()
    depth = shape[-1] if keeps else int(np.prod(shape[draw.number(0, len(shape) - 1) :]))
    weights, scale = draw.weights([count, depth], 0)
    inputs = [draw.input(shape), weights, draw.bias(count, scale) if draw.chance() else None]
    options = {"keepNumDims": keeps, "asymmetricQuantizeInputs": draw.chance(), **draw.activation()}
    draw.add(inputs, "FullyConnected", draw.quantization(), **options)


@recipe("BATCH_MATMUL", [*FLOAT, "int8", "int16"])
def batch_matmul(draw):
    rows, depth, columns = draw.shape(3, 3)
    batch, turned = draw.shape(0, 2), {"adjX": draw.chance(), "adjY": draw.chance()}
    a = draw.input([*batch, *[rows, depth][:: -1 if turned["adjX"] else 1]])
    other = [
        *batch[draw.number(0, len(batch)) :],
        *[depth, columns][:: -1 if turned["adjY"] else 1],
    ]
    b = draw.operand(other, draw.q and (draw.q[0], 0))
    draw.add([a, b], "BatchMatMul", draw.quantization(16), **turned)


@recipe("SOFTMAX", FLOAT + EIGHT_BITS)
def softmax(draw):
    draw.add([draw.input(draw.shape())], "Softmax", unit_range(draw, False), beta=draw.pick(1, 0.5))


@recipe("LOG_SOFTMAX", FLOAT + EIGHT_BITS)
def log_softmax(draw):
    draw.add([draw.input(draw.shape())], q=draw.q and (1 / 16, np.iinfo(draw.dtype).max))


@recipe("L2_NORMALIZATION", FLOAT + EIGHT_BITS)
def l2_normalization(draw):
    draw.add([draw.input(draw.shape())], "L2Norm", unit_range(draw, True))


@recipe("LOCAL_RESPONSE_NORMALIZATION", FLOAT)
def local_response_normalization(draw):
    options = {"radius": draw.number(0, 3), "bias": 1.5, "alpha": 0.2, "beta": draw.pick(0.5, 0.75)}
    draw.add([draw.input(draw.shape(4, 4))], "LocalResponseNormalization", **options)


@recipe("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", FLOAT + EIGHT_BITS)
def resize(draw):
    shape, mode = draw.shape(4, 4), draw.number(0, 2)
    sizes = [draw.pick(2 * size, 3 * size, draw.number(1, 9)) for size in shape[1:3]]
    kind = "ResizeBilinear" if draw.name.endswith("BILINEAR") else "ResizeNearestNeighbor"
    inputs = [draw.input(shape), draw.argument(sizes)]
    draw.add(inputs, kind, alignCorners=mode == 1, halfPixelCenters=mode == 2)


# Operators that move values


@recipe("RESHAPE", ANY)
def reshape(draw):
    shape = draw.pick(draw.shape(), [draw.number(1, 3), 1, 1, 5])
    new = draw.pick([-1], [shape[0], -1], [-1, shape[-1]], shape[::-1], [1, *shape])
    if draw.chance(0.3):
        draw.add([draw.input(shape)], "Reshape", newShape=new)
    else:
        draw.add([draw.input(shape), draw.argument(new)])


@recipe("SQUEEZE", ANY)
def squeeze(draw):
    shape = [draw.pick(1, size) for size in draw.shape()]
    axes = [axis - len(shape) * draw.chance() for axis, size in enumerate(shape) if size == 1]
    draw.add([draw.input(shape)], "Squeeze", squeezeDims=[a for a in axes if draw.chance()])


@recipe("EXPAND_DIMS", ANY)
def expand_dims(draw):
    shape = draw.shape(0)
    draw.add([draw.input(shape), draw.graph.constant(draw.axis(len(shape) + 1))])


@recipe("TRANSPOSE", ANY)
def transpose(draw):
    shape = draw.shape(1, 5)
    draw.add([draw.input(shape), draw.graph.constant(draw.random.permutation(len(shape)).tolist())])


@recipe("CONCATENATION", ANY)
def concatenation(draw):
    shape = draw.shape()
    axis, parts = draw.axis(len(shape)), [draw.input(shape)]
    for _ in range(draw.number(0, 2)):
        shape[axis] = draw.number(1, 3)
        parts.append(draw.operand(shape, draw.quantization() if draw.dtype == "uint8" else None))
    draw.add(parts, "Concatenation", axis=axis)


@recipe("PACK", ANY)
def pack(draw):
    shape, count = draw.shape(0, 3), draw.number(1, 3)
    parts = [draw.input(shape), *(draw.operand(shape) for _ in range(count - 1))]
    draw.add(parts, "Pack", valuesCount=count, axis=draw.axis(len(shape) + 1))


@recipe("UNPACK", ANY)
def unpack(draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    draw.add([draw.input(shape)], "Unpack", dtypes=[None] * shape[axis], num=shape[axis], axis=axis)


@recipe("SPLIT SPLIT_V", ANY)
def split(draw):
    shape, count = draw.shape(), draw.number(1, 3)
    axis, sizes = draw.axis(len(shape)), [draw.number(1, 3) for _ in range(count)]
    shape[axis] = count * sizes[0] if draw.name == "SPLIT" else sum(sizes)
    x, named = draw.input(shape), draw.graph.constant(axis)
    if draw.chance():
        sizes[draw.axis(count)] = -1
    inputs = [named, x] if draw.name == "SPLIT" else [x, draw.graph.constant(sizes), named]
    draw.add(
        inputs,
        "Split" if draw.name == "SPLIT" else "SplitV",
        dtypes=[None] * count,
        numSplits=count,
    )


@recipe("SLICE", ANY)
def slice_(draw):
    shape = draw.shape()
    starts = [draw.number(0, size - 1) for size in shape]
    sizes = [
        draw.pick(-1, draw.number(1, n - start)) for n, start in zip(shape, starts, strict=True)
    ]
    draw.add([draw.input(shape), draw.argument(starts), draw.argument(sizes)])


@recipe("STRIDED_SLICE", ANY)
def strided_slice(draw):
    shape, masks = (
        draw.shape(),
        dict.fromkeys(("begin", "end", "ellipsis", "newAxis", "shrinkAxis"), 0),
    )
    entries, left = [], list(shape)
    while left and (not entries or draw.chance(0.9)):
        bit, kind = 1 << len(entries), draw.pick("ellipsis", "newAxis", "shrinkAxis", *["cut"] * 6)
        if kind == "ellipsis" and not masks["ellipsis"]:
            masks[kind] |= bit
            entries.append((0, 0, 1))
            for size in left[draw.number(1, len(left)) :]:
                entries.append((draw.number(0, size - 1), size, 1))
            break
        if kind == "newAxis" and not masks["newAxis"]:
            masks[kind] |= bit
            entries.append((0, 0, 1))
            continue
        size = left.pop(0)
        if kind == "shrinkAxis":
            masks[kind] |= bit
            entries.append((start := draw.axis(size), start + 1, 1))
            continue
        low, high = sorted(draw.random.choice(size + 1, 2, replace=False).tolist())
        stride = draw.pick(1, 1, 2, -1, -2)
        start, end = (low, high) if stride > 0 else (high - 1, low - 1 - size)
        entries.append((start - size * draw.chance(), end, stride))
        masks["begin"] |= bit * draw.chance(0.3)
        masks["end"] |= bit * draw.chance(0.3)
    starts, ends, strides = zip(*entries, strict=True)
    inputs = [
        draw.input(shape),
        draw.argument(starts),
        draw.argument(ends),
        draw.graph.constant(strides),
    ]
    draw.add(inputs, "StridedSlice", **{f"{kind}Mask": mask for kind, mask in masks.items()})


@recipe("PAD PADV2", ["float32", *EIGHT_BITS, "int32"])
def pad(draw):
    shape = draw.shape()
    inputs = [draw.input(shape), draw.argument(draw.random.integers(0, 3, (len(shape), 2)))]
    draw.add([*inputs, draw.operand([1])] if draw.name == "PADV2" else inputs)


@recipe("MIRROR_PAD", ["float32", *EIGHT_BITS, "int32"])
def mirror_pad(draw):
    shape, mode = draw.shape(), draw.number(0, 1)
    pads = [[draw.number(0, size - 1 + mode) for _ in range(2)] for size in shape]
    draw.add([draw.input(shape), draw.graph.constant(pads)], "MirrorPad", mode=mode)


@recipe("REVERSE_V2", ANY)
def reverse(draw):
    shape = draw.shape()
    draw.add([draw.input(shape), draw.graph.constant([draw.axis(len(shape))])])


@recipe("REVERSE_SEQUENCE", ["float32", "int32"])
def reverse_sequence(draw):
    shape = draw.shape(2)
    batch, time = draw.random.permutation(len(shape))[:2].tolist()
    lengths = draw.argument(draw.random.integers(1, shape[time] + 1, shape[batch]))
    draw.add([draw.input(shape), lengths], "ReverseSequence", seqDim=time, batchDim=batch)


@recipe("TILE", ["float32", *EIGHT_BITS, "int32"])
def tile(draw):
    shape = draw.shape()
    draw.add([draw.input(shape), draw.argument(draw.random.integers(1, 3, len(shape)))])


@recipe("BROADCAST_TO", ANY)
def broadcast_to(draw):
    shape, other = draw.broadcastable()
    draw.add([draw.input(other), draw.argument(shape or [1])], fields={"version": 2})


@recipe("BROADCAST_ARGS", ["int32"])
def broadcast_args(draw):
    shapes = [np.array(shape or [1], np.int32) for shape in draw.broadcastable()]
    draw.add([draw.input(each.shape, values=each, may_be_open=False) for each in shapes])
    draw.graph.entry.tensors[draw.outputs[0]].shape = [len(shapes[0])]


@recipe("GATHER", ANY)
def gather(draw):
    shape = draw.shape()
    axis = draw.number(0, len(shape) - 1)
    batch = draw.pick(0, draw.number(0, axis))
    indices = draw.random.integers(0, shape[axis], [*shape[:batch], *draw.shape(0, 2)])
    options = {"axis": axis - len(shape) * draw.chance(), "batchDims": batch}
    draw.add([draw.input(shape), draw.argument(indices)], "Gather", **options)


def places_in(draw, shape):
    count, depth = draw.number(1, 4), draw.number(1, len(shape))
    return np.stack([draw.random.integers(0, size, count) for size in shape[:depth]], axis=1)


@recipe("GATHER_ND", ANY)
def gather_nd(draw):
    shape = draw.shape()
    draw.add([draw.input(shape), draw.argument(places_in(draw, shape))])


@recipe("SCATTER_ND", ["float32", "int32"])
def scatter_nd(draw):
    shape = draw.shape()
    places = places_in(draw, shape)
    updates = draw.input([len(places), *shape[places.shape[1] :]], may_be_open=False)
    draw.add([draw.argument(places), updates, draw.argument(shape)])


@recipe("EMBEDDING_LOOKUP", FLOAT)
def embedding_lookup(draw):
    table, _ = draw.weights([6, 4], 0)
    draw.is_hybrid = False
    draw.add([draw.input([3], values=np.int32(draw.random.integers(0, 6, 3))), table])


@recipe("DYNAMIC_UPDATE_SLICE", ["float32", "int32"])
def dynamic_update_slice(draw):
    shape = draw.shape()
    update = draw.input([draw.number(1, size) for size in shape], may_be_open=False)
    x = draw.input(shape, may_be_open=False)
    draw.add([x, update, draw.argument(draw.random.integers(-1, 5, len(shape)))])


@recipe("DEPTH_TO_SPACE SPACE_TO_DEPTH", ["float32", *EIGHT_BITS, "int32"])
def depth_and_space(draw):
    size, kind = draw.number(1, 3), draw.name.title().replace("_", "")
    factors = [1, 1, 1, size**2] if kind == "DepthToSpace" else [1, size, size, 1]
    draw.add([draw.input(np.multiply(draw.shape(4, 4), factors).tolist())], kind, blockSize=size)


@recipe("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", ["float32", *EIGHT_BITS, "int32"])
def batch_and_space(draw):
    shape = draw.shape(3, 4)
    block = [draw.number(1, 3) for _ in shape[2:]]
    margins = [[draw.number(0, size - 1), 0][:: draw.pick(1, -1)] for size in block]
    if draw.name == "SPACE_TO_BATCH_ND":
        shape[1:-1] = (np.multiply(shape[1:-1], block) - np.sum(margins, axis=1)).tolist()
    else:
        shape[0] *= int(np.prod(block))
    draw.add([draw.input(shape), *map(draw.graph.constant, (block, margins))])


# Shapes and reductions


@recipe("SHAPE RANK", ["float32", "int8"])
def shape_(draw):
    is_wide = draw.name == "SHAPE" and draw.chance()
    options = {"kind": "Shape", "outType": 4 if is_wide else 2} if draw.name == "SHAPE" else {}
    draw.add([draw.input(draw.shape())], dtypes=["int64" if is_wide else "int32"], **options)


@recipe("FILL", ["float32", "int32", "bool"])
def fill(draw):
    draw.add([draw.argument(draw.shape()), draw.input([])])


@recipe("RANGE", ["float32", "int32"])
def range_(draw):
    start, step = draw.number(-3, 3), draw.pick(1, 2, -1, -3)
    numbers = np.array([start, start + step * draw.number(1, 5) + np.sign(step), step], draw.dtype)
    draw.add([draw.input([], values=np.asarray(number)) for number in numbers])


@recipe("ONE_HOT", ["float32", "int32"])
def one_hot(draw):
    shape = draw.shape(0, 3)
    indices = draw.input(shape, values=np.asarray(draw.random.integers(-1, 5, shape), np.int32))
    inputs = [indices, draw.argument(4), draw.operand([]), draw.operand([])]
    draw.add(inputs, "OneHot", axis=draw.number(-1, len(shape)))


@recipe("WHERE", ["bool"])
def where(draw):
    shape = draw.shape()
    values = draw.values(shape)
    values.flat[0] = True
    draw.add([draw.input(shape, values=values)], dtypes=["int64"])


@recipe("MEAN SUM REDUCE_MAX REDUCE_MIN", ["float32", *EIGHT_BITS, "int32"])
@recipe("REDUCE_PROD", FLOAT)
@recipe("REDUCE_ANY REDUCE_ALL", ["bool"])
def reduce(draw):
    shape = draw.shape()
    axes = [draw.axis(len(shape)) for _ in range(draw.number(1, 3))]
    axes = [1, 2] if len(shape) == 4 and draw.chance() else axes
    q = draw.quantization(16 if draw.name == "SUM" else 4) if draw.name in ("MEAN", "SUM") else None
    draw.add([draw.input(shape), draw.graph.constant(axes)], "Reducer", q, keepDims=draw.chance())


@recipe("ARG_MAX ARG_MIN", ["float32", *EIGHT_BITS, "int32"])
def arg_extreme(draw):
    shape, is_wide = draw.shape(), draw.chance()
    inputs = [draw.input(shape), draw.graph.constant([draw.pick(-1, draw.axis(len(shape)))])]
    kind, dtype = draw.name.title().replace("_", ""), "int64" if is_wide else "int32"
    draw.add(inputs, kind, dtypes=[dtype], outputType=4 if is_wide else 2)


@recipe("TOPK_V2", ["float32", *EIGHT_BITS, "int32"])
def top_k(draw):
    shape = draw.shape()
    x = draw.input(shape, may_be_open=False)
    draw.add([x, draw.argument(draw.number(1, shape[-1]))], dtypes=[None, "int32"])


@recipe("CUMSUM", ["float32", "int32"])
def cumsum(draw):
    shape, options = draw.shape(), {"exclusive": draw.chance(), "reverse": draw.chance()}
    draw.add([draw.input(shape), draw.argument(draw.axis(len(shape)))], "Cumsum", **options)


# Operators with state


def state(draw, shape, dtype=None, q=None):
    draw.has_state = True
    return draw.graph.tensor(dtype or draw.dtype, shape, q, isVariable=True)


def matrix(draw, *shape):
    if draw.is_quantized or draw.is_hybrid:
        scale = draw.random.uniform(0.5, 1) / 127 / shape[-1] ** 0.5
        return draw.graph.constant(draw.values(shape, "int8").clip(-127), (scale, 0))
    return draw.graph.constant(np.float32(draw.values(shape) / shape[-1] ** 0.5))


def vector(draw, count, dtype="int32", scale=1e-4):
    if not draw.is_quantized:
        return draw.graph.constant(draw.values(count))
    return draw.graph.constant(draw.random.integers(-9000, 9000, count).astype(dtype), (scale, 0))


def sequence(draw, is_one_step, depth):
    """Return an input, its batch size, and the options that say where its time axis is."""
    batch, is_time_major = draw.number(1, 3), draw.chance()
    if is_one_step:
        return draw.input([batch, depth], may_be_open=False), batch, {}
    shape = [*[batch, draw.number(1, 6)][:: -1 if is_time_major else 1], depth]
    return draw.input(shape, may_be_open=False), batch, {"timeMajor": is_time_major}


def lstm_direction(draw, batch, depth, cells, width, has_input_gate):
    def gates(make, count=4):
        return [make() if has_input_gate else None, *(make() for _ in range(count - 1))]

    has_projection = width != cells
    # In integers, LiteRT takes the peepholes' length from the projection, which is a fault.
    has_peepholes = draw.chance() and not (draw.is_hybrid or (draw.is_quantized and has_projection))
    weights = [
        *gates(lambda: matrix(draw, cells, depth)),
        *gates(lambda: matrix(draw, cells, width)),
        *gates(lambda: vector(draw, cells, "int16") if has_peepholes else None, count=3),
        *gates(lambda: vector(draw, cells)),
        matrix(draw, width, cells) if has_projection else None,
        vector(draw, width) if has_projection and draw.chance() else None,
    ]
    cell = ("int16", (2.0 ** -draw.number(9, 13), 0)) if draw.is_quantized else ()
    return weights, [state(draw, [batch, width], q=draw.q), state(draw, [batch, cells], *cell)]


@recipe("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", ["float32", "int8"])
@recipe("BIDIRECTIONAL_SEQUENCE_LSTM", FLOAT)
def lstm(draw):
    draw.is_hybrid = not draw.is_quantized and draw.chance(0.2)
    depth, cells, has_input_gate = draw.number(1, 6), draw.number(2, 6), draw.chance(0.7)
    x, batch, options = sequence(draw, draw.name == "LSTM", depth)
    draw.q = draw.q and (1 / 128, draw.number(-5, 5))
    sizes = batch, depth, cells, draw.pick(cells, cells + 1), has_input_gate
    weights, states = lstm_direction(draw, *sizes)
    options |= {"cellClip": draw.pick(0, 0.7, 10), "projClip": draw.pick(0, 0.5)}
    options["fusedActivationFunction"] = TANH if draw.is_quantized else draw.pick(TANH, TANH, RELU)
    if draw.name.startswith("BI"):
        back, back_states = lstm_direction(draw, *sizes)
        inputs = [x, *weights, *back, *states, *back_states, *[None] * 9]
        is_merged = options["timeMajor"] and draw.chance()  # or LiteRT's results vary between runs
        options |= {"mergeOutputs": is_merged, "dtypes": [None] * (2 - is_merged)}
        draw.add(inputs, "BidirectionalSequenceLSTM", **options)
        return
    norms, inner = [None] * 4, {}
    if draw.is_quantized:
        hidden = (1 / 127, draw.number(-5, 5)) if sizes[3] != cells else draw.q
        inner = {"intermediates": [draw.graph.tensor("int8", [0], hidden) for _ in range(5)]}
    elif draw.chance(0.3):
        norms = [vector(draw, cells) if gate or has_input_gate else None for gate in range(4)]
    kind = "LSTM" if draw.name == "LSTM" else "UnidirectionalSequenceLSTM"
    draw.add([x, *weights, *states, *norms], kind, fields=inner, **options)


@recipe("RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN", FLOAT)
def rnn(draw):
    # LiteRT's hybrid kernel for both directions differs from its float one by far more than 8 bits.
    draw.is_hybrid = draw.chance(0.2) and not draw.name.startswith("BI")
    depth, cells = draw.number(1, 6), draw.number(1, 6)
    x, batch, options = sequence(draw, draw.name == "RNN", depth)

    def direction():
        weights = matrix(draw, cells, depth), matrix(draw, cells, cells), vector(draw, cells)
        return [*weights, state(draw, [batch, cells])]

    options["fusedActivationFunction"] = draw.number(0, 4)
    if draw.name.startswith("BI"):
        is_merged = draw.chance()
        options |= {"mergeOutputs": is_merged, "dtypes": [None] * (2 - is_merged)}
        draw.add(
            [x, *direction(), *direction(), *[None] * 3], "BidirectionalSequenceRNN", **options
        )
    else:
        draw.add([x, *direction()], "RNN" if draw.name == "RNN" else "SequenceRNN", **options)


@recipe("SVDF", ["float32", "int8"])
def svdf(draw):
    depth, units, rank, length = draw.shape(4, 4)
    x, batch, _ = sequence(draw, True, depth)
    shape, filters = [batch, units * rank * length], units * rank
    if draw.is_quantized:
        in_time = draw.graph.constant(
            draw.values([filters, length], "int8").astype("int16"), (0.01, 0)
        )
        memory = state(draw, shape, "int16", (0.002, 0))
    else:
        in_time, memory = matrix(draw, filters, length), state(draw, shape)
    inputs = [x, matrix(draw, filters, depth), in_time, vector(draw, units), memory]
    activation = RELU if draw.is_quantized else draw.number(0, 4)
    draw.add(inputs, "SVDF", draw.quantization(), rank=rank, fusedActivationFunction=activation)


@recipe("TFLite_Detection_PostProcess", ["float32", "uint8"])
def detection(draw):
    count, classes, is_regular = 30, draw.number(1, 3), draw.chance()
    scores_shape = [1, count, classes + draw.chance()]
    scores = np.float32(draw.random.random(scores_shape))
    anchors = np.float32(draw.random.uniform(0.2, 0.8, (count, 4)))
    q = draw.q and (1 / 256, 0)
    if q:  # without ties, between which LiteRT's choice is arbitrary
        scores = np.uint8(draw.random.permutation(256)[: scores.size].reshape(scores_shape))
        anchors = np.uint8(anchors * 256)
    options = {
        "y_scale": 10.0,
        "x_scale": 8.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
        "num_classes": classes,
        "max_detections": draw.number(1, 12),
        "max_classes_per_detection": 1,
        "use_regular_nms": is_regular,
        "detections_per_class": draw.number(1, 5),
        "nms_score_threshold": draw.pick(0.0, 0.5, 0.95),
        "nms_iou_threshold": draw.pick(0.3, 0.6),
    }
    inputs = [
        draw.input([1, count, 4], may_be_open=False),
        draw.input(scores_shape, q, scores, may_be_open=False),
        draw.graph.constant(anchors, q),
    ]
    draw.add(inputs, dtypes=FLOAT * 4, fields={"customOptions": list(flexbuffers.Dumps(options))})
