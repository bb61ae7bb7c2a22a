"""LSTMs, RNNs and SVDF in floats.

ONNX's own `LSTM` cannot clip its cell as Keras models do, nor project or normalize, so each of
these is a `Scan`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ..tflite.reading import options_of
from .builder import Body, Builder, NoOnnxFormError, Value
from .elementwise import recurrent_activation
from .operator import Operator

Step: TypeAlias = Callable[..., Sequence[Value]]
"""Takes a builder, one time step's input and the states. Returns the states, the result first."""

GATES = ("input", "forget", "cell", "output")
_NORM_EPSILON = 1e-8


class LstmInputs(NamedTuple):
    """Where the tensors of one direction are among the operator's inputs."""

    first_weights: int = 1
    hidden: int = 18  # the cell's state follows it
    first_norm: int | None = 20

    def input_weights(self, gate: str) -> int:
        return self.first_weights + GATES.index(gate)

    def recurrent_weights(self, gate: str) -> int:
        return self.input_weights(gate) + 4

    def peephole(self, gate: str) -> int:
        return self.first_weights + 8 + ("input", "forget", "output").index(gate)

    def bias(self, gate: str) -> int:
        return self.input_weights(gate) + 11

    @property
    def projection(self) -> int:
        """Its bias follows it."""
        return self.first_weights + 15

    def gates(self, op: Operator) -> Sequence[str]:
        """Without an input gate, what the cell takes in is what it forgets."""
        return GATES if op.has(self.first_weights) else GATES[1:]

    def norm(self, op: Operator, gate: str) -> int | None:
        if self.first_norm is None or not op.has(self.first_norm + GATES.index(gate)):
            return None
        return self.first_norm + GATES.index(gate)


class Cell(NamedTuple):
    """A recurrence, ready to be run over time."""

    fed: Value  # what the input adds at each time step, computed for all steps at once
    states: Sequence[Value]
    step: Step


def run_over_time(op: Operator, cell: Cell, backward: bool = False) -> tuple[Value, list[Value]]:
    """Return the results and the last states. An input without a time axis is one step."""
    build, fed = op.build, cell.fed
    if fed.rank == 2:
        states = list(cell.step(build, fed, *cell.states))
        return states[0], states
    is_time_major = getattr(options_of(op.entry), "timeMajor", False)
    if not is_time_major:
        fed = build("Transpose", fed, perm=[1, 0, 2])
    body = build.child()
    before = [Value(state.dtype, state.shape) for state in cell.states]
    one_step = Value(fed.dtype, fed.sizes[1:])
    after = cell.step(body, one_step, *before)
    states = [Value(state.dtype, state.shape) for state in cell.states]
    results = Value(states[0].dtype, (fed.sizes[0], *states[0].sizes))
    directions = {"scan_input_directions": [1], "scan_output_directions": [1]} if backward else {}
    build.declared(
        "Scan",
        [*cell.states, fed],
        [*states, results],
        body=Body(body, [*before, one_step], [*after, body("Identity", after[0])]),
        num_scan_inputs=1,
        **directions,
    )
    return results if is_time_major else build("Transpose", results, perm=[1, 0, 2]), states


def _product(op: Operator, build: Builder, x: Value, positions: Sequence[int]) -> Value:
    """Multiply by several matrices at once. The results are side by side."""
    matrices = [op.weights(position, (1, 0)) for position in positions]
    result = build("MatMul", x, op.build("Concat", *matrices, axis=1))
    op.allow_rounded_input(positions[0], build)
    return result


def _state(op: Operator, position: int, width: int | None) -> Value:
    """LiteRT asks only that a state has the right number of elements."""
    state = op.plain(position)
    return state if state.rank == 2 else op.build("Reshape", state, [-1, width or 0])


def keep_state(op: Operator, position: int, value: Value) -> None:
    tensor = op.input(position)
    if not tensor.is_variable:
        raise NoOnnxFormError("its state is no variable")
    if value.rank != len(tensor.stored_shape):
        value = op.build("Reshape", value, tensor.stored_shape)
    op.store_in(tensor, value)


def _normalized(build: Builder, x: Value) -> Value:
    centred = build("Sub", x, build.reduce("ReduceMean", x, [-1], keepdims=True))
    variance = build.reduce("ReduceMean", build("Mul", centred, centred), [-1], keepdims=True)
    return build("Div", centred, build("Sqrt", build("Add", variance, _NORM_EPSILON)))


def _clipped(build: Builder, x: Value, limit: float) -> Value:
    return build("Clip", x, -limit, limit) if limit > 0 else x


def lstm_cell(op: Operator, x: Value, where: LstmInputs) -> Cell:
    options, gates = options_of(op.entry), where.gates(op)
    if getattr(options, "kernelType", 0) != schema.LSTMKernelType.FULL:
        raise NoOnnxFormError("it is the basic kind of LSTM")
    is_diagonal = len(op.shape(where.recurrent_weights("cell"))) == 1

    def step(build: Builder, fed: Value, hidden: Value, cell: Value) -> Sequence[Value]:
        recurrent = [where.recurrent_weights(gate) for gate in gates]
        if is_diagonal:
            each = [build("Mul", hidden, op.weights(position)) for position in recurrent]
            total = build("Add", fed, build("Concat", *each, axis=1))
        else:
            total = build("Add", fed, _product(op, build, hidden, recurrent))
        sums = dict(zip(gates, build.split(total, len(gates), axis=1), strict=True))

        def gate(name: str, cell: Value) -> Value:
            x = sums[name]
            if name != "cell" and op.has(where.peephole(name)):
                x = build("Add", x, build("Mul", cell, op.weights(where.peephole(name))))
            if (norm := where.norm(op, name)) is not None:
                x = build("Mul", _normalized(build, x), op.weights(norm))
            x = build("Add", x, op.weights(where.bias(name)))
            return activated(x) if name == "cell" else build("Sigmoid", x)

        def activated(x: Value) -> Value:
            return recurrent_activation(build, x, options.fusedActivationFunction)

        kept = gate("forget", cell)
        taken = gate("input", cell) if "input" in gates else build("Sub", 1, kept)
        cell = build("Add", build("Mul", kept, cell), build("Mul", taken, gate("cell", cell)))
        cell = _clipped(build, cell, options.cellClip)
        hidden = build("Mul", gate("output", cell), activated(cell))
        if op.has(where.projection):
            hidden = _product(op, build, hidden, [where.projection])
            if op.has(where.projection + 1):
                hidden = build("Add", hidden, op.weights(where.projection + 1))
            hidden = _clipped(build, hidden, options.projClip)
        return hidden, cell

    fed = _product(op, op.build, x, [where.input_weights(gate) for gate in gates])
    shape = op.shape(where.recurrent_weights("cell"))
    states = [_state(op, where.hidden, shape[-1]), _state(op, where.hidden + 1, shape[0])]
    return Cell(fed, states, step)


def rnn_cell(op: Operator, x: Value, first_weights: int, state: int) -> Cell:
    def step(build: Builder, fed: Value, hidden: Value) -> Sequence[Value]:
        total = build("Add", fed, _product(op, build, hidden, [first_weights + 1]))
        return [recurrent_activation(build, total, options_of(op.entry).fusedActivationFunction)]

    fed = _product(op, op.build, x, [first_weights])
    return Cell(op.build("Add", fed, op.weights(first_weights + 2)), [op.plain(state)], step)


def remember(
    op: Operator, state: Value, features: Value, time_weights: Value
) -> tuple[Value, Value]:
    """Add one step to an SVDF's memory. Return that memory, and its weighted sum for each unit."""
    build, (rank,) = op.build, op.positive(op.options("SVDF").rank)
    filters, length = op.input(2).stored_shape
    older = build("Slice", build("Reshape", state, [-1, filters, length]), [1], [length], [2])
    memory = build("Concat", older, build("Unsqueeze", features, [2]), axis=2)
    terms = build(
        "Reshape", build("Mul", memory, time_weights), [-1, filters // rank, rank * length]
    )
    sums = build.reduce("ReduceSum", terms, [2], keepdims=False)
    return build("Reshape", memory, [-1, filters * length]), sums


def svdf(op: Operator) -> None:
    features = _product(op, op.build, op.plain(0), [1])
    memory, y = remember(op, op.plain(4), features, op.weights(2))
    if op.has(3):
        y = op.build("Add", y, op.build.cast(op.plain(3), np.float32))
    op.store(recurrent_activation(op.build, y, op.options("SVDF").fusedActivationFunction))
    keep_state(op, 4, memory)
