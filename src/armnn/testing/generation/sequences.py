"""Recipes for recurrent layers, attention and signal processing."""

from typing import Any

import numpy as np
from onnx import TensorProto

from armnn.ir.graph import Array
from armnn.testing.generation.recipes import WIDE_FLOATS, recipe
from armnn.testing.generation.sketch import Sketch

_ACTIVATIONS = ("Tanh", "Relu", "Sigmoid", "Softsign", "HardSigmoid", "Affine", "ScaledTanh")


@recipe("GRU LSTM RNN", types=WIDE_FLOATS)
def _recurrent(draw: Sketch) -> None:
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[draw.op]
    steps, batch, width, hidden = (draw.size(most=5) for _ in range(4))
    direction = draw.choice(["forward", "reverse", "bidirectional"])
    count = 1 + (direction == "bidirectional")

    def small(*shape: int) -> Array:
        return draw.tensor(shape, -1, 1)

    def perhaps(value: Array) -> Array | None:
        return value if draw.chance(0.4) else None

    inputs = [
        small(steps, batch, width),
        small(count, gates * hidden, width),
        small(count, gates * hidden, hidden),
        perhaps(small(count, 2 * gates * hidden)),
        perhaps(draw.tensor((batch,), 1, steps, dtype=np.int32)),
        perhaps(small(count, batch, hidden)),
    ]
    if draw.op == "LSTM":
        inputs += [perhaps(small(count, batch, hidden)), perhaps(small(count, 3 * hidden))]
    attributes: dict[str, Any] = {}
    if draw.chance(0.3):
        attributes["activations"] = [draw.choice(_ACTIVATIONS) for _ in range(count * functions)]
        attributes["activation_alpha"] = [0.5] * count * functions
        attributes["activation_beta"] = [0.25] * count * functions
    draw.layer(
        *inputs,
        hidden_size=hidden,
        direction=direction,
        clip=0.7 if draw.chance(0.3) else None,
        linear_before_reset=draw.optional(1),
        input_forget=1 if draw.chance(0.2) else None,
        outputs=draw.integer(1, 2 + (draw.op == "LSTM")),
        **attributes,
    )


@recipe("Attention", types="float")
def _attention(draw: Sketch) -> None:
    batch, heads, queries, keys, width, value_width = (draw.size(most=5) for _ in range(6))
    query_heads, past = heads * draw.integer(1, 2), draw.choice([0, 0, 2])
    is_packed = draw.chance()

    def tensor(heads: int, length: int, width: int) -> Array:
        shape = (batch, length, heads * width) if is_packed else (batch, heads, length, width)
        return draw.tensor(shape, -1, 1)

    mask = None
    if kind := draw.optional("bool", "float32"):
        leading = draw.choice([(), (batch, 1), (batch, query_heads)])
        mask = draw.tensor((*leading, queries, past + keys), dtype=kind)
        mask[..., 0] = 1  # so that each query sees a key
    cached = [draw.tensor((batch, heads, past, size), -1, 1) for size in (width, value_width)]
    draw.layer(
        tensor(query_heads, queries, width),
        tensor(heads, keys, width),
        tensor(heads, keys, value_width),
        mask,
        *cached * bool(past),
        q_num_heads=query_heads if is_packed else None,
        kv_num_heads=heads if is_packed else None,
        is_causal=draw.optional(1),
        scale=draw.optional(0.25),
        softcap=draw.optional(0.5),
        outputs=3 if past else 1,
    )


@recipe("RotaryEmbedding", types="float")
def _rotary_embedding(draw: Sketch) -> None:
    batch, heads, length, half = (draw.size(most=5) for _ in range(4))
    rotated = draw.integer(1, half) if draw.chance() else None
    is_packed, has_positions = draw.chance(), draw.chance()
    shape = (batch, length, heads * 2 * half) if is_packed else (batch, heads, length, 2 * half)
    table = (*((9,) if has_positions else (batch, length)), rotated or half)
    draw.layer(
        draw.tensor(shape),
        draw.tensor(table, -1, 1),
        draw.tensor(table, -1, 1),
        draw.tensor((batch, length), 0, 8, dtype=np.int64) if has_positions else None,
        num_heads=heads if is_packed else None,
        rotary_embedding_dim=rotated and 2 * rotated,
        interleaved=draw.optional(1),
    )


@recipe("DFT", types=WIDE_FLOATS)
def _dft(draw: Sketch) -> None:
    width, inverse = draw.integer(1, 2), draw.optional(1)
    draw.layer(
        draw.tensor((2, 4, 5, width)),
        dft_length=draw.integer(3, 8) if draw.chance() else None,
        axis=draw.optional(1, 2, -2),
        inverse=inverse,
        onesided=draw.optional(1) if width == 1 and not inverse else None,
    )


@recipe("STFT", types=WIDE_FLOATS)
def _stft(draw: Sketch) -> None:
    signal = draw.tensor((2, draw.integer(16, 20), 1))
    window = draw.optional(draw.tensor((8,)))
    draw.layer(
        signal,
        frame_step=draw.integer(2, 5),
        window=window,
        frame_length=8 if window is None or draw.chance() else None,
        onesided=draw.optional(0, 1),
    )


@recipe("BlackmanWindow HammingWindow HannWindow")
def _window(draw: Sketch) -> None:
    draw.layer(
        size=np.array(draw.integer(2, 9), draw.dtype),
        periodic=draw.optional(0),
        output_datatype=draw.optional(TensorProto.DOUBLE),
    )


@recipe("MelWeightMatrix")
def _mel_weight_matrix(draw: Sketch) -> None:
    draw.layer(
        num_mel_bins=np.array(draw.integer(2, 8), draw.dtype),
        dft_length=np.array(draw.choice([16, 32, 50]), draw.dtype),
        sample_rate=np.array(draw.choice([8192, 16000]), draw.dtype),
        lower_edge_hertz=np.array(draw.choice([0, 130]), np.float32),
        upper_edge_hertz=np.array(draw.choice([4000, 3010]), np.float32),
    )
