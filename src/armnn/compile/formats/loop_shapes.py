"""The shapes of the values that a `Loop` carries, which may change from step to step.

A shape is kept if it holds by induction: the first value has it, and a step that is given it
returns it. What the file declares is ignored.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, repeat

import onnx
from onnx import helper

from armnn.compile.formats.inference import infer_shapes
from armnn.compile.formats.values import forget_shape, read_value, symbols_of
from armnn.compile.formats.walk import all_graphs, bodies_of
from armnn.ir.graph.tensor import Shape, common_shape

_MOST_ROUNDS = 8


def infer_with_loops(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy with the inferred types, in which each carried value's shape is certain."""
    if not any(map(_loops_in, all_graphs(model.graph))):
        return infer_shapes(model)
    model = copy.copy(model)
    values = [carried for graph in all_graphs(model.graph) for carried in _carried_in(graph)]
    for carried in values:
        carried.declare(None)
    for _ in range(_MOST_ROUNDS):
        inferred = infer_shapes(model)
        shapes = _shapes_in(inferred)
        if not sum(carried.revise(shapes) for carried in values):
            return inferred
    for carried in values:
        carried.declare(None)
    return infer_shapes(model)


@dataclass
class _Carried:
    """A carried value, by its names before the loop, and before and after a step."""

    first: str
    old: str
    new: str
    declarations: list[onnx.ValueInfoProto]  # of `old`, and of the loop's result
    was_guessed: bool = False

    def revise(self, shapes: dict[str, Shape]) -> bool:
        """Widen a guess that fails, or make one if there was none. Tell whether it changed."""
        guess, first = shapes[self.old], shapes.get(self.first)
        if guess is not None:
            revised = common_shape([guess, first, shapes.get(self.new)])
        else:
            revised = None if self.was_guessed else first
        if revised != guess:
            self.was_guessed = True
            self.declare(revised)
        return revised != guess

    def declare(self, shape: Shape) -> None:
        for value in self.declarations:
            if shape is None:
                forget_shape(value.type)
            else:
                element_type = value.type.tensor_type.elem_type
                value.type.CopyFrom(helper.make_tensor_type_proto(element_type, shape))


def _loops_in(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    return [node for node in graph.node if node.op_type == "Loop" and not node.domain]


def _carried_in(graph: onnx.GraphProto) -> Iterator[_Carried]:
    declared: dict[str, list[onnx.ValueInfoProto]] = {}
    for value in (*graph.output, *graph.value_info):
        declared.setdefault(value.name, []).append(value)
    for loop in _loops_in(graph):
        ((_, body),) = bodies_of(loop)
        results = chain(loop.output, repeat(""))
        ends = zip(loop.input[2:], body.input[2:], body.output[1:], results, strict=False)
        for first, old, new, result in ends:
            declarations = [old, *(value for value in body.output if value.name == old.name)]
            if result:
                declarations += declared.get(result) or [graph.value_info.add(name=result)]
            yield _Carried(first, old.name, new.name, declarations)


def _shapes_in(model: onnx.ModelProto) -> dict[str, Shape]:
    symbols = symbols_of(model)
    shapes: dict[str, Shape] = {}
    for graph in reversed(all_graphs(model.graph)):  # a body's output may name an outer value
        values = (*graph.value_info, *graph.output, *graph.input)
        shapes |= {value.name: read_value(value, symbols).shape for value in values}
        shapes |= {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    return shapes
