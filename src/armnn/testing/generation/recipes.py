"""The table of operators for which cases are generated.

A recipe draws only inputs whose result ONNX defines: no integer overflow, no division by zero, no
index out of range, and NaN only where IEEE 754 settles the answer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, defs, helper

from armnn.formats.schemas import BASELINE_OPSET
from armnn.testing.generation.sketch import Sketch
from armnn.testing.tolerance import is_float

Write: TypeAlias = Callable[[Sketch], object]

# The recipes know the definitions from the first with NumPy's broadcasting up to this one.
_OLDEST_OPSET = 7
_NEWEST_OPSET = 29
_TYPE_NAMES = (
    "float double float16 bfloat16 int64 int32 int16 int8 uint64 uint32 uint16 uint8 bool string"
)


@dataclass(frozen=True)
class Recipe:
    write: Write
    since: int
    floats_only: bool
    typed_input: int


RECIPES: dict[str, Recipe] = {}


def recipe(
    operators: str, *, since: int = _OLDEST_OPSET, floats_only: bool = False, typed_input: int = 0
) -> Callable[[Write], Write]:
    """Register a function that writes one layer of any of these operators.

    It finds the operator in `draw.op`, and in `draw.dtype` a type for the input `typed_input`.
    """

    def register(write: Write) -> Write:
        entry = Recipe(write, since, floats_only, typed_input)
        RECIPES.update(dict.fromkeys(operators.split(), entry))
        return write

    return register


@cache
def opsets_of(op: str) -> list[int]:
    """Return the usual opset several times, then one for each definition, and the newest."""
    newest = min(_NEWEST_OPSET, defs.onnx_opset_version())
    first_of_definition: dict[int, int] = {}
    for opset in range(RECIPES[op].since, newest + 1):
        if defs.has(op, opset) and not defs.get_schema(op, opset).deprecated:
            first_of_definition.setdefault(defs.get_schema(op, opset).since_version, opset)
    opsets = list(first_of_definition.values())
    return [max(BASELINE_OPSET, opsets[0])] * len(opsets) + opsets + [newest]


@cache
def dtypes_of(op: str, opset: int, index: int) -> list[np.dtype[Any]]:
    """Return the ordinary types that an input may have, float32 first."""
    schema = defs.get_schema(op, opset)
    allowed = schema.inputs[index].types
    dtypes = [
        helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name.upper()))
        for name in _TYPE_NAMES.split()
        if f"tensor({name})" in allowed
    ]
    return [dtype for dtype in dtypes if is_float(dtype) or not RECIPES[op].floats_only]


def all_dtypes_of(op: str) -> list[np.dtype[Any]]:
    return dtypes_of(op, opsets_of(op)[-1], RECIPES[op].typed_input)
