"""Finds the layers that fit a pattern, from its last layer backwards.

A try looks at no more layers than the pattern can reach, however many readers their values have.
So a whole graph is searched in linear time.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from armnn.backend.pattern_syntax import COMMUTATIVE, Call, Expression, Literal, Term, Variable
from armnn.ir.graph import Array, Layer, TensorInfo
from armnn.ir.graph.views import graph_of, node_of

_HALF_A_STEP_OF_BFLOAT16 = 2**-8

# The layer of each call, and the tensor or attribute of each variable.
_Bindings: TypeAlias = Mapping[Call | Variable, Any]


@dataclass(frozen=True, eq=False)
class Match:
    """Some layers that fit a pattern, and what the pattern's names stand for."""

    layers: tuple[Layer, ...]  # in running order
    inputs: Mapping[str, TensorInfo]
    constants: Mapping[str, Array]  # the values of those inputs that are constant
    attributes: Mapping[str, Any]
    output: TensorInfo


def find_matches(expression: Expression, last: Layer, rtol: float) -> Iterator[Match]:
    """Yield each way in which the layers up to `last` compute the expression."""
    graph = graph_of(last)
    for bound in _Matcher(rtol).layer(expression.calls[-1], last, {}):
        layers = {bound[call] for call in expression.calls}
        inputs = {name: bound[Variable(name)] for name in expression.inputs}
        # In `Relu(x) + y`, y must not be that Relu's result: it would never be computed.
        made = {tensor.name for layer in layers for tensor in layer.outputs if tensor}
        output = last.outputs[0]
        if output and made.isdisjoint(tensor.name for tensor in inputs.values()):
            yield Match(
                tuple(sorted(layers, key=lambda layer: graph.positions[node_of(layer)])),
                inputs,
                {
                    n: graph.constants[t.name]
                    for n, t in inputs.items()
                    if t.name in graph.constants
                },
                {name: bound[Variable(name)] for name in expression.attributes},
                output,
            )


def find_leak(match: Match) -> str | None:
    """Return why the match cannot be fused, if something outside it needs an inner value."""
    members = {node_of(layer) for layer in match.layers}
    for layer in match.layers[:-1]:
        (tensor,) = filter(None, layer.outputs)
        if layer.is_model_output():
            return f"its inner value {tensor.name!r} is an output of the model"
        for reader in graph_of(layer).consumers[tensor.name]:
            if reader not in members:
                return f"its inner value {tensor.name!r} is also read by {reader}"
    return None


@dataclass(frozen=True)
class _Matcher:
    """Each method yields the given bindings, extended in every way that fits."""

    rtol: float

    def layer(self, call: Call, layer: Layer, bound: _Bindings) -> Iterator[_Bindings]:
        if call in bound:
            if bound[call] is layer:
                yield bound
            return
        if (layer.op, layer.domain) != (call.op, call.domain) or layer.bodies:
            return
        if any(layer.outputs[1:]) or any(layer.inputs[len(call.inputs) :]):
            return
        with_attributes = self._attributes(call, layer, {**bound, call: layer})
        if with_attributes is None:
            return
        yield from self._inputs(call.inputs, layer, 0, with_attributes)
        if call.op in COMMUTATIVE and not call.domain and len(call.inputs) == 2:
            yield from self._inputs(call.inputs[::-1], layer, 0, with_attributes)

    def _inputs(
        self, terms: Sequence[Term], layer: Layer, index: int, bound: _Bindings
    ) -> Iterator[_Bindings]:
        if index == len(terms):
            yield bound
            return
        for extended in self._input(terms[index], layer, index, bound):
            yield from self._inputs(terms, layer, index + 1, extended)

    def _input(self, term: Term, layer: Layer, index: int, bound: _Bindings) -> Iterator[_Bindings]:
        tensor = layer.inputs[index] if index < len(layer.inputs) else None
        if term is None or tensor is None:
            if term is None and tensor is None:
                yield bound
        elif isinstance(term, Variable):
            if bound.get(term, tensor).name == tensor.name:
                yield {**bound, term: tensor}
        elif isinstance(term, Literal):
            if self._is_constant(term, layer, index):
                yield bound
        elif producer := layer.producers[index]:
            yield from self.layer(term, producer, bound)

    def _is_constant(self, literal: Literal, layer: Layer, index: int) -> bool:
        constant = layer.constant(index)
        if constant is None:
            return False
        if np.ndim(literal.value) == 0 and constant.size == 1:
            # A number may come as [[1.0]], unless that broadcasts the result to a higher rank.
            ranks = [
                len(tensor.shape or ())
                for other, tensor in enumerate(layer.inputs)
                if tensor and other != index
            ]
            if constant.ndim > max(ranks, default=0):
                return False
            constant = constant.reshape(())
        return self._is_near(constant, literal.value)

    def _attributes(self, call: Call, layer: Layer, bound: _Bindings) -> _Bindings | None:
        schema = node_of(layer).schema
        defaults = schema.defaults if schema else {}
        for name in layer.attributes.keys() - call.attributes:
            if name not in defaults or not np.array_equal(layer.attributes[name], defaults[name]):
                return None
        for name, term in call.attributes.items():
            value: Any = layer.attributes.get(name)
            if isinstance(term, Literal):
                if not self._is_near(np.asarray(value), term.value):
                    return None
            elif np.array_equal(bound.get(term, value), value):
                bound = {**bound, term: value}
            else:
                return None
        return bound

    def _is_near(self, found: Array, stated: Any) -> bool:
        wanted = np.asarray(stated)
        if found.shape != wanted.shape:
            return False
        if found.tolist() == wanted.tolist():
            return True
        if wanted.dtype.kind not in "iuf" or "float" not in found.dtype.name:
            return False
        with np.errstate(over="ignore"):
            nearest = wanted.astype(found.dtype)
        for value, rounded, number in zip(found.flat, nearest.flat, wanted.flat, strict=True):
            # A narrow type's nearest number counts too, unless the type has run out of range.
            rtol = max(self.rtol, _HALF_A_STEP_OF_BFLOAT16) if value == rounded else self.rtol
            if not math.isclose(float(value), float(number), rel_tol=rtol):
                return False
        return True
