"""Options, attributes and tensor descriptions as JSON, and back."""

from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from armnn.errors import InvalidArgumentError, needing_packages
from armnn.ir.graph import Array, TensorInfo
from armnn.ir.graph.structure import EncodedAttribute
from armnn.ir.graph.tensor import container_info, elements_of, onnx_type_of
from armnn.ir.plan.records import Request
from armnn.plugins.digests import digest, digest_json

_SCALARS = frozenset({type(None), bool, int, float, str})


def encode_value(value: Any, encode_array: Callable[[Array], Any]) -> Any:
    """Return JSON from which `decode_value` makes an equal value of the same types."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind is tuple:  # the usual case among attributes, so it has no tag
        return [v if type(v) in _SCALARS else encode_value(v, encode_array) for v in value]
    if kind is list:
        return {"list": encode_value(tuple(value), encode_array)}
    if isinstance(value, Mapping):
        return {"dict": encode_value(tuple(value.items()), encode_array)}
    if kind in (bytes, EncodedAttribute):
        return {"bytes" if kind is bytes else "attribute": value.hex()}
    if isinstance(value, PurePath):
        return {"path": str(value)}
    if kind is np.ndarray:
        return {"array": encode_array(value)}
    if isinstance(value, np.number | np.bool_):
        return {"scalar": encode_array(np.asarray(value))}
    raise InvalidArgumentError(f"the {kind.__name__} {value!r} is no plain data")


def decode_value(encoded: Any, decode_array: Callable[[Any], Array]) -> Any:
    if type(encoded) is list:
        return tuple([v if type(v) in _SCALARS else decode_value(v, decode_array) for v in encoded])
    if type(encoded) is not dict:
        return encoded
    ((tag, content),) = encoded.items()
    match tag:
        case "list":
            return list(decode_value(content, decode_array))
        case "dict":
            return dict(decode_value(content, decode_array))
        case "bytes":
            return bytes.fromhex(content)
        case "attribute":
            return EncodedAttribute(bytes.fromhex(content))
        case "path":
            return Path(content)
        case "array":
            return decode_array(content)
        case "scalar":
            return decode_array(content)[()]
    raise ValueError(f"unknown tag {tag!r}")


def encode_request(request: Request, encode_array: Callable[[Array], Any]) -> dict[str, Any]:
    for backend_id, options in request.options.items():
        for key, value in options.items():
            try:
                encode_value(value, lambda array: None)
            except InvalidArgumentError as error:
                raise InvalidArgumentError(
                    f"The option {key!r} of {backend_id!r} cannot be saved: {error}"
                ) from None
    return {name: encode_value(value, encode_array) for name, value in request._asdict().items()}


def digest_array(array: Array) -> str:
    flat = np.ascontiguousarray(array).reshape(-1)
    if array.dtype.hasobject:
        return digest_json([array.shape, encode_value(tuple(flat), digest_array)])
    return digest_json([str(array.dtype), array.shape, digest(flat.view(np.uint8))])


def encode_tensor(tensor: TensorInfo | None) -> list[Any] | None:
    if tensor is None:
        return None
    if tensor.kind != "tensor":
        elements = [encode_tensor(element) for element in elements_of(tensor)]
        return [tensor.name, tensor.kind, onnx_type_of(tensor).hex(), elements]
    quantization = [] if tensor.scale is None else [tensor.scale, tensor.zero_point]
    dtype = None if tensor.dtype is None else str(tensor.dtype)
    return [tensor.name, dtype, tensor.shape, *quantization]


def decode_tensor(encoded: list[Any]) -> TensorInfo:
    if len(encoded) == 4:
        name, kind, onnx_type, elements = encoded
        return container_info(name, kind, bytes.fromhex(onnx_type), map(decode_tensor, elements))
    name, dtype, shape, *quantization = encoded
    scale, zero_point = quantization or (None, None)
    return TensorInfo(
        name,
        None if dtype is None else decode_dtype(dtype),
        None if shape is None else (*shape,),
        scale=scale,
        zero_point=zero_point,
    )


def decode_dtype(name: str) -> np.dtype[Any]:
    if name not in np.sctypeDict:
        with needing_packages(f"The type {name}"):
            import ml_dtypes  # noqa: F401  (it teaches NumPy the names of the narrow types)
    return np.dtype(name)
