"""Draws valid one-layer models at random, for any opset."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np
import onnx
from onnx import defs, helper, numpy_helper

RECIPES = {}
"""For each operator, a function from a `Draw` to the layer's inputs and attributes.

An attribute that the opset lacks is dropped, or passed as the input of that name.
"""

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_ORDINARY = ["bool", *_INTEGERS, "float16", "float", "double"]


def recipe(operators):
    def register(function):
        RECIPES.update(dict.fromkeys(operators.split(), function))
        return function

    return register


def is_defined(op, opset):
    return defs.has(op, opset, "") and not defs.get_schema(op, opset).deprecated


class Draw:
    """The random choices for one layer. `dtype` is a type that its first input may have."""

    def __init__(self, op, opset, seed):
        self.op, self.opset = op, opset
        self.schema = defs.get_schema(op, opset)
        self.random = np.random.default_rng([crc32(op.encode()), opset, seed])
        self.dtype = self.type_of(0) if self.schema.inputs else None
        self.output_count = 1

    def type_of(self, index):
        allowed = [t for t in _ORDINARY if f"tensor({t})" in self.schema.inputs[index].types]
        name = "float" if "float" in allowed and self.chance() else self.choice(*allowed)
        return np.dtype({"float": "float32"}.get(name, name))

    def integer(self, low, high):
        return int(self.random.integers(low, high, endpoint=True))

    def integers(self, count, low, high):
        return [self.integer(low, high) for _ in range(count)]

    def choice(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def maybe(self, value):
        return value if self.chance() else None

    def flag(self):
        return self.choice(None, 0, 1)

    def shape(self, min_rank=0, max_rank=4, empty=True):
        shape = self.integers(self.integer(min_rank, max_rank), 1, 4)
        if shape and empty and self.chance(0.1):
            shape[self.integer(0, len(shape) - 1)] = 0
        return shape

    def broadcastable(self, shape):
        return [self.choice(size, size, 1) for size in shape[self.integer(0, len(shape)) :]]

    def axis(self, rank):
        return self.integer(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank):
        chosen = self.random.permutation(rank)[: self.integer(1, rank)].tolist()
        return [axis - rank * (self.opset >= 11 and self.chance()) for axis in chosen]

    def tensor(self, shape, dtype=None, low=-5, high=5, extreme=False):
        dtype = np.dtype(self.dtype if dtype is None else dtype)
        if dtype.kind == "b":
            return np.asarray(self.random.random(shape) < 0.5)
        if dtype.kind in "iu":
            low = max(low, np.iinfo(dtype).min)
            values = np.asarray(self.random.integers(low, high, shape, endpoint=True), dtype)
            special = [np.iinfo(dtype).min, np.iinfo(dtype).max]
        else:
            values = np.asarray(self.random.uniform(low, high, shape), dtype)
            special = [0, -0.0, 1, 0.5, 2.5, 100, -100, np.inf, -np.inf, np.nan]
        if extreme and self.chance():
            replacements = self.random.choice(np.array(special, dtype), shape)
            values = np.where(self.random.random(shape) < 0.3, replacements, values)
        return values

    def quantized(self, shape, dtype):
        return self.tensor(shape, dtype, np.iinfo(dtype).min, np.iinfo(dtype).max)


def int64(values):
    return None if values is None else np.array(values, np.int64)


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    inputs: dict[str, np.ndarray]

    def __str__(self):
        return f"{onnx.printer.to_text(self.model)}\n{self.inputs}"


def generate(op, opset, seed):
    """Return a model of one layer, whose inputs are by chance constant, fixed or symbolic."""
    draw = Draw(op, opset, seed)
    values, attributes = RECIPES[op](draw)
    values = list(values)
    for index, formal in enumerate(draw.schema.inputs):
        if formal.name in attributes:  # an attribute of older opsets
            value = attributes.pop(formal.name)
            values += [None] * (index + 1 - len(values))
            values[index] = value if isinstance(value, np.ndarray) else int64(value)
    while values and values[-1] is None:
        values.pop()
    names = ["" if value is None else f"x{index}" for index, value in enumerate(values)]
    outputs = [f"y{index}" for index in range(draw.output_count)]
    known = {name: value for name, value in attributes.items() if name in draw.schema.attributes}
    graph = onnx.GraphProto(name="case", node=[helper.make_node(op, names, outputs, **known)])
    graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))

    inputs = {}
    for name, value in zip(names, values, strict=True):
        if value is None:
            continue
        if inputs and draw.chance():
            graph.initializer.append(numpy_helper.from_array(value, name))
            continue
        inputs[name] = value
        # ONNX Runtime refuses a Resize whose list of sizes has an unknown length.
        is_symbolic = draw.chance(0.2) and (op, name) != ("Resize", "x3")
        shape = [None] * value.ndim if is_symbolic else value.shape
        element_type = helper.np_dtype_to_tensor_dtype(value.dtype)
        graph.input.append(helper.make_tensor_value_info(name, element_type, shape))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    return Case(model, inputs)
