"""Reads and edits the type and shape that ONNX declares for a value."""

from collections.abc import Container

import onnx
from onnx import helper

from armnn.errors import ModelError
from armnn.ir.graph import TensorInfo
from armnn.ir.graph.tensor import container_info

# What exporters write for "any size". Unlike real names, these do not promise equal sizes.
_NAMELESS = frozenset({"", "?", "-1", "None"})


def read_value(value: onnx.ValueInfoProto, symbols: Container[str] | None = None) -> TensorInfo:
    """Describe a value. With `symbols`, other symbolic dimensions count as unknown."""
    kind = value.type.WhichOneof("value")
    if kind is None:
        return TensorInfo(value.name)
    if kind != "tensor_type":
        elements = (
            read_value(onnx.ValueInfoProto(name=value.name, type=element))
            for element in _element_types(value.type, kind)
        )
        encoded = value.type.SerializeToString()
        return container_info(value.name, kind.removesuffix("_type"), encoded, elements)
    tensor = value.type.tensor_type
    try:
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else None
    except KeyError as error:
        raise ModelError(
            f"gives {value.name!r} the type {tensor.elem_type}, which the installed onnx does not "
            "know. Upgrade onnx, or export the model again"
        ) from error
    if not tensor.HasField("shape"):
        return TensorInfo(value.name, dtype)
    return TensorInfo(value.name, dtype, tuple([read_size(d, symbols) for d in tensor.shape.dim]))


def _element_types(container: onnx.TypeProto, kind: str) -> list[onnx.TypeProto]:
    if kind == "map_type":
        key = helper.make_tensor_type_proto(container.map_type.key_type, ())
        return [key, container.map_type.value_type]
    holds_one_type = kind in ("sequence_type", "optional_type")
    return [getattr(container, kind).elem_type] if holds_one_type else []


def read_size(
    dimension: onnx.TensorShapeProto.Dimension, symbols: Container[str] | None
) -> int | str | None:
    if dimension.HasField("dim_value"):
        return dimension.dim_value if dimension.dim_value >= 0 else None
    name = dimension.dim_param
    return name if name not in _NAMELESS and (symbols is None or name in symbols) else None


def symbols_of(model: onnx.ModelProto) -> set[str]:
    """Return the symbolic dimensions of the model's inputs. Only these have a meaning."""
    shapes = (read_value(value).shape or () for value in model.graph.input)
    return {size for shape in shapes for size in shape if isinstance(size, str)}


def forget_shape(declared: onnx.TypeProto) -> None:
    """Drop the shape of a tensor, or of the tensors in a sequence or an optional."""
    kind = declared.WhichOneof("value")
    if kind == "tensor_type":
        declared.tensor_type.ClearField("shape")
    elif kind in ("sequence_type", "optional_type"):
        forget_shape(getattr(declared, kind).elem_type)
