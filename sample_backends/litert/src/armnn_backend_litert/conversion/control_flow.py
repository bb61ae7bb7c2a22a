"""Operators that call other subgraphs of the file."""

from collections.abc import Sequence

import numpy as np

from ..tflite.reading import damaged, options_of
from ..tflite.tensors import Shape
from .builder import Body, Builder, Value
from .operator import Operator, converts
from .scope import Scope


def _arguments(op: Operator, first: int = 0) -> list[Value]:
    """A constant is passed like any other value, since the subgraph's own tensor is no constant."""
    values = [op.plain(position) for position in range(first, op.input_count)]
    return [v if v.constant is None else Value(v.dtype, v.shape, alias_of=v) for v in values]


def _call(
    op: Operator, index: int, build: Builder, arguments: Sequence[Value], is_inlined: bool
) -> list[Value]:
    scope = Scope(op.scope.conversion, index, build, is_inlined)
    inputs = scope.subgraph.inputs
    if [scope.tensor(tensor).dtype for tensor in inputs] != [each.dtype for each in arguments]:
        raise damaged(f"the inputs of its {op} are not those of subgraph {index}")
    for tensor, argument in zip(inputs, arguments, strict=True):
        scope.define(tensor, argument)
    return scope.convert(scope.subgraph.outputs)


def _common_shape(one: Shape | None, other: Shape | None) -> Shape | None:
    if one is None or other is None or len(one) != len(other):
        return None
    return tuple(a if a == b else None for a, b in zip(one, other, strict=True))


def _store_all(op: Operator, values: Sequence[Value]) -> None:
    if len(values) != op.output_count:
        raise damaged(f"the outputs of its {op} are not those of its subgraph")
    for position, value in enumerate(values):
        op.store(value, position=position)


@converts("IF")
def _if(op: Operator) -> None:
    options, arguments = op.options("If"), _arguments(op, first=1)
    branches = []
    for index in (options.thenSubgraphIndex, options.elseSubgraphIndex):
        build = op.build.child()
        branches.append(Body(build, [], _call(op, index, build, arguments, op.scope.is_inlined)))
    pairs = zip(branches[0].outputs, branches[1].outputs, strict=True)
    results = [Value(one.dtype, _common_shape(one.shape, other.shape)) for one, other in pairs]
    op.build.declared(
        "If", [op.plain(0)], results, then_branch=branches[0], else_branch=branches[1]
    )
    _store_all(op, results)


@converts("WHILE")
def _while(op: Operator) -> None:
    """ONNX's `Loop` is given its first condition, and its body computes the later ones."""
    options, arguments, body = op.options("While"), _arguments(op), op.build.child()

    def goes_on(build: Builder, values: Sequence[Value]) -> Value:
        (condition,) = _call(op, options.condSubgraphIndex, build, values, is_inlined=True)
        return build("Reshape", condition, [])

    def any_size(like: Value) -> Value:  # a round may change the sizes, but not the rank
        return Value(like.dtype, like.shape and (None,) * like.rank)

    before = list(map(any_size, arguments))
    after = _call(op, options.bodySubgraphIndex, body, before, op.scope.is_inlined)
    counters = Value(np.dtype(np.int64), ()), Value(np.dtype(np.bool_), ())
    results = list(map(any_size, arguments))
    op.build.declared(
        "Loop",
        [None, goes_on(op.build, arguments), *arguments],
        results,
        body=Body(body, [*counters, *before], [goes_on(body, after), *after]),
    )
    _store_all(op, results)


@converts("STABLEHLO_COMPOSITE")
def _composite(op: Operator) -> None:
    """A composite, such as attention, carries a subgraph that computes the same."""
    index = options_of(op.entry).decompositionSubgraphIndex
    _store_all(op, _call(op, index, op.build, _arguments(op), is_inlined=True))
