"""`RNN`, `GRU` and `LSTM`: three cells that share one loop over the sequence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels import activations as functions
from armnn.reference.kernels.common import Result, kernel, widened
from armnn.reference.kernels.matrices import matmul

_Activation = Callable[[Array], Result]

# The activation functions, each with the defaults of its parameters.
_ACTIVATIONS: dict[str, tuple[Callable[..., Result], dict[str, float]]] = {
    "relu": (functions.relu, {}),
    "tanh": (np.tanh, {}),
    "sigmoid": (functions.sigmoid, {}),
    "softsign": (functions.softsign, {}),
    "softplus": (functions.softplus, {}),
    "elu": (functions.elu, {"alpha": 1}),
    "leakyrelu": (functions.leaky_relu, {"alpha": 0.01}),
    "thresholdedrelu": (functions.thresholded_relu, {"alpha": 1}),
    "hardsigmoid": (functions.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "affine": (lambda x, alpha, beta: alpha * x + beta, {"alpha": 1, "beta": 0}),
    "scaledtanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), {"alpha": 1, "beta": 1}),
}


@dataclass(frozen=True, slots=True)
class _Direction:
    """The weights and activations of one direction."""

    index: int
    recurrence: Array  # [hidden, gates * hidden]
    bias: Array  # the bias of the recurrent weights
    activations: Sequence[_Activation]
    limit: float | None

    def activate(self, which: int, x: Array) -> Result:
        clipped = x if self.limit is None else np.clip(x, -self.limit, self.limit)
        return self.activations[which](clipped)


@kernel("RNN", optional_outputs=True)
def rnn(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    **attributes: Any,
) -> Result:
    def cell(own: _Direction, projected: Array, h: Array) -> list[Array]:
        return [own.activate(0, projected + h @ own.recurrence + own.bias)]

    return _unroll(cell, ["Tanh"], x, w, r, b, lengths, [initial_h], **attributes)


@kernel("GRU", optional_outputs=True)
def gru(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    *,
    linear_before_reset: int,
    **attributes: Any,
) -> Result:
    gates, new = slice(0, 2 * r.shape[-1]), slice(2 * r.shape[-1], None)

    def cell(own: _Direction, projected: Array, h: Array) -> list[Array]:
        opened = projected[:, gates] + h @ own.recurrence[:, gates] + own.bias[gates]
        update, reset = np.hsplit(own.activate(0, opened), 2)
        if linear_before_reset:
            recalled = reset * (h @ own.recurrence[:, new] + own.bias[new])
        else:
            recalled = (reset * h) @ own.recurrence[:, new] + own.bias[new]
        return [(1 - update) * own.activate(1, projected[:, new] + recalled) + update * h]

    return _unroll(cell, ["Sigmoid", "Tanh"], x, w, r, b, lengths, [initial_h], **attributes)


@kernel("LSTM", optional_outputs=True)
def lstm(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
    peepholes: Array | None = None,
    *,
    input_forget: int,
    **attributes: Any,
) -> Result:
    def peek(own: _Direction, gate: int, c: Array) -> Result:
        return 0 if peepholes is None else widened(peepholes[own.index]).reshape(3, -1)[gate] * c

    def cell(own: _Direction, projected: Array, h: Array, c: Array) -> list[Array]:
        admit, emit, keep, new = np.hsplit(projected + h @ own.recurrence + own.bias, 4)
        admit = own.activate(0, admit + peek(own, 0, c))
        keep = 1 - admit if input_forget else own.activate(0, keep + peek(own, 2, c))
        c = keep * c + admit * own.activate(1, new)
        return [own.activate(0, emit + peek(own, 1, c)) * own.activations[2](c), c]

    defaults = ["Sigmoid", "Tanh", "Tanh"]
    return _unroll(cell, defaults, x, w, r, b, lengths, [initial_h, initial_c], **attributes)


def _unroll(
    cell: Callable[..., list[Array]],
    default_activations: list[str],
    x: Array,
    w: Array,
    r: Array,
    b: Array | None,
    lengths: Array | None,
    initial_states: list[Array | None],
    *,
    direction: str,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    layout: int = 0,
    hidden_size: int = 0,  # the weights' shape gives the size too
) -> tuple[Array, ...]:
    """Return the hidden state at every time step, and the final value of each state."""
    dtype = x.dtype
    x, w, r = widened(x.swapaxes(0, layout)), widened(w), widened(r)
    reversals = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    names = activations or default_activations * len(reversals)
    bound = _bind_activations(names, activation_alpha, activation_beta)
    biases = np.zeros((len(w), 2 * w.shape[1]), x.dtype) if b is None else widened(b)

    steps, batch = x.shape[:2]
    y = np.zeros((steps, len(reversals), batch, r.shape[-1]), x.dtype)
    states = np.zeros((len(initial_states), *y.shape[1:]), x.dtype)
    for state, initial in zip(states, initial_states, strict=True):
        if initial is not None:
            state[...] = initial.swapaxes(0, layout)
    lengths = np.full(batch, steps) if lengths is None else lengths
    for index, is_reversed in enumerate(reversals):
        input_bias, recurrence_bias = np.split(biases[index], 2)
        own_activations = bound[index * len(default_activations) :]
        own = _Direction(index, r[index].T, recurrence_bias, own_activations, clip)
        projected = matmul(x, w[index].T) + input_bias
        for step in reversed(range(steps)) if is_reversed else range(steps):
            is_running = (step < lengths)[:, None]
            updated = cell(own, projected[step], *states[:, index])
            np.copyto(states[:, index], np.stack(updated), where=is_running)
            np.copyto(y[step, index], updated[0], where=is_running)
    states[:, :, lengths == 0] = 0

    outputs = [np.moveaxis(y, 2, 0), *states.swapaxes(1, 2)] if layout else [y, *states]
    return tuple(output.astype(dtype, copy=False) for output in outputs)


def _bind_activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[_Activation]:
    """Give each function the next alpha and beta, if it takes them."""
    supplies = {"alpha": iter(alphas), "beta": iter(betas)}
    bound: list[_Activation] = []
    for name in names:
        function, defaults = _ACTIVATIONS[name.lower()]
        parameters = {key: next(supplies[key], default) for key, default in defaults.items()}
        bound.append(partial(function, **parameters))
    return bound
