"""The attention of language models: heads share keys and values, which a cache keeps."""

import math

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels.activations import softmax
from armnn.reference.kernels.attention import join_heads, split_heads
from armnn.reference.kernels.common import Result, widened
from armnn.reference.kernels.microsoft.common import microsoft_kernel
from armnn.reference.kernels.microsoft.rotary import rotate

_SHOWS_SCORES = 1  # a value of `qk_output`. With 2, the last output is the result of the softmax.
_PLAIN_CACHE: dict[str, tuple[object, ...]] = {
    "k_quant_type": ("NONE",),
    "v_quant_type": ("NONE",),
    "kv_cache_bit_width": (0,),
    "sliding_window_cache": (0,),
}


@microsoft_kernel("GroupQueryAttention", outputs=4, only=_PLAIN_CACHE)
def group_query_attention(
    query: Array,
    key: Array | None,
    value: Array | None,
    past_keys: Array | None,
    past_values: Array | None,
    last_positions: Array,
    longest: Array,
    cosines: Array | None = None,
    sines: Array | None = None,
    position_ids: Array | None = None,
    score_bias: Array | None = None,
    sinks: Array | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    softcap: float = 0.0,
    smooth_softmax: int = 0,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    qk_output: int = 0,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
    sliding_window_cache: int = 0,
    qk_norm_epsilon: float = 1e-6,  # it concerns inputs that this kernel does not take
) -> Result:
    """`last_positions` is each sequence's length less one. `longest` is the largest length."""
    if key is None or value is None:
        packed = split_heads(widened(query), num_heads + 2 * kv_num_heads)
        queries, keys, values = np.split(packed, [num_heads, num_heads + kv_num_heads], 1)
    else:
        queries = split_heads(widened(query), num_heads)
        keys, values = (split_heads(widened(x), kv_num_heads) for x in (key, value))
    batch, _, count, depth = queries.shape
    lengths, total = last_positions.reshape(batch).astype(np.int64) + 1, longest.item()
    # A prompt starts each sequence, and is padded on the right. Later tokens end each sequence.
    is_prompt = count == total
    starts = np.zeros_like(lengths) if is_prompt else lengths - count
    capacity = max(total, 0 if past_keys is None else past_keys.shape[2])
    if (starts < 0).any() or (lengths < 1).any() or (lengths > capacity).any():
        raise ValueError(
            f"the lengths {lengths.tolist()} do not fit {count} new tokens of {total} in all"
        )
    positions = starts[:, None] + np.arange(count)

    if do_rotary:
        if cosines is None or sines is None:
            raise ValueError("do_rotary needs the inputs cos_cache and sin_cache")
        angles = positions
        if position_ids is not None:
            angles = positions + position_ids.flat[0] if is_prompt else position_ids[:, :count]
        queries = rotate(queries, angles, cosines, sines, rotary_interleaved)
        keys = rotate(keys, angles[:, : keys.shape[2]], cosines, sines, rotary_interleaved)
    kept = starts if keys.shape[2] else lengths  # a layer without keys reads another's cache
    present_keys = _append(past_keys, kept, keys, capacity, query.dtype)
    present_values = _append(past_values, kept, values, capacity, query.dtype)

    used = int(lengths.max(initial=0))  # a cache may have room for far more
    grouped = queries.reshape(batch, kv_num_heads, num_heads // kv_num_heads * count, depth)
    scores = grouped @ widened(present_keys[:, :, :used]).swapaxes(2, 3)
    scores = scores.reshape(batch, num_heads, count, used)
    scores *= scale or 1 / math.sqrt(depth)
    if softcap > 0:
        scores = softcap * np.tanh(scores / softcap)
    if score_bias is not None:
        scores += widened(score_bias[..., :used])
    ends = np.minimum(positions + 1, lengths[:, None]) if causal else lengths[:, None]
    distances = ends[:, None, :, None] - np.arange(used)
    is_visible = distances > 0
    if local_window_size >= 0:
        is_visible &= distances <= local_window_size
    if sinks is None and smooth_softmax == 1:
        sinks = np.zeros(num_heads, scores.dtype)
    weights = _softmax_with_sinks(np.where(is_visible, scores, -np.inf), sinks)

    y = weights.reshape(*grouped.shape[:3], used) @ widened(present_values[:, :, :used])
    y = join_heads(y.reshape(queries.shape)).astype(query.dtype, copy=False)
    shown = None
    if qk_output:
        shown = np.zeros((batch, num_heads, count, total), query.dtype)
        shown[..., :used] = (
            np.where(is_visible, scores, 0) if qk_output == _SHOWS_SCORES else weights
        )
    return y, present_keys, present_values, shown


def _append(
    past: Array | None, kept: Array, new: Array, capacity: int, dtype: np.dtype[np.generic]
) -> Array:
    """Return a cache with each sequence's first `kept` past tokens, its new ones, and zeros."""
    batch, heads, count, depth = new.shape
    cache = np.zeros((batch, heads, capacity, depth), dtype)
    for row, start in enumerate(kept.tolist()):
        if start:
            if past is None or past.shape[2] < start:
                raise ValueError(f"its cache does not hold the {start} earlier tokens")
            cache[row, :, :start] = past[row, :, :start]
        cache[row, :, start : start + count] = new[row]
    return cache


def _softmax_with_sinks(scores: Array, sinks: Array | None) -> Result:
    """A head's sink is one more score, which takes a share of the weight and has no value."""
    if sinks is None:
        return softmax(scores, -1)
    column = np.broadcast_to(widened(sinks)[:, None, None], (*scores.shape[:3], 1))
    return softmax(np.concatenate([scores, column], -1), -1)[..., :-1]
