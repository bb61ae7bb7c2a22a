"""What a session says about its model, in ONNX Runtime's terms."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from armnn.ir.graph import ModelDescription, TensorInfo

_NO_VERSION = 2**63 - 1

# NumPy's name for each of ONNX's element types, in the order of their numbers, from 1.
ELEMENT_TYPES = (
    *("float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "object", "bool"),
    *("float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
)
_RENAMED = {"float32": "float", "float64": "double", "object": "string"}


def element_name(dtype: np.dtype[Any] | None) -> str:
    return "undefined" if dtype is None else _RENAMED.get(dtype.name, dtype.name.replace("_", ""))


def _type_name(tensor: TensorInfo) -> str:
    match tensor.kind, tensor._elements:
        case "tensor", _:
            return f"tensor({element_name(tensor.dtype)})"
        case "map", (key, value):
            return f"map({element_name(key.dtype)},{_type_name(value)})"
    return f"{tensor.kind.replace('sequence', 'seq')}({_type_name(tensor._elements[0])})"


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A size in `shape` is a number, a name, or `None`."""

    name: str
    type: str
    shape: list[int | str | None]

    @classmethod
    def _of(cls, tensor: TensorInfo) -> Self:
        held = tensor._elements[0] if tensor.kind == "optional" else tensor
        return cls(tensor.name, _type_name(tensor), list(held.shape or ()))

    @classmethod
    def _of_output(cls, declared: TensorInfo, inferred: TensorInfo) -> Self:
        """What the file leaves open is filled in from inference."""
        if declared.kind != "tensor":
            return cls._of(declared)
        if declared.dtype is None:
            return cls._of(inferred)
        shape = inferred.shape if declared.shape is None else declared.shape
        if shape and inferred.shape and len(shape) == len(inferred.shape):
            sizes = zip(shape, inferred.shape, strict=True)
            shape = tuple(b if a is None or isinstance(b, int) else a for a, b in sizes)
        return cls._of(replace(declared, shape=shape))


@dataclass(frozen=True)
class ModelMetadata:
    """As `onnxruntime.ModelMetadata`."""

    custom_metadata_map: dict[str, str]
    description: str
    domain: str
    graph_description: str
    graph_name: str
    producer_name: str
    version: int

    @classmethod
    def _of(cls, model: ModelDescription) -> Self:
        return cls(
            custom_metadata_map=dict(model.metadata),
            description=model.doc_string,
            domain=model.domain,
            graph_description=model.graph_doc_string,
            graph_name=model.graph_name,
            producer_name=model.producer_name,
            version=_NO_VERSION if model.version is None else model.version,
        )
