"""Compiles a subgraph as one, or if that fails, around the layers that cause the failure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import armnn

from .engine import CompileError, Engine
from .workload import OpenVinoWorkload


@dataclass(frozen=True)
class _Piece:
    """Layers that follow each other, and so can never form a cycle with another piece."""

    part: armnn.SubgraphView
    outcome: OpenVinoWorkload | str  # the reason, if it failed


def compile_subgraph(subgraph: armnn.SubgraphView, engine: Engine) -> armnn.OptimizationViews:
    views = armnn.OptimizationViews()
    pieces = _bisect(subgraph, engine)
    for _, alike in groupby(pieces, lambda piece: isinstance(piece.outcome, str)):
        for piece in _joined(list(alike), subgraph, engine):
            if isinstance(piece.outcome, str):
                views.fail(piece.part, piece.outcome)
            else:
                views.substitute(piece.part, piece.outcome)
    return views


def _bisect(part: armnn.SubgraphView, engine: Engine) -> Iterator[_Piece]:
    piece = _attempt(part, engine)
    if isinstance(piece.outcome, str) and len(part) > 1:
        middle = len(part) // 2
        yield from _bisect(part.select(part.layers[:middle]), engine)
        yield from _bisect(part.select(part.layers[middle:]), engine)
    else:
        yield piece


def _joined(
    pieces: Sequence[_Piece], subgraph: armnn.SubgraphView, engine: Engine
) -> Sequence[_Piece]:
    """Undo the cuts that only the search needed."""
    layers = [layer for piece in pieces for layer in piece.part]
    if len(pieces) == 1 or len(layers) == len(subgraph) or isinstance(pieces[0].outcome, str):
        return pieces
    whole = _attempt(subgraph.select(layers), engine)
    return pieces if isinstance(whole.outcome, str) else [whole]


def _attempt(part: armnn.SubgraphView, engine: Engine) -> _Piece:
    for tensor in part.inputs:
        if tensor.shape is None:
            return _Piece(part, f"OpenVINO takes no input of unknown rank, as {tensor.name!r} is")
    try:
        return _Piece(part, OpenVinoWorkload(part, engine))
    except CompileError as error:
        return _Piece(part, f"OpenVINO failed to compile it: {error}")
