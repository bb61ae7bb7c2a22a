"""A tensor of a .tflite file: its type, its shape, its quantization and its constant values."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import ml_dtypes
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .reading import Array, Model, Subgraph, as_list, damaged, text

Shape = tuple[int | None, ...]

_TYPE_NAMES = {n: name for name, n in vars(schema.TensorType).items() if name.isupper()}
_PACKED_BITS = {"INT4": 4, "UINT4": 4, "INT2": 2}  # unpacked, they have 8 bits
_DTYPES: dict[str, Any] = {
    "STRING": object,
    "INT4": np.int8,
    "INT2": np.int8,
    "UINT4": np.uint8,
    "BFLOAT16": ml_dtypes.bfloat16,
    "FLOAT8_E4M3FN": ml_dtypes.float8_e4m3fn,
    "FLOAT8_E5M2": ml_dtypes.float8_e5m2,
}
_HANDLE_TYPES = (schema.TensorType.RESOURCE, schema.TensorType.VARIANT)
_MOST_DIMENSIONS = 32
_MOST_ZEROS_PER_VALUE = 1 << 16  # of a sparse tensor. More than that means a damaged shape.


@dataclass(frozen=True, eq=False)
class Quantization:
    """A real value is `(integer - zero_point) * scale`.

    The two have no dimensions, or one entry for each index along `axis`, or one entry for each
    `block` consecutive elements.
    """

    scale: Array
    zero_point: Array
    axis: int | None = None
    block: int | None = None

    def dequantize(self, integers: Array) -> Array:
        rows, axis = (integers.reshape(-1, self.block), 0) if self.block else (integers, self.axis)
        along = () if axis is None else (-1, *[1] * (rows.ndim - axis - 1))
        centred = rows.astype(np.float32) - self.zero_point.reshape(along).astype(np.float32)
        return np.asarray(centred * self.scale.reshape(along)).reshape(integers.shape)


def is_handle(entry: Any) -> bool:
    """Tell whether a tensor stands for a variable, a table or a list, and has no values."""
    return entry.type in _HANDLE_TYPES


class Tensor:
    """A checked view of one tensor. Its properties raise `ModelError` if the file is damaged."""

    def __init__(self, model: Model, subgraph: Subgraph, index: int) -> None:
        self.index = index
        self._model = model
        self._subgraph = subgraph
        self._entry = entry = subgraph.tensors[index]
        self.name = text(entry.name)
        self.is_variable: bool = entry.isVariable
        self.stored_shape = tuple(as_list(entry.shape))
        if entry.type not in _TYPE_NAMES or is_handle(entry):
            raise damaged(f"{self} has the type {entry.type}, which holds no values")
        if len(self.stored_shape) > _MOST_DIMENSIONS:
            raise damaged(f"{self} has {len(self.stored_shape):,} dimensions")
        self._type_name = _TYPE_NAMES[entry.type]
        self.dtype: np.dtype[Any] = np.dtype(_DTYPES.get(self._type_name, self._type_name.lower()))

    def __str__(self) -> str:
        return f"tensor {self.index} ({self.name[:80]!r})"

    @property
    def declared_shape(self) -> Shape:
        """The shape with `None` for each open size, for which the file stores a placeholder."""
        signature = as_list(self._entry.shapeSignature)
        sizes = signature if len(signature) == len(self.stored_shape) else self.stored_shape
        return tuple(None if size < 0 else size for size in sizes)

    @property
    def has_rank(self) -> bool:
        """An empty shape is that of a scalar, or a placeholder for any shape."""
        return bool(self.stored_shape or self._entry.hasRank)

    @property
    def is_constant(self) -> bool:
        is_empty = 0 in self.stored_shape and self.index not in self._subgraph.inputs
        return not self.is_variable and (self._bytes.size > 0 or is_empty)

    @property
    def has_unknown_quantization(self) -> bool:
        parameters = self._entry.quantization
        return bool(parameters and parameters.detailsType) and self.quantization is None

    @cached_property
    def quantization(self) -> Quantization | None:
        parameters = self._entry.quantization
        if parameters is None or self.dtype.kind not in "iu":
            return None
        if parameters.detailsType:
            return self._blockwise(parameters.details)
        scale = np.array(() if parameters.scale is None else parameters.scale, np.float32)
        if not scale.any():
            return None
        zero_point = np.array(as_list(parameters.zeroPoint) or [0], np.int64)
        limits = np.iinfo(self.dtype)
        if not np.all(np.isfinite(scale) & (scale >= 0)) or zero_point.size not in (1, scale.size):
            raise damaged(f"{self} has invalid scales")
        if zero_point.min() < limits.min or zero_point.max() > limits.max:
            raise damaged(f"{self} has a zero point that does not fit {self.dtype}")
        if scale.size == 1:
            return Quantization(scale.reshape(()), zero_point.reshape(()))
        # Old converters gave a bias the axis of its weights.
        axis = 0 if len(self.stored_shape) == 1 else parameters.quantizedDimension
        if axis < 0 or self.stored_shape[axis : axis + 1] != (scale.size,):
            raise damaged(f"{self} has {scale.size} scales for the shape {self.stored_shape}")
        return Quantization(scale, np.broadcast_to(zero_point, scale.shape), axis)

    @cached_property
    def values(self) -> Array:
        """The values of a constant, dense and with at least 8 bits each."""
        if min(self.stored_shape, default=0) < 0:
            raise damaged(f"{self} is a constant with the shape {self.stored_shape}")
        count = math.prod(self.stored_shape)
        flat = self._decode()
        if self._entry.sparsity:
            return self._densify(flat)
        if flat.size < count:
            raise damaged(f"{self} has {flat.size:,} values for the shape {self.stored_shape}")
        return flat[:count].reshape(self.stored_shape)

    @property
    def _bytes(self) -> Array:
        data = self._model.buffers[self._entry.buffer].data if self._entry.buffer else None
        return np.asarray(() if data is None else data, np.uint8)

    def _decode(self) -> Array:
        raw = self._bytes
        if self._type_name == "STRING":
            return self._decode_strings(raw.tobytes())
        if bits := _PACKED_BITS.get(self._type_name):
            # The lowest bits come first. The shift back to the right extends the sign.
            at_top = raw[:, None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
            return np.asarray(at_top.view(self.dtype) >> (8 - bits)).reshape(-1)
        return raw[: raw.size - raw.size % self.dtype.itemsize].view(self.dtype)

    def _decode_strings(self, raw: bytes) -> Array:
        count = int.from_bytes(raw[:4], "little")
        if raw and 4 * (count + 2) > len(raw):
            raise damaged(f"{self} has fewer strings than it says")
        offsets = np.frombuffer(raw, np.int32, count + 1, 4).tolist() if raw else []
        return np.array([text(raw[start:end]) for start, end in pairwise(offsets)], object)

    def _blockwise(self, details: Any) -> Quantization | None:
        if not isinstance(details, schema.BlockwiseQuantizationT) or details.blockSize <= 0:
            return None
        indices = [details.scales, *[details.zeroPoints] * (details.zeroPoints >= 0)]
        if not all(0 <= index < len(self._subgraph.tensors) for index in indices):
            raise damaged(f"{self} has its scales in a tensor that does not exist")
        scale, *zero_point = (
            Tensor(self._model, self._subgraph, i).values.ravel() for i in indices
        )
        blocks = math.prod(self.stored_shape) / details.blockSize
        if any(each.size != blocks for each in (scale, *zero_point)):
            return None
        zeros = zero_point[0] if zero_point else np.zeros(scale.shape, np.int64)
        return Quantization(scale.astype(np.float32), zeros, block=details.blockSize)

    def _densify(self, stored: Array) -> Array:
        if math.prod(self.stored_shape) > _MOST_ZEROS_PER_VALUE * max(stored.size, 256):
            raise damaged(f"{self} has {stored.size:,} values for the shape {self.stored_shape}")
        try:
            positions = _positions_of_values(self._entry.sparsity, self.stored_shape)
            dense = np.zeros(self.stored_shape, self.dtype)
            dense[positions] = stored[: len(positions[0])]
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise damaged(f"{self} has sparse indices that do not fit its shape") from error
        return dense


def _positions_of_values(sparsity: Any, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """Return an array of indices for each axis, with an entry for each stored value.

    The file describes a tree, with a level for each axis and then one for each axis of a block.
    """
    order, rank = as_list(sparsity.traversalOrder), len(shape)
    indices: list[Array] = []  # for each level so far, the index of each leaf
    count = 1
    for level in sparsity.dimMetadata:
        if level.format == schema.DimensionType.DENSE:
            children = np.full(count, level.denseSize)
        else:
            children = np.diff(as_list(level.arraySegments.values)[: count + 1])
        if children.sum() > math.prod(shape):
            raise ValueError("more values than places")
        if level.format == schema.DimensionType.DENSE:
            own = np.tile(np.arange(level.denseSize), count)
        else:
            own = np.array(as_list(level.arrayIndices.values)[: children.sum()], np.int64)
        indices = [*(np.repeat(each, children) for each in indices), own]
        count = len(own)
    positions = [indices[order.index(axis)] for axis in range(rank)]
    for number, axis in enumerate(as_list(sparsity.blockMap)):
        depth = order.index(rank + number)
        positions[axis] = positions[axis] * sparsity.dimMetadata[depth].denseSize + indices[depth]
    return tuple(positions)
