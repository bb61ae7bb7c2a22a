"""What a session says about its model, in ONNX Runtime's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from armnn.ir.graph.tensor import elements_of

if TYPE_CHECKING:
    from armnn.ir.graph import ModelDescription, TensorInfo
    from armnn.session import Session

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


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """Return the dtype for one of NumPy's types, or for the number of one of ONNX's."""
    if not isinstance(element_type, int):
        dtype: np.dtype[Any] = np.dtype(element_type)
        return dtype
    if not 1 <= element_type <= len(ELEMENT_TYPES):
        raise RuntimeError(f"armnn.ort has no values of ONNX's element type {element_type}.")
    if element_type > ELEMENT_TYPES.index("bfloat16"):
        import ml_dtypes  # noqa: F401 (it teaches NumPy the names of the narrow types)
    return np.dtype(ELEMENT_TYPES[element_type - 1])


def holds_numbers(argument: Any) -> bool:
    """Tell whether an input or output is a tensor whose elements each take whole bytes."""
    is_tensor = argument.type.startswith("tensor(")
    return is_tensor and not any(
        word in argument.type for word in ("string", "int4", "int2", "t4e")
    )


class NodeArg:
    """An input or output. A size in `shape` is a number, a name, or `None`."""

    def __init__(self, name: str, type: str, shape: Sequence[int | str | None]) -> None:
        self.name, self.type, self._shape = name, type, tuple(shape)

    @property
    def shape(self) -> list[int | str | None]:
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


def describe_interface(session: "Session") -> list[list[tuple[str, str, Any]]]:
    """Return the arguments of `NodeArg` for the inputs, outputs and overridable initializers."""
    from armnn.session import description_of, inferred_outputs_of

    model = description_of(session)
    inferred = {tensor.name: tensor for tensor in inferred_outputs_of(session)}
    outputs = [_completed(model.outputs[name], inferred[name]) for name in model.output_names]
    groups = session.inputs.values(), outputs, model.overridable.values()
    return [list(map(_describe, group)) for group in groups]


def _describe(tensor: "TensorInfo") -> tuple[str, str, Any]:
    held = elements_of(tensor)[0] if tensor.kind == "optional" else tensor
    return tensor.name, _type_name(tensor), held.shape or ()


def _type_name(tensor: "TensorInfo") -> str:
    match tensor.kind, elements_of(tensor):
        case "tensor", _:
            return f"tensor({element_name(tensor.dtype)})"
        case "map", (key, value):
            return f"map({element_name(key.dtype)},{_type_name(value)})"
        case kind, (element,):
            return f"{kind.replace('sequence', 'seq')}({_type_name(element)})"
    return tensor.kind


def _completed(declared: "TensorInfo", inferred: "TensorInfo") -> "TensorInfo":
    """Fill in from inference what the file leaves open."""
    if declared.kind != "tensor":
        return declared
    if declared.dtype is None:
        return inferred
    shape = inferred.shape if declared.shape is None else declared.shape
    if shape and inferred.shape and len(shape) == len(inferred.shape):
        sizes = zip(shape, inferred.shape, strict=True)
        shape = tuple(b if a is None or isinstance(b, int) else a for a, b in sizes)
    return replace(declared, shape=shape)


@dataclass(frozen=True)
class ModelMetadata:
    """As `onnxruntime.ModelMetadata`."""

    _entries: dict[str, str]
    description: str
    domain: str
    graph_description: str
    graph_name: str
    producer_name: str
    version: int

    @property
    def custom_metadata_map(self) -> dict[str, str]:
        return dict(self._entries)

    @classmethod
    def of(cls, model: "ModelDescription") -> Self:
        return cls(
            _entries=dict(model.metadata),
            description=model.doc_string,
            domain=model.domain,
            graph_description=model.graph_doc_string,
            graph_name=model.graph_name,
            producer_name=model.producer_name,
            version=_NO_VERSION if model.version is None else model.version,
        )
