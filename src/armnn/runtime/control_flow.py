"""Runs the operators that have bodies, which are programs of their own.

Each workload here takes the `Run`, the layer's inputs, then the captured values.
"""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from armnn.backend import Workload
from armnn.ir.graph import Array, Node, TensorInfo
from armnn.runtime.failures import CancelledError
from armnn.runtime.program import Program
from armnn.runtime.run import Run


class Body(NamedTuple):
    program: Program
    inputs: Sequence[TensorInfo]
    outputs: Sequence[TensorInfo]

    def __call__(self, run: Run, *inputs: Any) -> Sequence[Any]:
        if run.cancellation and run.cancellation.is_cancelled:  # a body may have no step to notice
            raise CancelledError
        if len(inputs) != len(self.inputs):
            raise ValueError(f"its body takes {len(self.inputs)} values, not {len(inputs)}")
        return self.program.run(inputs, run)


def _if(node: Node, then_branch: Body, else_branch: Body) -> Workload:
    def workload(run: Run, condition: Array, *captured: Any) -> tuple[Any, ...]:
        branch = then_branch if condition.item() else else_branch
        return tuple(branch(run, *captured))

    return workload


def _loop(node: Node, body: Body) -> Workload:
    input_count, output_count = len(node.inputs), len(node.outputs)
    state_count = max(input_count - 2, 0)
    scanned = body.outputs[1 + state_count :]
    # Some exporters declare these two as vectors of one element.
    number_shape, condition_shape = ((1,) * len(t.shape or ()) for t in body.inputs[:2])

    def workload(run: Run, *values: Any) -> tuple[Any, ...]:
        inputs, captured = values[:input_count], values[input_count:]
        limit, condition = (*inputs, None, None)[:2]
        state = list(inputs[2:])
        steps: list[list[Array]] = []
        # Even without a first condition, the body's own ends the loop, as it does in engines.
        keep_going = np.full(condition_shape, True if condition is None else condition.item())
        for iteration in count() if limit is None else range(limit.item()):
            if not keep_going.item():
                break
            number = np.full(number_shape, iteration, np.int64)
            keep_going, *results = body(run, number, keep_going, *state, *captured)
            state = results[:state_count]
            if scanned:  # or a long loop would fill the memory with empty lists
                steps.append(results[state_count:])
        stacked = [_stack([s[i] for s in steps], tensor) for i, tensor in enumerate(scanned)]
        return (*state, *stacked)[:output_count]

    return workload


def _scan(node: Node, body: Body) -> Workload:
    if node.opset < 9:
        return _batched_scan(node, body)
    attributes = node.attributes
    input_count, scan_count = len(node.inputs), attributes["num_scan_inputs"]
    state_count, output_count = input_count - scan_count, len(node.outputs)
    scanned = body.outputs[state_count:]
    input_axes = attributes.get("scan_input_axes", (0,) * scan_count)
    input_directions = attributes.get("scan_input_directions", (0,) * scan_count)
    output_axes = attributes.get("scan_output_axes", (0,) * len(scanned))
    output_directions = attributes.get("scan_output_directions", (0,) * len(scanned))

    def workload(run: Run, *values: Any) -> tuple[Any, ...]:
        layouts = zip(values[state_count:input_count], input_axes, input_directions, strict=True)
        sequences = [
            _directed(np.moveaxis(x, axis, 0), backwards) for x, axis, backwards in layouts
        ]
        results = _walk(body, run, values[:state_count], sequences, values[input_count:])
        layouts = zip(results[state_count:], output_axes, output_directions, strict=True)
        stacked = [np.moveaxis(_directed(y, backwards), 0, axis) for y, axis, backwards in layouts]
        return (*results[:state_count], *stacked)[:output_count]

    return workload


def _batched_scan(node: Node, body: Body) -> Workload:
    """The `Scan` of opset 8, whose tensors begin with a batch axis."""
    input_count, scan_count = len(node.inputs), node.attributes["num_scan_inputs"]
    state_count = input_count - 1 - scan_count
    directions = node.attributes.get("directions", (0,) * scan_count)

    def workload(run: Run, lengths: Array | None, *values: Any) -> tuple[Any, ...]:
        states, sequences = values[:state_count], values[state_count : input_count - 1]
        batch_size, longest = sequences[0].shape[:2]
        rows = []
        for row in range(batch_size):
            length = longest if lengths is None else lengths[row]
            results = _walk(
                body,
                run,
                [state[row, ...] for state in states],
                [_directed(x[row, :length], d) for x, d in zip(sequences, directions, strict=True)],
                values[input_count - 1 :],
            )
            padded = [
                np.pad(y, [(0, longest - length)] + [(0, 0)] * (y.ndim - 1))
                for y in results[state_count:]
            ]
            rows.append([*results[:state_count], *padded])
        return tuple(np.stack(column) for column in zip(*rows, strict=True))

    return workload


def _sequence_map(node: Node, body: Body) -> Workload:
    input_count = len(node.inputs)

    def workload(run: Run, *values: Any) -> tuple[Any, ...]:
        inputs, captured = values[:input_count], values[input_count:]
        columns = [x if isinstance(x, list) else [x] * len(inputs[0]) for x in inputs]
        rows = [body(run, *row, *captured) for row in zip(*columns, strict=True)]
        return tuple([row[index] for row in rows] for index in range(len(body.outputs)))

    return workload


def _walk(
    body: Body,
    run: Run,
    state: Sequence[Any],
    sequences: Sequence[Array],
    captured: Sequence[Any],
) -> list[Any]:
    """Run a `Scan` body along the first axes. Return the last state, then the stacked outputs."""
    lengths = {len(sequence) for sequence in sequences}
    if len(lengths) != 1:
        raise ValueError(f"its scanned inputs differ in length: {sorted(lengths)}")
    state_count = len(state)
    steps = []
    for position in range(lengths.pop()):
        results = body(run, *state, *[sequence[position, ...] for sequence in sequences], *captured)
        for old, new in zip(state, results, strict=False):
            if old.shape != new.shape:
                raise ValueError(f"its state changes its shape from {old.shape} to {new.shape}")
        state = results[:state_count]
        steps.append(results[state_count:])
    scanned = body.outputs[state_count:]
    return [*state, *(_stack([s[i] for s in steps], tensor) for i, tensor in enumerate(scanned))]


def _directed(sequence: Array, backwards: int) -> Array:
    return sequence[::-1] if backwards else sequence


def _stack(items: Sequence[Array], element: TensorInfo) -> Array:
    if items:
        return np.stack(items)
    sizes = [size if isinstance(size, int) else 0 for size in element.shape or ()]
    return np.empty((0, *sizes), element.dtype)


BUILDERS: dict[tuple[str, str], Callable[..., Workload]] = {
    ("", "If"): _if,
    ("", "Loop"): _loop,
    ("", "Scan"): _scan,
    ("", "SequenceMap"): _sequence_map,
}
"""For each domain and operator, what makes a workload from the layer and its bodies, by name."""
