"""Reads a .tflite file into the objects of LiteRT's schema, and checks what they refer to."""

import struct
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from armnn import ModelError

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

# The schema's classes are generated without types. These names say which one is meant.
Model: TypeAlias = Any
Subgraph: TypeAlias = Any
Operator: TypeAlias = Any

IDENTIFIER = b"TFL3"
OMITTED = -1  # stands for an optional input that is left out

_BUILTIN_NAMES = {n: name for name, n in vars(schema.BuiltinOperator).items() if name.isupper()}
_SMALLEST_TABLE = 8  # bytes, with the offset that points at it
_MOST_NESTING = 32
# What the flatbuffers package raises when an offset or a length points outside the file.
_OUT_OF_BOUNDS = (struct.error, IndexError, TypeError, ValueError, OverflowError)


def damaged(cause: str) -> ModelError:
    """Return the error for a broken file. The core puts the file's name in front."""
    return ModelError(
        f"is a damaged TensorFlow Lite model: {cause}. Download or convert the model again"
    )


def read_model(data: bytes) -> Model:
    """Return the model, whose arrays are views of `data`, or raise `ModelError`."""
    if data[4:8] != IDENTIFIER:
        raise ModelError("is not a TensorFlow Lite model")
    try:
        root = schema.Model.GetRootAs(data)
        _check_table_count(root, len(data))
        model = schema.ModelT.InitFromObj(root)
        model.buffers = [with_inline_data(buffer, data) for buffer in model.buffers or ()]
        model.operatorCodes = model.operatorCodes or []
        for subgraph in model.subgraphs or ():
            subgraph.tensors = subgraph.tensors or []
            subgraph.operators = [tidy_operator(each, data) for each in subgraph.operators or ()]
            subgraph.inputs, subgraph.outputs = as_list(subgraph.inputs), as_list(subgraph.outputs)
    except _OUT_OF_BOUNDS as error:
        raise damaged(f"it is cut off, or points outside its {len(data):,} bytes") from error
    if not model.subgraphs:
        raise damaged("it has no graph")
    for subgraph in model.subgraphs:
        _check_subgraph(model, subgraph)
    return model


def with_inline_data(buffer: Any, data: bytes | memoryview) -> Any:
    """A file of over 2 GiB keeps its weights behind the flatbuffer."""
    if buffer.offset > 1:
        buffer.data = np.frombuffer(data, np.uint8, buffer.size, buffer.offset)
    buffer.offset = buffer.size = 0
    return buffer


def tidy_operator(operator: Operator, data: bytes | memoryview) -> Operator:
    """Give an operator lists of tensors, and its custom options in place."""
    for field in ("inputs", "outputs", "intermediates"):
        setattr(operator, field, as_list(getattr(operator, field)))
    if operator.largeCustomOptionsOffset > 1:
        span = operator.largeCustomOptionsSize, operator.largeCustomOptionsOffset
        operator.customOptions = np.frombuffer(data, np.uint8, *span)
    operator.largeCustomOptionsOffset = operator.largeCustomOptionsSize = 0
    return operator


def as_list(vector: Any) -> list[int]:
    return [] if vector is None else list(np.asarray(vector, np.int64).tolist())


def text(raw: bytes | str | None) -> str:
    return raw.decode(errors="replace") if isinstance(raw, bytes) else raw or ""


def operator_name(model: Model, operator: Operator) -> str:
    """Return a name such as `CONV_2D`, or that of a custom operator."""
    code = model.operatorCodes[operator.opcodeIndex]
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    if number == schema.BuiltinOperator.CUSTOM:
        return text(code.customCode) or "CUSTOM"
    return str(_BUILTIN_NAMES.get(number, f"BUILTIN_{number}"))


def is_custom(model: Model, operator: Operator) -> bool:
    code = model.operatorCodes[operator.opcodeIndex]
    return bool(max(code.builtinCode, code.deprecatedBuiltinCode) == schema.BuiltinOperator.CUSTOM)


def options_of(operator: Operator) -> Any:
    return operator.builtinOptions or operator.builtinOptions2


def subgraph_fields(operator: Operator) -> Iterator[tuple[str, list[int]]]:
    """Yield each of the operator's options that names subgraphs, with their numbers."""
    options = options_of(operator)
    for field, value in vars(options).items() if options else ():
        if field.endswith(("SubgraphIndex", "SubgraphIndices")):
            yield field, as_list(np.atleast_1d(() if value is None else value))


def reachable_subgraphs(model: Model) -> list[Subgraph]:
    """Return the first subgraph, and those that it calls at any depth."""
    found: dict[int, Subgraph] = {}

    def visit(index: int, callers: tuple[int, ...]) -> None:
        if index in callers or len(callers) > _MOST_NESTING:
            raise damaged(f"its subgraphs call themselves, or nest over {_MOST_NESTING} deep")
        if index not in found:
            found[index] = model.subgraphs[index]
            for operator in found[index].operators:
                for _, called in subgraph_fields(operator):
                    for each in called:
                        visit(each, (*callers, index))

    visit(0, ())
    return list(found.values())


def _check_table_count(root: Any, size: int) -> None:
    """Refuse a damaged length before it is taken for millions of tensors."""
    count = root.BuffersLength() + root.OperatorCodesLength() + root.SubgraphsLength()
    count += root.MetadataLength() + root.SignatureDefsLength()
    for index in range(root.SubgraphsLength()):
        if count * _SMALLEST_TABLE > size:
            break
        subgraph = root.Subgraphs(index)
        count += subgraph.TensorsLength() + subgraph.OperatorsLength()
    if count * _SMALLEST_TABLE > size:
        raise damaged(f"it is cut off, or lists more entries than its {size:,} bytes can hold")


def _check_subgraph(model: Model, subgraph: Subgraph) -> None:
    def check(kind: str, indices: list[int], count: int) -> None:
        for index in indices:
            if not 0 <= index < count:
                raise damaged(f"it refers to {kind} {index}, and has {count}")

    tensor_count = len(subgraph.tensors)
    check("tensor", [*subgraph.inputs, *subgraph.outputs], tensor_count)
    check("buffer", [each.buffer for each in subgraph.tensors if each.buffer], len(model.buffers))
    for operator in subgraph.operators:
        check("operator code", [operator.opcodeIndex], len(model.operatorCodes))
        inputs = [index for index in operator.inputs if index != OMITTED]
        check("tensor", [*inputs, *operator.outputs, *operator.intermediates], tensor_count)
        for _, called in subgraph_fields(operator):
            check("subgraph", called, len(model.subgraphs))
    if any(tensor.externalBuffer for tensor in subgraph.tensors):
        raise ModelError("keeps weights in other files. Convert it with the weights inside")
