"""The shapes of the values that a `Loop` carries, which may change from step to step.

A shape is kept if it holds by induction: the first value has it, and a step that is given it
returns it. What the file declares is ignored.
"""

import copy
from dataclasses import dataclass

import onnx
from onnx import helper

from armnn.formats.inference import infer_shapes
from armnn.formats.values import forget_shape, read_value, symbols_of
from armnn.formats.walk import all_graphs, bodies_of
from armnn.graph.tensor import Shape, common_shape

_MOST_ROUNDS = 8


def infer_with_loops(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy with the inferred types, in which each carried value's shape is certain."""
    if not _carried_values(model):
        return infer_shapes(model)
    model = copy.copy(model)
    _forget_guesses(model)
    guessed: set[str] = set()
    for _ in range(_MOST_ROUNDS):
        inferred = infer_shapes(model)
        if not _revise_guesses(model, _shapes_in(inferred), guessed):
            return inferred
    _forget_guesses(model)
    return infer_shapes(model)


def _forget_guesses(model: onnx.ModelProto) -> None:
    for carried in _carried_values(model):
        carried.declare(None)


@dataclass(frozen=True)
class _Carried:
    """A carried value's names: before the loop, before and after a step, and after the loop."""

    graph: onnx.GraphProto
    body: onnx.GraphProto
    first: str
    old: str
    new: str
    last: str

    def declare(self, shape: Shape) -> None:
        outer = [*self.graph.output, *self.graph.value_info]
        if self.last and shape is not None and all(value.name != self.last for value in outer):
            outer.append(self.graph.value_info.add(name=self.last))
        for value in (*self.body.input, *self.body.output, *outer):
            if value.name not in (self.old, self.last):
                continue
            if shape is None:
                forget_shape(value.type)
            else:
                element_type = value.type.tensor_type.elem_type
                value.type.CopyFrom(helper.make_tensor_type_proto(element_type, shape))


def _carried_values(model: onnx.ModelProto) -> list[_Carried]:
    return [
        _Carried(graph, body, first, old.name, new.name, last)
        for graph in all_graphs(model.graph)
        for loop in graph.node
        if loop.op_type == "Loop" and not loop.domain
        for _, body in bodies_of(loop)
        for first, old, new, last in zip(
            loop.input[2:],
            body.input[2:],
            body.output[1:],
            [*loop.output, *[""] * len(loop.input)],
            strict=False,
        )
    ]


def _shapes_in(model: onnx.ModelProto) -> dict[str, Shape]:
    symbols = symbols_of(model)
    shapes: dict[str, Shape] = {}
    for graph in reversed(all_graphs(model.graph)):  # a body's output may name an outer value
        values = (*graph.value_info, *graph.output, *graph.input)
        shapes |= {value.name: read_value(value, symbols).shape for value in values}
        shapes |= {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    return shapes


def _revise_guesses(model: onnx.ModelProto, shapes: dict[str, Shape], guessed: set[str]) -> bool:
    """Widen each guess that fails, and make one where there was none. Tell if any changed."""
    has_changed = False
    for carried in _carried_values(model):
        guess = shapes[carried.old]
        if guess is not None:
            revised = common_shape([guess, shapes.get(carried.first), shapes.get(carried.new)])
        elif carried.old in guessed or (revised := shapes.get(carried.first)) is None:
            continue
        if revised != guess:
            guessed.add(carried.old)
            carried.declare(revised)
            has_changed = True
    return has_changed
