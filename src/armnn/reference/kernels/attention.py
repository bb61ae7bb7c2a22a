"""Scaled dot-product attention."""

import math

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels.common import Result, kernel, widened


@kernel("Attention", optional_outputs=True)
def attention(
    queries: Array,
    keys: Array,
    values: Array,
    mask: Array | None = None,
    past_keys: Array | None = None,
    past_values: Array | None = None,
    lengths: Array | None = None,
    *,
    is_causal: int,
    softcap: float,
    qk_matmul_output_mode: int,
    scale: float | None = None,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    softmax_precision: int = 0,  # this kernel never uses less than float32
) -> Result:
    has_joined_heads = queries.ndim == 3
    if has_joined_heads:
        queries = split_heads(queries, q_num_heads)
        keys, values = split_heads(keys, kv_num_heads), split_heads(values, kv_num_heads)
    _, heads, count, depth = queries.shape
    # The position of each query in the sequence of keys.
    positions = np.arange(count)[:, None]
    if past_keys is not None and past_values is not None:
        positions += past_keys.shape[2]
        keys = np.concatenate([past_keys, keys], 2)
        values = np.concatenate([past_values, values], 2)
    elif lengths is not None:
        positions = positions + lengths.reshape(-1, 1, 1, 1) - count

    def for_each_head(shared: Array) -> Result:
        return np.repeat(widened(shared), heads // shared.shape[1], 1)

    products = widened(queries) @ for_each_head(keys).swapaxes(2, 3)
    products *= 1 / math.sqrt(depth) if scale is None else scale
    capped = softcap * np.tanh(products / softcap) if softcap > 0 else products

    key_numbers = np.arange(keys.shape[2])
    ahead = key_numbers - positions
    is_visible = ahead <= 0 if is_causal else np.ones(ahead.shape, bool)
    if left_window_size >= 0:
        is_visible &= ahead >= -left_window_size
    if right_window_size >= 0:
        is_visible &= ahead <= right_window_size
    if lengths is not None:
        is_visible = is_visible & (key_numbers < lengths.reshape(-1, 1, 1, 1))
    bias = np.where(is_visible, _as_bias(mask, len(key_numbers)), -np.inf).astype(products.dtype)
    scores = capped + bias

    peaks = scores.max(3, keepdims=True, initial=-np.inf)
    powers = np.exp(scores - peaks)
    sees_nothing = np.isneginf(peaks) | np.isneginf(bias).all(-1, keepdims=True)
    weights = np.where(sees_nothing, 0, powers / powers.sum(3, keepdims=True))
    y = weights @ for_each_head(values)
    if has_joined_heads:
        y = join_heads(y)
    shown = (products, capped, scores, weights)[qk_matmul_output_mode]
    return (
        y.astype(queries.dtype, copy=False),
        keys,
        values,
        shown.astype(queries.dtype, copy=False),
    )


def split_heads(x: Array, heads: int) -> Array:
    """Turn (batch, token, head * feature) into (batch, head, token, feature)."""
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def join_heads(x: Array) -> Array:
    batch, heads, count, depth = x.shape
    return x.swapaxes(1, 2).reshape(batch, count, heads * depth)


def _as_bias(mask: Array | None, key_count: int) -> Result:
    """Return what is added to the scores. The keys past the end of a short mask are hidden."""
    if mask is None:
        return 0
    bias = np.full((*mask.shape[:-1], key_count), -np.inf)
    bias[..., : mask.shape[-1]] = np.where(mask, 0, -np.inf) if mask.dtype.kind == "b" else mask
    return bias
