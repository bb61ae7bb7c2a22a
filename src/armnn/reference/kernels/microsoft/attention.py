"""Attention with a padding mask, as in encoders and in the decoders of Whisper and GPT-2."""

import math

import numpy as np

from armnn.ir.graph import Array, format_shape
from armnn.reference.kernels.activations import softmax
from armnn.reference.kernels.attention import join_heads, split_heads
from armnn.reference.kernels.common import Ints, Result, widened
from armnn.reference.kernels.matrices import matmul
from armnn.reference.kernels.microsoft.common import microsoft_kernel


@microsoft_kernel("MultiHeadAttention", outputs=4)
def multi_head_attention(
    query: Array,
    key: Array | None = None,
    value: Array | None = None,
    bias: Array | None = None,
    padding_mask: Array | None = None,
    score_bias: Array | None = None,
    past_keys: Array | None = None,
    past_values: Array | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
) -> Result:
    queries, keys, values = map(widened, _as_heads(query, key, value, num_heads))
    if bias is not None:
        hidden = num_heads * queries.shape[3]
        biases = [b.reshape(num_heads, 1, -1) for b in np.split(bias, [hidden, 2 * hidden])]
        queries = queries + biases[0]
        if key is None or key.ndim != 4:  # keys that come split into heads have their bias already
            keys, values = keys + biases[1], values + biases[2]
    past = 0
    if past_keys is not None and past_values is not None:
        past = past_keys.shape[2]
        keys = np.concatenate([widened(past_keys), keys], 2)
        values = np.concatenate([widened(past_values), values], 2)
    (batch, _, count, depth), total = queries.shape, keys.shape[2]

    scores = queries @ keys.swapaxes(2, 3)
    scores *= scale or 1 / math.sqrt(depth)
    if score_bias is not None:
        scores += widened(score_bias)
    if padding_mask is not None:
        is_token = _read_mask(padding_mask, batch, total)
        scores += np.where(is_token, 0, mask_filter_value).astype(scores.dtype)[:, None]
    if unidirectional and count > 1:
        is_ahead = np.arange(total) > past + np.arange(count)[:, None]
        np.copyto(scores, np.finfo(scores.dtype).min, where=is_ahead)
    y = join_heads(softmax(scores, -1) @ values)
    return tuple(each.astype(query.dtype, copy=False) for each in (y, keys, values, scores))


def _as_heads(query: Array, key: Array | None, value: Array | None, heads: int) -> list[Array]:
    """Return the queries, keys and values, each as (batch, head, token, feature)."""
    if key is None:  # all three are packed as (batch, token, head, 3, feature)
        return list(query.transpose(3, 0, 2, 1, 4))
    if value is None:
        return [split_heads(query, heads), *key.transpose(3, 0, 2, 1, 4)]
    return [x if x.ndim == 4 else split_heads(x, heads) for x in (query, key, value)]


def _read_mask(mask: Array, batch: int, total: int) -> Array:
    """Return which keys are not padding, as (batch, query, key) with axes that may broadcast."""
    if mask.ndim in (2, 3):
        return (mask if mask.ndim == 3 else mask[:, None]) > 0
    if mask.ndim != 1 or len(mask) not in (batch, 2 * batch, 3 * batch + 2):
        raise ValueError(f"it cannot read a mask of the shape {format_shape(mask.shape)}")
    # A vector holds where each sequence ends, and may then hold where each starts.
    bounds, keys = mask.reshape(-1, 1, 1), np.arange(total)
    starts = bounds[batch:] if len(mask) == 2 * batch else 0
    return (keys >= starts) & (keys < bounds[:batch])


@microsoft_kernel(
    "Attention", outputs=2, only={"do_rotary": (0,), "past_present_share_buffer": (0,)}
)
def projected_attention(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    padding_mask: Array | None = None,
    past: Array | None = None,
    score_bias: Array | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Ints = (),
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
) -> Result:
    sizes = qkv_hidden_sizes or (weights.shape[1] // 3,) * 3
    query, key, value = np.split(matmul(widened(x), widened(weights)), np.cumsum(sizes[:2]), -1)
    past_keys, past_values = (None, None) if past is None else past
    y, keys, values, _ = multi_head_attention(
        query,
        key,
        value,
        bias,
        padding_mask,
        score_bias,
        past_keys,
        past_values,
        num_heads=num_heads,
        scale=scale,
        unidirectional=unidirectional,
        mask_filter_value=mask_filter_value,
    )
    # Keys and values of different sizes cannot share one output.
    present = np.stack([keys, values]).astype(x.dtype) if keys.shape == values.shape else None
    return y.astype(x.dtype, copy=False), present
