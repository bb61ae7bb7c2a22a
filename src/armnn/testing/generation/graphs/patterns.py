"""The layers of a pattern that a backend declares, and near misses of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import defs

from armnn.backend.pattern_syntax import COMMUTATIVE, Call, Literal, Term, Variable
from armnn.backend.patterns import DeclaredPattern
from armnn.ir.graph import Array
from armnn.testing.generation.draw import Shape
from armnn.testing.generation.graphs.builder import RUNS, GraphBuilder, Shapes, Value, require
from armnn.testing.generation.graphs.drawn import DrawnGraph

_NEAR_MISSES = (
    "other constant",
    "constant at the edge of the tolerance",
    "constant that differs along an axis",
    "constant with axes",
    "other value for a name",
    "swapped operands",
    "other operator",
    "other attribute",
    "inner value is an output",
    "inner value has another reader",
)
_BROADCASTING = COMMUTATIVE | {"Div", "Greater", "Less", "Pow", "Sub", "Where"}
_LOOK_ALIKES = (
    ("Add", "Sub", "Mul", "Max"),
    ("Div", "Mul"),
    ("Min", "Max"),
    ("Erf", "Tanh", "Sigmoid", "HardSigmoid", "Relu", "LeakyRelu", "Softplus", "Exp", "Neg"),
    ("ReduceMean", "ReduceMax", "ReduceMin", "ReduceSum"),
    ("Softmax", "LogSoftmax"),
    ("MaxPool", "AveragePool"),
    ("Greater", "Less"),
)


class _PatternWriter:
    """Writes each call as a layer. A name gets its value from the first layer that reads it."""

    def __init__(self, g: GraphBuilder, pattern: DeclaredPattern) -> None:
        self._g = g
        self._pattern = pattern
        self._miss = g.choice(_NEAR_MISSES) if g.chance(0.6) else None
        self._has_missed = False
        self._bound: dict[Term, Value] = {}
        self._attributes: dict[Variable, Any] = {}
        self._least = g.choice([-3, -3, -3, 0.2])  # positive values suit a root or a logarithm
        g.dtype = np.dtype(g.choice(pattern.dtypes or ["float32"] * 4 + ["float64", "float16"]))
        if pattern.opsets and g.opset not in pattern.opsets:
            g.opset = g.choice([v for v in pattern.opsets if v <= defs.onnx_opset_version()] or [1])

    def write(self) -> None:
        g, calls = self._g, self._pattern.expression.calls
        for call in calls:
            result = self._bound[call] = self._layer(call)
            if call is not calls[-1] and self._misses("inner value is an output"):
                g.exposed.add(result.name)
            if call is not calls[-1] and self._misses("inner value has another reader"):
                g.layer("Identity", result)
        require(self._has_missed or not self._miss)

    def _misses(self, kind: str) -> bool:
        """Tell whether this is the one place for the near miss."""
        if self._miss != kind or self._has_missed or not self._g.chance(0.4):
            return False
        self._has_missed = True
        return True

    def _layer(self, call: Call) -> Value:
        g, op = self._g, call.op
        require(not call.domain and defs.has(op, g.opset))
        schema = defs.get_schema(op, g.opset)
        require(schema.min_input <= len(call.inputs) <= schema.max_input and call.inputs)
        # Earlier results and known names first: the others must fit them.
        operands = [self._bound.get(term) for term in call.inputs]
        for kind in (Variable, Literal):
            for index, term in enumerate(call.inputs):
                if isinstance(term, kind):
                    operands[index] = self._operand(schema, index, term, operands)
        x = next(filter(None, operands))
        attributes = {
            name: self._attribute(name, term, x) for name, term in call.attributes.items()
        }
        others = [name for name in sorted(schema.attributes) if _attribute_options(g, name, x)]
        if others and self._misses("other attribute"):
            name = g.choice(others)
            attributes[name] = g.choice(_attribute_options(g, name, x))
        if len(operands) == 2 and (
            g.chance(0.3) if op in COMMUTATIVE else self._misses("swapped operands")
        ):
            operands.reverse()
        alike = next((each for each in _LOOK_ALIKES if op in each), None)
        if alike and self._misses("other operator"):
            op = g.choice([other for other in alike if other != op])
        for name, value in attributes.items():
            formal = schema.attributes.get(name)
            if formal and value is not None and formal.type == defs.OpSchema.AttrType.FLOAT:
                attributes[name] = float(value)
        _require_fitting_weights(op, operands, attributes)
        return g.layer(op, *operands, **attributes)

    def _operand(
        self, schema: defs.OpSchema, index: int, term: Term, operands: Sequence[Value | None]
    ) -> Value:
        g = self._g
        formals = [
            schema.inputs[min(each, len(schema.inputs) - 1)] for each in range(len(operands))
        ]
        known = [(value, formal) for value, formal in zip(operands, formals, strict=True) if value]
        dtype = next((v.dtype for v, f in known if f.type_str == formals[index].type_str), None)
        if dtype is None:
            dtype = _allowed_dtype(g, formals[index])
        x = known[0][0] if known else None
        if isinstance(term, Literal):
            broadcasts_with = x if schema.name in _BROADCASTING else None
            return g.constant(self._literal(np.asarray(term.value), dtype, broadcasts_with), dtype)
        if term in self._bound:
            value = self._bound[term]
            is_other = self._misses("other value for a name")
            return self._random(value.shapes, value.dtype) if is_other else value
        self._bound[term] = self._new_value(schema.name, formals[index].name, dtype, x, operands)
        return self._bound[term]

    def _literal(self, value: Array, dtype: np.dtype[Any], x: Value | None) -> Array:
        if self._misses("other constant"):
            return np.asarray(value * 1.5 + 0.25 if dtype.kind == "f" else value - 1)
        if dtype.kind == "f" and self._misses("constant at the edge of the tolerance"):
            return np.asarray(value * (1 + 0.9 * self._pattern.rtol))
        if x and not value.ndim and self._misses("constant that differs along an axis"):
            return np.asarray(value + np.arange(x.size(-1)) / 4)
        if x and not value.ndim and self._misses("constant with axes"):
            return value.reshape([1] * self._g.choice([x.rank + 1, 1]))
        return value

    def _attribute(self, name: str, term: Variable | Literal, x: Value) -> Any:
        if isinstance(term, Literal):
            return term.value
        if term not in self._attributes:
            self._attributes[term] = self._g.choice([*_attribute_options(self._g, name, x), None])
        return self._attributes[term]

    def _random(self, shapes: Shapes, dtype: np.dtype[Any]) -> Value:
        return self._g.input([self._g.tensor(each, self._least, 3, dtype=dtype) for each in shapes])

    def _new_value(
        self,
        op: str,
        formal: str,
        dtype: np.dtype[Any],
        x: Value | None,
        operands: Sequence[Value | None],
    ) -> Value:
        """Return a value that suits an operator's input, given its first known input `x`."""
        g = self._g
        if x is None:
            sizes = [g.length() for _ in range(g.choice([2, 4, 3, 4, 1]))]
            batches = [sizes[0], 3, 1] if g.is_symbolic else [sizes[0]] * RUNS
            return self._random(tuple((batch, *sizes[1:]) for batch in batches), dtype)
        if formal in ("axes", "shape"):
            return g.constant(g.some_axes(x) if formal == "axes" else [0, -1], np.int64)
        if formal.endswith("_scale"):
            return g.constant(g.choice([0.031, 0.0173]), dtype)
        shape = _weight_shape(g, op, formal, x, operands)
        if shape is None and g.chance(0.4):
            return self._random(x.shapes, dtype)
        if shape is None:
            shape = g.broadcastable_to(
                tuple(x.size(a) if x.is_fixed(a) else 1 for a in range(x.rank))
            )
        low, high = {"min": (-2, 0), "max": (0.5, 2), "input_var": (0.5, 2), "var": (0.5, 2)}.get(
            formal, (max(self._least, -1), 1.5)
        )
        arrays = [g.tensor(shape, low, high, dtype=dtype) for _ in range(RUNS)]
        return g.input(arrays) if g.chance(0.2) else g.constant(arrays[0])


def _allowed_dtype(g: GraphBuilder, formal: defs.OpSchema.FormalParameter) -> np.dtype[Any]:
    names = {"float32": "float", "float64": "double"}
    for dtype in (g.dtype, *map(np.dtype, ["float32", "int64", "int8", "bool"])):
        if f"tensor({names.get(dtype.name, dtype.name)})" in formal.types:
            return dtype
    return g.dtype


def _weight_shape(
    g: GraphBuilder, op: str, formal: str, x: Value, operands: Sequence[Value | None]
) -> Shape | None:
    """Return the shape of an input that does not simply broadcast with `x`."""
    weights = operands[1] if len(operands) > 1 else None
    if formal in ("min", "max", "constant_value") or formal.endswith("_zero_point"):
        return ()
    if op in ("Conv", "ConvTranspose") and weights:
        return (weights.size(op != "Conv"),)
    if op in ("Conv", "ConvTranspose"):
        channels = (g.length(), x.size(1))
        return (*channels[:: 1 if op == "Conv" else -1], *[g.choice([1, 3, 2])] * (x.rank - 2))
    if op in ("MatMul", "Gemm") and formal == "A":
        return (g.length(), x.size(-2))
    if op in ("MatMul", "Gemm"):
        return (weights.size(-1),) if weights else (x.size(-1), g.choice([x.size(-1), g.length()]))
    if op.endswith("Normalization"):
        return (x.size(-1 if op in ("LayerNormalization", "RMSNormalization") else 1),)
    return None


def _attribute_options(g: GraphBuilder, name: str, x: Value) -> list[Any]:
    spatial = max(0, x.rank - 2)
    options: dict[str, list[Any]] = {
        "alpha": [0.25, 1.5],
        "approximate": ["tanh"],
        "axes": [[axis] for axis in range(-x.rank, 0)],
        "axis": list(range(-x.rank, x.rank)),
        "beta": [0.25],
        "dilations": [[2] * spatial],
        "epsilon": [0.1],
        "keepdims": [0, 1],
        "kernel_shape": [[size] * spatial for size in (1, 2, 3)],
        "pads": [[1] * 2 * spatial, [0] * spatial + [1] * spatial],
        "perm": [list(np.roll(range(x.rank), shift).tolist()) for shift in range(1, x.rank)],
        "strides": [[2] * spatial],
        "transA": [1],
        "transB": [1, 0],
    }
    return [option for option in options.get(name, []) if option != []]


def _require_fitting_weights(
    op: str, operands: Sequence[Value | None], attributes: dict[str, Any]
) -> None:
    """Check what ONNX's shape inference does not."""
    x, weights, *_ = (*operands, None)
    if op == "Conv" and x and weights:
        kernel = list(weights.shapes[0][2:])
        require(weights.rank == x.rank > 2 and kernel == (attributes.get("kernel_shape") or kernel))
        require(weights.size(1) * (attributes.get("group") or 1) == x.size(1))
        dilations = attributes.get("dilations") or [1]
        require(max(kernel) * max(dilations) <= min(x.shapes[0][2:]))
    require(all(math.prod(shape) for each in operands if each for shape in each.shapes))


@dataclass(frozen=True)
class RandomPattern(DrawnGraph):
    """The layers of a pattern, or of a near miss."""

    pattern: DeclaredPattern
    index: int  # of the pattern among the backend's

    @property
    def name(self) -> str:
        return f"generated_pattern_{self.index}_{self.number}"

    def write(self, g: GraphBuilder) -> None:
        _PatternWriter(g, self.pattern).write()
