"""Operators on each element, which run in whichever layout their inputs have."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ..origins import Form
from ..tflite.reading import options_of
from .builder import Builder, NoOnnxFormError, Value
from .operator import Operator, converts
from .quantizing import FLOAT
from .scope import to_channels_first

_SAME_IN_ONNX = {
    **{name.upper(): name for name in ("Abs", "Ceil", "Cos", "Elu", "Exp", "Floor", "Log", "Neg")},
    **{name.upper(): name for name in ("Relu", "Round", "Sign", "Sin", "Sqrt", "Tanh")},
    **{name.upper(): name for name in ("Add", "Div", "Equal", "Greater", "Less", "Mul", "Pow")},
    "GREATER_EQUAL": "GreaterOrEqual",
    "HARD_SWISH": "HardSwish",
    "LESS_EQUAL": "LessOrEqual",
    "LOGICAL_AND": "And",
    "LOGICAL_NOT": "Not",
    "LOGICAL_OR": "Or",
    "LOGISTIC": "Sigmoid",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "PRELU": "PRelu",
    "SUB": "Sub",
}


def _floor_mod(build: Builder, a: Value, b: Value) -> Value:
    if a.dtype.kind != "f":
        return build("Mod", a, b)
    rest = build("Mod", a, b, fmod=1)
    has_other_sign = build("Less", build("Mul", build("Sign", rest), b), 0)
    return build("Where", has_other_sign, build("Add", rest, b), rest)


def _floor_div(build: Builder, a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":
        return build("Floor", build("Div", a, b))
    return build("Div", build("Sub", a, build("Mod", a, b)), b)


def _squared(build: Builder, x: Value) -> Value:
    return build("Mul", x, x)


_Formula: TypeAlias = Any  # a function of a builder and of any number of values

_FORMULAS: dict[str, _Formula] = {
    "ADD_N": lambda build, *terms: reduce(lambda a, b: build("Add", a, b), terms),
    "FLOOR_DIV": _floor_div,
    "FLOOR_MOD": _floor_mod,
    "NOT_EQUAL": lambda build, a, b: build("Not", build("Equal", a, b)),
    "RELU6": lambda build, x: build("Clip", x, 0, 6),
    "RELU_0_TO_1": lambda build, x: build("Clip", x, 0, 1),
    "RELU_N1_TO_1": lambda build, x: build("Clip", x, -1, 1),
    "RSQRT": lambda build, x: build("Reciprocal", build("Sqrt", x)),
    "SQUARE": _squared,
    "SQUARED_DIFFERENCE": lambda build, a, b: _squared(build, build("Sub", a, b)),
}


def _operands(op: Operator) -> tuple[Sequence[Value], bool]:
    """Return all inputs in one layout, and whether that is channels-first."""
    positions = range(op.input_count)
    leaders = [position for position in positions if op.is_channels_first(position)]
    rank = max(len(op.shape(position)) for position in positions) if leaders else 0
    if not leaders or any(len(op.shape(position)) != rank for position in leaders):
        return [op.real(position) for position in positions], False
    return [_broadcast_channels_first(op, position, rank) for position in positions], True


def _broadcast_channels_first(op: Operator, position: int, rank: int) -> Value:
    shape = op.shape(position)
    if len(shape) == rank:
        return op.real(position, channels_first=True)
    value = op.real(position)
    if all(size == 1 for size in shape):
        return value
    value = op.move("Unsqueeze", value, list(range(rank - len(shape))))
    return op.move("Transpose", value, perm=to_channels_first(rank))


@converts(*_SAME_IN_ONNX, *_FORMULAS)
def _elementwise(op: Operator) -> None:
    operands, channels_first = _operands(op)
    if op.name in _FORMULAS:
        value = _FORMULAS[op.name](op.build, *operands)
    else:
        value = op.build(_SAME_IN_ONNX[op.name], *operands)
    activation = getattr(options_of(op.entry), "fusedActivationFunction", 0)
    op.result(value, channels_first, activation)


@converts("LEAKY_RELU")
def _leaky_relu(op: Operator) -> None:
    (x,), channels_first = _operands(op)
    op.result(op.build("LeakyRelu", x, alpha=float(op.options("LeakyRelu").alpha)), channels_first)


@converts("GELU")
def _gelu(op: Operator) -> None:
    (x,), channels_first = _operands(op)
    build = op.build
    if op.options("Gelu").approximate:
        cubic = build("Add", x, build("Mul", build("Pow", x, 3), 0.044715))
        curve = build("Tanh", build("Mul", cubic, (2 / np.pi) ** 0.5))
    else:
        curve = build("Erf", build("Div", x, 2**0.5))
    op.result(build("Mul", build("Mul", x, build("Add", curve, 1)), 0.5), channels_first)


@converts("SELECT", "SELECT_V2")
def _select(op: Operator) -> None:
    stored = op.output().stored_shape
    shapes = [stored, *(op.scope.shape(op.input(position).index) for position in range(3))]
    if all(shape is not None and set(shape) <= {1} for shape in shapes):
        # For single values, LiteRT keeps the shape that the file stores for the output.
        chosen = op.build("Where", *map(op.real, range(3)))
        op.result(op.build("Reshape", chosen, np.array(stored, np.int64)))
    elif op.name == "SELECT_V2":
        operands, channels_first = _operands(op)
        op.result(op.build("Where", *operands), channels_first)
    else:  # a vector of conditions chooses along the first axis
        condition, x, y = map(op.real, range(3))
        if condition.rank == 1 and x.rank > 1:
            condition = op.build("Unsqueeze", condition, list(range(1, x.rank)))
        op.result(op.build("Where", condition, x, y))


@converts("CAST")
def _cast(op: Operator) -> None:
    channels_first = op.is_channels_first(0)
    op.store(op.build.cast(op.plain(0, Form(channels_first)), op.output().dtype), channels_first)


@converts("DEQUANTIZE")
def _dequantize(op: Operator) -> None:
    (x,), channels_first = _operands(op)
    op.store(op.build.cast(x, op.output().dtype), channels_first)


@converts("QUANTIZE")
def _quantize(op: Operator) -> None:
    (x,), channels_first = _operands(op)
    build, wide = op.build, op.output().quantization
    if op.output().dtype != np.int32 or wide is None:
        op.result(x, channels_first)
        return
    steps = build("Round", build("Div", x, wide.scale))  # QuantizeLinear has no int32
    op.store(build.cast(build("Add", steps, int(wide.zero_point)), np.int32), channels_first)


@converts("FAKE_QUANT")
def _fake_quant(op: Operator) -> None:
    (x,), channels_first = _operands(op)
    build, options = op.build, op.options("FakeQuant")
    if options.narrowRange or not (options.min < options.max and 1 < options.numBits <= 16):
        raise NoOnnxFormError("LiteRT has no kernel for this range")
    top = 2**options.numBits - 1
    step = (FLOAT.type(options.max) - FLOAT.type(options.min)) / top
    zero_point = np.clip(np.floor(0.5 - options.min / step), 0, top)
    low, high = float(-zero_point * step), float((top - zero_point) * step)
    steps = build("Mul", build("Sub", build("Clip", x, low, high), low), float(1 / step))
    nearest = build("Floor", build("Add", steps, 0.5))
    op.result(build("Add", build("Mul", nearest, float(step)), low), channels_first)


def recurrent_activation(build: Builder, x: Value, activation: int) -> Value:
    """Apply the activation of an LSTM, an RNN or an SVDF, which can also be a tanh."""
    kinds = schema.ActivationFunctionType
    if activation == kinds.NONE:
        return x
    if activation in (kinds.TANH, kinds.RELU):
        return build("Tanh" if activation == kinds.TANH else "Relu", x)
    if activation in (kinds.RELU6, kinds.RELU_N1_TO_1):
        return build("Clip", x, *((0, 6) if activation == kinds.RELU6 else (-1, 1)))
    raise NoOnnxFormError(f"it has the activation {activation}")
