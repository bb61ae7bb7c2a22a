"""The table of operators for which cases are generated.

A recipe draws only inputs whose result ONNX defines: no integer overflow, no division by zero, no
index out of range, and NaN only where IEEE 754 settles the answer. The special cases of elementwise
operators are the exception: there every float operand gets zeros, infinities and NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, defs, helper

from armnn.ir.protobuf.schemas import BASELINE_OPSET
from armnn.testing.generation.sketch import Sketch

Write: TypeAlias = Callable[[Sketch], object]

# The recipes know the definitions from the first with NumPy's broadcasting up to this one.
_OLDEST_OPSET = 7
_NEWEST_OPSET = 29

WIDE_FLOATS = "float double"  # for long formulas, whose rounding ONNX leaves open
FLOATS = f"{WIDE_FLOATS} float16 bfloat16"
NUMBERS = f"{FLOATS} int64 int32 int16 int8 uint64 uint32 uint16 uint8"
_ORDINARY = f"{NUMBERS} bool string"


@dataclass(frozen=True)
class LayerRecipe:
    write: Write
    since: int
    types: str
    typed_input: int


RECIPES: dict[str, LayerRecipe] = {}


def recipe(
    operators: str, *, since: int = _OLDEST_OPSET, types: str = _ORDINARY, typed_input: int = 0
) -> Callable[[Write], Write]:
    """Register a function that writes one layer of any of these operators.

    It finds the operator in `draw.op`, and in `draw.dtype` a type for the input `typed_input`.
    """

    def register(write: Write) -> Write:
        entry = LayerRecipe(write, since, types, typed_input)
        # An older onnx lacks the newest operators.
        RECIPES.update({op: entry for op in operators.split() if defs.has(op)})
        return write

    return register


def defining_opsets(op: str) -> list[int]:
    """Return each opset in which the recipe can write the operator."""
    opsets = range(RECIPES[op].since, min(_NEWEST_OPSET, defs.onnx_opset_version()) + 1)
    return [v for v in opsets if defs.has(op, v) and not defs.get_schema(op, v).deprecated]


@cache
def opsets_of(op: str) -> list[int]:
    """Return the usual opset several times, then one for each definition, and the newest."""
    defined = defining_opsets(op)
    first_of_definition: dict[int, int] = {}
    for opset in defined:
        first_of_definition.setdefault(defs.get_schema(op, opset).since_version, opset)
    opsets = list(first_of_definition.values())
    usual = min(defined, key=lambda opset: abs(opset - BASELINE_OPSET))
    return [usual] * len(opsets) + opsets + defined[-1:]


@cache
def dtypes_of(op: str, opset: int, index: int) -> list[np.dtype[Any]]:
    """Return the ordinary types that an input may have, float32 first."""
    schema = defs.get_schema(op, opset)
    allowed = schema.inputs[index].types
    return [
        helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name.upper()))
        for name in RECIPES[op].types.split()
        if f"tensor({name})" in allowed
    ]


def all_dtypes_of(op: str) -> list[np.dtype[Any]]:
    return dtypes_of(op, opsets_of(op)[-1], RECIPES[op].typed_input)
