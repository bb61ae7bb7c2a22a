"""The shapes of the values that a `Loop` carries, which may change from step to step.

A shape is kept if it holds by induction: the first value has it, and a step that is given it
returns it. What the file declares is only the first guess.
"""

import copy
from typing import TypeAlias

import onnx
from onnx import helper

from armnn.formats.inference import infer_shapes
from armnn.formats.values import read_value, symbols_of
from armnn.formats.walk import all_graphs, bodies_of

_MOST_ROUNDS = 6

_Shape: TypeAlias = tuple[int | str | None, ...] | None


def infer_with_loops(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy with the inferred types, in which each carried value's shape is certain."""
    if not _loops(model):
        return infer_shapes(model)
    model = copy.copy(model)
    guessed: set[str] = set()
    for _ in range(_MOST_ROUNDS):
        inferred = infer_shapes(model)
        if not _revise_guesses(model, _shapes_in(inferred), guessed):
            return inferred
    for _, body in _loops(model):
        for carried in body.input[2:]:
            _declare(body, carried.name, None)
    return infer_shapes(model)


def _loops(model: onnx.ModelProto) -> list[tuple[onnx.NodeProto, onnx.GraphProto]]:
    nodes = (node for graph in all_graphs(model.graph) for node in graph.node)
    loops = (node for node in nodes if node.op_type == "Loop" and not node.domain)
    return [(loop, body) for loop in loops for _, body in bodies_of(loop)]


def _shapes_in(model: onnx.ModelProto) -> dict[str, _Shape]:
    symbols = symbols_of(model)
    shapes: dict[str, _Shape] = {}
    for graph in reversed(all_graphs(model.graph)):  # a body's output may name an outer value
        values = (*graph.value_info, *graph.output, *graph.input)
        shapes |= {value.name: read_value(value, symbols).shape for value in values}
        shapes |= {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    return shapes


def _revise_guesses(model: onnx.ModelProto, shapes: dict[str, _Shape], guessed: set[str]) -> bool:
    """Widen each guess that fails, and make one where there was none. Tell if any changed."""
    has_changed = False
    for loop, body in _loops(model):
        ends = zip(loop.input[2:], body.input[2:], body.output[1:], strict=False)
        for first, carried, result in ends:
            guess = shapes[carried.name]
            if guess is not None:
                guessed.add(carried.name)
                revised = _common(guess, shapes.get(first), shapes.get(result.name))
            else:
                revised = None if carried.name in guessed else shapes.get(first)
            if revised != guess:
                _declare(body, carried.name, revised)
                has_changed = True
    return has_changed


def _common(*shapes: _Shape) -> _Shape:
    """Return what all of these shapes agree on."""
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes) or len(set(map(len, known))) > 1:
        return None
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*known, strict=True))


def _declare(body: onnx.GraphProto, name: str, shape: _Shape) -> None:
    for value in (*body.input, *body.output):
        if value.name == name and value.type.WhichOneof("value") in (None, "tensor_type"):
            element_type = value.type.tensor_type.elem_type
            value.type.CopyFrom(helper.make_tensor_type_proto(element_type, shape))
