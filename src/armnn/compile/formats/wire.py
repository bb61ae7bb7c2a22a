"""Parses a model so that its large weights go from the file straight into arrays.

Protobuf would copy each three times. So the outer fields of its encoding are walked here, and it
is handed all but the weights' bytes: https://protobuf.dev/programming-guides/encoding/
"""

import io
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

from armnn.ir.graph import Array
from armnn.ir.protobuf.weights import is_large, unpacked_type

_LEAST_BYTES = 16_384  # a smaller weight is faster to copy
_MOST_FIELDS = 200_000  # of one message; protobuf takes the rest, and is much faster
_VARINT, _SIZED = 0, 2  # the wire types that ONNX uses in the messages walked here


class _Field(NamedTuple):
    start: int  # of its tag
    content: int
    end: int


def parse_model(file: io.BufferedIOBase, size: int) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """Return the model without its large initializers, and those."""
    model, weights = onnx.ModelProto(), {}
    whole = _Field(0, 0, size)
    for graph in _merge_around(model, file, whole, onnx.ModelProto.GRAPH_FIELD_NUMBER):
        model.graph.SetInParent()
        number = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
        for initializer in _merge_around(model.graph, file, graph, number):
            tensor = onnx.TensorProto()
            data = list(_merge_around(tensor, file, initializer, tensor.RAW_DATA_FIELD_NUMBER))
            if data and (weight := _read_weight(file, tensor, data[-1])) is not None:
                weights[tensor.name] = weight
            else:
                _merge(model.graph, file, initializer.start, initializer.end)
    return model, weights


def _read_weight(file: io.BufferedIOBase, tensor: onnx.TensorProto, data: _Field) -> Array | None:
    dtype, size = unpacked_type(tensor.data_type), data.end - data.content
    if dtype is None or not is_large(tensor) or min(tensor.dims) < 0 or tensor.data_location:
        return None
    if math.prod(tensor.dims) * dtype.itemsize != size:
        return None
    content = np.empty(size, np.uint8)
    file.seek(data.content)
    if file.readinto(content.data) != size:
        raise DecodeError("the file shrank while it was read")
    content.flags.writeable = False
    return content.view(dtype).reshape(tuple(tensor.dims))


def _merge_around(
    message: Message, file: io.BufferedIOBase, within: _Field, number: int
) -> Iterator[_Field]:
    """Yield the large fields that have this number, and parse all others into the message."""
    merged = position = within.content
    for _ in range(_MOST_FIELDS):
        if within.end - position < _LEAST_BYTES:
            break
        file.seek(position)
        head = file.read(20)
        tag, used = _varint(head, 0)
        value, used = _varint(head, used)
        if tag & 7 not in (_VARINT, _SIZED):
            break
        end = position + used + (value if tag & 7 == _SIZED else 0)
        if end > within.end:
            raise DecodeError("a field is longer than its message")
        if tag == number << 3 | _SIZED and value >= _LEAST_BYTES:
            _merge(message, file, merged, position)
            yield _Field(position, position + used, end)
            merged = end
        position = end
    _merge(message, file, merged, within.end)


def _merge(message: Message, file: io.BufferedIOBase, start: int, end: int) -> None:
    file.seek(start)
    message.MergeFromString(file.read(end - start))


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """Return the number, and where it ends."""
    value = 0
    for index, byte in enumerate(data[start : start + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, start + index + 1
    raise DecodeError("a number has no end")
