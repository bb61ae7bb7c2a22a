"""Rotary position embeddings."""

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels.attention import join_heads, split_heads
from armnn.reference.kernels.common import Result, widened
from armnn.reference.kernels.microsoft.common import look_up, microsoft_kernel


def rotate(x: Array, positions: Array, cosines: Array, sines: Array, interleaved: int) -> Array:
    """Rotate pairs of features of `x`, which is (batch, head, token, feature).

    `positions` is (batch, token). The tables have a row for each position and a column for each
    pair. The features behind those pairs stay as they are.
    """
    cos, sin = (widened(look_up(table, positions))[:, None] for table in (cosines, sines))
    pairs = cos.shape[-1]
    if interleaved:
        first, second = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)
    else:
        first, second = slice(pairs), slice(pairs, 2 * pairs)
    y = x.copy()
    y[..., first] = x[..., first] * cos - x[..., second] * sin
    y[..., second] = x[..., second] * cos + x[..., first] * sin
    return y


@microsoft_kernel("RotaryEmbedding", only={"scale": (1,)})
def rotary_embedding(
    x: Array,
    positions: Array,
    cosines: Array,
    sines: Array,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,  # it only allows more tokens than the tables have rows
    scale: float = 1.0,
) -> Result:
    rotated = 2 * cosines.shape[1]
    heads = x
    if x.ndim == 3:
        heads = split_heads(x, num_heads if rotary_embedding_dim else x.shape[2] // rotated)
    if rotated != (wanted := rotary_embedding_dim or heads.shape[3]):
        raise ValueError(f"its tables are for {rotated} features of a head, not {wanted}")
    if positions.ndim < 2:  # the position of the first token
        positions = positions.item() + np.arange(heads.shape[2])[None]
    y = rotate(heads, positions, cosines, sines, interleaved)
    return join_heads(y) if x.ndim == 3 else y
