"""Changes what a model takes and returns. Each function edits the model that it is given."""

from collections.abc import Mapping, Sequence
from typing import Any

from .reading import Model, as_list, damaged
from .tensors import is_handle
from .writing import renumber_subgraphs


def select_signature(model: Model, signature: Any) -> None:
    """Make a signature's subgraph the first, with the signature's names and order."""
    chosen, subgraphs = signature.subgraphIndex, model.subgraphs
    sides = signature.inputs or [], signature.outputs or []
    count = len(subgraphs[chosen].tensors) if chosen < len(subgraphs) else -1
    if count < 0 or any(entry.tensorIndex >= count for side in sides for entry in side):
        raise damaged("a signature names a tensor that does not exist")
    subgraphs[0], subgraphs[chosen] = subgraphs[chosen], subgraphs[0]
    for operator in (operator for subgraph in subgraphs for operator in subgraph.operators):
        renumber_subgraphs(operator, lambda index: {0: chosen, chosen: 0}.get(index, index))
    main = subgraphs[0]
    main.inputs, main.outputs = ([entry.tensorIndex for entry in side] for side in sides)
    for entry in (*sides[1], *sides[0]):
        main.tensors[entry.tensorIndex].name = entry.name
    signature.subgraphIndex, model.signatureDefs = 0, [signature]


def open_sizes(model: Model, shapes: Mapping[int, Sequence[int]]) -> None:
    """Let inputs have these shapes, also where the file fixes other sizes, as LiteRT does.

    Such sizes become open, and with them all sizes that the file states for computed tensors.
    """
    main, is_edited = model.subgraphs[0], False
    for index, shape in shapes.items():
        entry = main.tensors[index]
        stated = as_list(entry.shapeSignature) or as_list(entry.shape)
        if len(stated) != len(shape):
            stated = [-2] * len(shape)
        opened = [size if size == new else -1 for size, new in zip(stated, shape, strict=True)]
        if opened != stated:
            entry.shape, entry.shapeSignature, is_edited = list(shape), opened, True
    for operator in main.operators if is_edited else ():
        for entry in (main.tensors[index] for index in operator.outputs):
            entry.shapeSignature = [-1] * len(as_list(entry.shape))


def expose_inner_tensors(model: Model) -> list[int]:
    """Make an output of each tensor that an operator computes, and return the outputs."""
    main = model.subgraphs[0]
    made = [index for operator in main.operators for index in operator.outputs]
    main.outputs = [index for index in made if not is_handle(main.tensors[index])]
    return list(main.outputs)
