"""The operators that keep state in variable tensors, in floats or in integers."""

from collections.abc import Sequence

import numpy as np

from ..tflite.reading import options_of
from . import recurrent, recurrent_int8
from .builder import NoOnnxFormError, Value
from .operator import Operator, converts
from .recurrent import Cell, LstmInputs, keep_state, rnn_cell, run_over_time


def _is_int8(op: Operator) -> bool:
    if op.input(0).dtype not in (np.int8, np.float32):
        raise NoOnnxFormError(f"its input is {op.input(0).dtype}")
    return op.input(0).dtype.kind == "i"


def _run(op: Operator, cell: Cell, first_state: int, backward: bool = False) -> Value:
    results, states = run_over_time(op, cell, backward)
    for position, state in enumerate(states, first_state):
        keep_state(op, position, op.build.cast(state, op.input(position).dtype))
    return op.build.cast(results, op.output().dtype)


def _run_both_ways(op: Operator, cells: Sequence[Cell], first_states: Sequence[int]) -> None:
    forward = _run(op, cells[0], first_states[0])
    backward = _run(op, cells[1], first_states[1], backward=True)
    if options_of(op.entry).mergeOutputs:
        op.store(op.build("Concat", forward, backward, axis=-1))
    else:
        op.store(forward)
        op.store(backward, position=1)


def _input_of_both_ways(op: Operator, auxiliary: int) -> Value:
    """Return the input behind a layer that joins the directions, so that they form one group."""
    if op.has(auxiliary) and 0 not in op.shape(auxiliary):
        raise NoOnnxFormError("it has an auxiliary input")
    return op.build("Identity", op.plain(0))


@converts("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def _lstm(op: Operator) -> None:
    where = LstmInputs()
    if _is_int8(op):
        cell = recurrent_int8.lstm_cell(op, where)
    else:
        cell = recurrent.lstm_cell(op, op.plain(0), where)
    op.store(_run(op, cell, where.hidden))


@converts("BIDIRECTIONAL_SEQUENCE_LSTM")
def _bidirectional_lstm(op: Operator) -> None:
    x = _input_of_both_ways(op, auxiliary=39)
    directions = LstmInputs(1, 35, None), LstmInputs(18, 37, None)
    cells = [recurrent.lstm_cell(op, x, where) for where in directions]
    _run_both_ways(op, cells, [where.hidden for where in directions])


@converts("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def _rnn(op: Operator) -> None:
    op.store(_run(op, rnn_cell(op, op.plain(0), first_weights=1, state=4), first_state=4))


@converts("BIDIRECTIONAL_SEQUENCE_RNN")
def _bidirectional_rnn(op: Operator) -> None:
    x = _input_of_both_ways(op, auxiliary=9)
    _run_both_ways(op, [rnn_cell(op, x, 1, state=4), rnn_cell(op, x, 5, state=8)], [4, 8])


@converts("SVDF")
def _svdf(op: Operator) -> None:
    (recurrent_int8 if _is_int8(op) else recurrent).svdf(op)
