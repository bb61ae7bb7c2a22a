"""LSTMs and SVDF on 8-bit inputs, with LiteRT's own rounding at each step."""

import math
from collections.abc import Sequence

import numpy as np

from ..origins import Form
from ..tflite.reading import options_of
from ..tflite.tensors import Tensor
from . import fixed_point
from .builder import Builder, NoOnnxFormError, Value
from .fixed_point import rescale, saturate, shift_right
from .operator import Operator
from .recurrent import Cell, LstmInputs, keep_state, remember

_GATE_SCALE = np.float32(2**-12)  # of what a gate's activation reads


def _scale(tensor: Tensor) -> np.float32:
    if tensor.quantization is None or tensor.quantization.scale.ndim:
        raise NoOnnxFormError(f"{tensor} does not have one scale")
    return np.float32(tensor.quantization.scale)


def _zero_point(tensor: Tensor) -> int:
    return int(tensor.quantization.zero_point) if tensor.quantization else 0


def _wide(op: Operator, position: int) -> Value:
    return op.build.cast(op.plain(position), np.float64)


def _centred_input(op: Operator) -> Value:
    is_raised = op.scope.home_form(op.input(0).index).unsigned
    x = op.build.cast(op.plain(0, Form(unsigned=is_raised)), np.float64)
    return op.build("Sub", x, _zero_point(op.input(0)) + 128 * is_raised)


def _product(
    op: Operator, build: Builder, x: Value, weights: int, bias: int | None, factor: np.float32
) -> Value:
    total = build("MatMul", x, op.build("Transpose", _wide(op, weights), perm=[1, 0]))
    if bias is not None and op.has(bias):
        total = build("Add", total, _wide(op, bias))
    return rescale(build, total, float(factor))


def lstm_cell(op: Operator, where: LstmInputs) -> Cell:
    options, gates = options_of(op.entry), where.gates(op)
    if len(op.entry.intermediates) != 5 or where.norm(op, "cell") is not None:
        raise NoOnnxFormError("it normalizes its gates, or keeps them in 8 bits")
    hidden_state, cell_state = op.input(where.hidden), op.input(where.hidden + 1)
    unprojected = op.scope.tensor(op.entry.intermediates[4])
    cell_bits = -round(math.log2(_scale(cell_state)))  # behind the point
    if not 9 <= cell_bits <= 15:
        raise NoOnnxFormError("LiteRT has no tanh for the scale of its cell")

    def factor(weights: int, x: Tensor, result: np.float32 = _GATE_SCALE) -> np.float32:
        return np.float32(_scale(op.input(weights)) * _scale(x) / result)

    def step(build: Builder, fed: Value, hidden: Value, cell: Value) -> Sequence[Value]:
        centred = build("Sub", hidden, _zero_point(hidden_state))
        from_input = dict(zip(gates, build.split(fed, len(gates), axis=1), strict=True))

        def gate(name: str, cell: Value) -> Value:
            weights = where.recurrent_weights(name)
            x = _product(op, build, centred, weights, None, factor(weights, hidden_state))
            x = saturate(build, build("Add", from_input[name], x), 16)
            if name == "cell":
                return fixed_point.tanh(build, x, integer_bits=3)
            if op.has(weights := where.peephole(name)):
                seen = build("Mul", cell, _wide(op, weights))
                seen = rescale(build, seen, float(factor(weights, cell_state)))
                x = saturate(build, build("Add", x, seen), 16)
            return fixed_point.sigmoid(build, x)

        kept = gate("forget", cell)
        taken = gate("input", cell) if "input" in gates else build("Sub", 2**15 - 1, kept)
        old = shift_right(build, build("Mul", kept, cell), 15)
        new = shift_right(build, build("Mul", taken, gate("cell", cell)), 30 - cell_bits)
        cell = saturate(build, build("Add", old, new), 16)
        cell = _clipped(build, cell, options.cellClip, cell_state)
        hidden = build("Mul", gate("output", cell), fixed_point.tanh(build, cell, 15 - cell_bits))
        hidden = rescale(build, hidden, float(np.float32(2**-30 / float(_scale(unprojected)))))
        hidden = saturate(build, build("Add", hidden, _zero_point(unprojected)), 8)
        if op.has(weights := where.projection):
            hidden = build("Sub", hidden, _zero_point(unprojected))
            to_state = factor(weights, unprojected, _scale(hidden_state))
            hidden = _product(op, build, hidden, weights, weights + 1, to_state)
            hidden = saturate(build, build("Add", hidden, _zero_point(hidden_state)), 8)
            hidden = _clipped(build, hidden, options.projClip, op.output())
        return hidden, cell

    x, parts = _centred_input(op), []
    for name in gates:
        weights = where.input_weights(name)
        parts.append(
            _product(op, op.build, x, weights, where.bias(name), factor(weights, op.input(0)))
        )
    fed = saturate(op.build, op.build("Concat", *parts, axis=-1), 16)
    return Cell(fed, [_wide(op, where.hidden), _wide(op, where.hidden + 1)], step)


def _clipped(build: Builder, x: Value, limit: float, like: Tensor) -> Value:
    steps = min(int(np.float32(limit) / _scale(like)), int(np.iinfo(like.dtype).max))
    return build("Clip", x, -steps, steps) if steps > 0 else x


def svdf(op: Operator) -> None:
    """An 8-bit state has a zero point, as in TensorFlow Lite Micro. LiteRT knows 16 bits only."""
    build, state = op.build, op.input(4)
    to_state = np.float32(_scale(op.input(0)) * _scale(op.input(1)) / _scale(state))
    to_output = np.float32(_scale(state) * _scale(op.input(2)) / _scale(op.output()))
    zero = _zero_point(state)
    features = build("Add", _product(op, build, _centred_input(op), 1, None, to_state), zero)
    features = saturate(build, features, 8 * state.dtype.itemsize)
    centred = (build("Sub", each, zero) for each in (_wide(op, 4), features))
    memory, y = remember(op, next(centred), next(centred), _wide(op, 2))
    if op.has(3):
        y = build("Add", y, _wide(op, 3))
    y = rescale(build, y, float(to_output), may_overflow=True)
    y = build("Add", y, _zero_point(op.output()))
    op.store(build.cast(saturate(build, y, 8), np.int8))
    keep_state(op, 4, build.cast(build("Add", memory, zero), state.dtype))
