"""Weights of 2, 4 or 8 bits, with a scale and a zero point for each block of them."""

import math

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels.common import Result, axis_of, rounds_once
from armnn.reference.kernels.microsoft.common import microsoft_kernel

_BITS = (2, 4, 8)
_BYTES_AT_ONCE = 2**16  # of packed weights, so that their floats stay in the processor's cache


def _field(packed: Array, bits: int, number: int) -> Array:
    """Return one of the values in each byte. Number 0 is in the lowest bits."""
    return (packed >> np.uint8(number * bits)) & np.uint8(2**bits - 1)


def _unpack(packed: Array, bits: int) -> Array:
    """Return a byte for each value that is packed along the last axis."""
    fields = np.stack([_field(packed, bits, number) for number in range(8 // bits)], -1)
    return fields.reshape(*packed.shape[:-1], packed.shape[-1] * (8 // bits))


@microsoft_kernel("MatMulNBits", only={"bits": _BITS, "weight_prepacked": (0,)})
@rounds_once
def low_bit_matmul(
    a: Array,
    packed: Array,
    scales: Array,
    zero_points: Array | None = None,
    block_of_column: Array | None = None,
    bias: Array | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,  # it allows less precision, and this kernel uses float32 anyway
    weight_prepacked: int = 0,
) -> Result:
    """The weights are dequantized a few rows at a time, so they never take more memory."""
    if a.shape[-1] != K:
        raise ValueError(f"its input has {a.shape[-1]} features, and its weights are for {K}")
    rows = a.reshape(math.prod(a.shape[:-1]), K)
    y = np.zeros((len(rows), N), a.dtype)
    if packed.size:  # empty weights stand for zeros
        blocks, per_byte = -(-K // block_size), 8 // bits
        padding = (0, blocks * block_size - K)
        packed, scales = packed.reshape(N, -1), scales.reshape(N, blocks)
        if zero_points is not None:
            zero_points = zero_points.reshape(N, -1)
            if zero_points.dtype == np.uint8:
                zero_points = _unpack(zero_points, bits)[:, :blocks].astype(a.dtype)
        # Each field of the bytes is multiplied with its own columns, which saves interleaving them.
        rows = np.pad(rows, [(0, 0), padding]) if padding[1] else rows
        columns = [np.ascontiguousarray(rows[:, field::per_byte]) for field in range(per_byte)]
        owners = None if block_of_column is None else np.pad(block_of_column, padding)

        def for_each_byte(of_blocks: Array, field: int) -> Array:
            if owners is None:
                return of_blocks.repeat(block_size // per_byte, 1)
            return of_blocks.take(owners[field::per_byte], 1)

        step = max(1, _BYTES_AT_ONCE // packed.shape[1])
        for chunk in (slice(start, start + step) for start in range(0, N, step)):
            for field in range(per_byte):
                weights = _field(packed[chunk], bits, field).astype(a.dtype)
                if zero_points is None:
                    weights -= 2 ** (bits - 1)
                else:
                    weights -= for_each_byte(zero_points[chunk], field)
                if field == 0 or owners is not None:
                    factors = for_each_byte(scales[chunk], field)
                weights *= factors
                y[:, chunk] += columns[field] @ weights.T
    if bias is not None:
        y += bias
    return y.reshape(*a.shape[:-1], N)


@microsoft_kernel("GatherBlockQuantized", only={"bits": _BITS})
def gather_block_quantized(
    table: Array,
    indices: Array,
    scales: Array,
    zero_points: Array | None = None,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: int = 128,
    bits: int = 4,
) -> Result:
    gather_axis, quantize_axis = axis_of(table, gather_axis), axis_of(table, quantize_axis)
    is_packed, size = table.dtype == np.uint8, table.shape[gather_axis]
    block_size = block_size or table.shape[quantize_axis]
    is_inside = ((indices >= -size) & (indices < size)).reshape(-1)
    picked = np.where(is_inside, indices.reshape(-1) % size, 0)
    values = table.take(picked, gather_axis)
    y = (_unpack(values, bits) if is_packed else values).astype(np.float32)

    def for_each_value(of_blocks: Array, is_packed: bool = False) -> Array:
        if gather_axis != quantize_axis and of_blocks.shape[gather_axis] > 1:
            of_blocks = of_blocks.take(picked, gather_axis)
        places = picked if gather_axis == quantize_axis else np.arange(y.shape[quantize_axis])
        of_blocks = _unpack(of_blocks, bits) if is_packed else of_blocks
        return of_blocks.take(places // block_size, quantize_axis).astype(np.float32)

    if zero_points is not None:
        y -= for_each_value(zero_points, is_packed)
    elif is_packed:
        y -= 2 ** (bits - 1)
    y *= for_each_value(scales)
    np.moveaxis(y, gather_axis, 0)[~is_inside] = 0
    shape = (*y.shape[:gather_axis], *indices.shape, *y.shape[gather_axis + 1 :])
    return y.reshape(shape).astype(scales.dtype, copy=False)
