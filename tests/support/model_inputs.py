"""Inputs for the published models, near enough to real ones that no output is saturated."""

import numpy as np


def minilm(batch=1, length=128):
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length), np.int64)
    ids[:, 0], ids[:, -1] = 101, 102  # [CLS] and [SEP]
    mask = np.ones_like(ids)
    for row in range(1, batch):  # shorter sentences, padded
        mask[row, max(length - 2 * row, 1) :] = 0
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def piper():
    phonemes = [20, 59, 24, 120, 27, 100, 3, 35, 120, 62, 122, 24, 17]  # "hello world"
    ids = [1, 0, *(id for phoneme in phonemes for id in (phoneme, 0)), 2]
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # no noise, so that runs can be compared
    }


def resnet18(seed=0):
    return {"image": np.random.default_rng(seed).standard_normal((1, 3, 224, 224), np.float32)}


def smollm2(tokens=(504, 3575, 282, 4649, 314), previous_outputs=None):
    """Return the inputs of one step of decoding, by default for "The capital of France is"."""
    cache = {
        f"past_key_values.{layer}.{kind}": np.zeros((1, 3, 0, 64), np.float32)
        if previous_outputs is None
        else previous_outputs[f"present.{layer}.{kind}"]
        for layer in range(30)
        for kind in ("key", "value")
    }
    start = cache["past_key_values.0.key"].shape[2]
    return {
        "input_ids": np.array([tokens], np.int64),
        "attention_mask": np.ones((1, start + len(tokens)), np.int64),
        "position_ids": start + np.arange(len(tokens), dtype=np.int64)[None],
        **cache,
    }


def kokoro():
    """Return a short word, in a voice of random numbers: the real voices are separate files."""
    return {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]], np.int64),
        "style": np.random.default_rng(5).normal(0, 0.15, (1, 256)).astype(np.float32),
        "speed": np.array([1.5], np.float32),
    }


def magika():
    """Return the first and the last 1,024 bytes of a Python file and of a table."""
    program = "".join(f"def times_{n}(x):\n    return {n} * x\n\n\n" for n in range(100))
    table = "".join(f"{n},{n * n},item {n}\n" for n in range(300))
    ends = [list((text[:1024] + text[-1024:]).encode()) for text in (program, table)]
    return {"bytes": np.array(ends, np.int32)}


def printed_text(height=48, width=192):
    from PIL import Image, ImageDraw

    image = Image.new("RGB", (width, height), "white")
    ImageDraw.Draw(image).text((8, 6), "Backend 42", fill="black", font_size=30)
    return {"x": (np.asarray(image, np.float32) / 127.5 - 1).transpose(2, 0, 1)[None].copy()}


def silero(rate=16000, batch=1):
    """Return one frame, with the samples before it that the model wants as context."""
    samples = 576 * rate // 16000
    return {
        "input": _vowel(batch * samples, rate).reshape(batch, samples),
        "state": np.zeros((2, batch, 128), np.float32),
        "sr": np.array(rate, np.int64),
    }


def silero_sequence(frames=8):
    state = np.zeros((1, 1, 128), np.float32)
    return {"input": _vowel(frames * 576, 16000).reshape(frames, 576), "h": state, "c": state}


def _vowel(samples, rate):
    """Return the sound "ah": a rising pitch, whose overtones are loud near two resonances."""
    time = np.arange(samples) / rate
    overtones = np.arange(1, 25)[:, None]
    loudness = sum(1 / (1 + ((130 * overtones - peak) / 120) ** 2) for peak in (700, 1200))
    waves = loudness * np.sin(2 * np.pi * overtones * (130 * time + 40 * time**2))
    hiss = np.random.default_rng(0).normal(0, 0.003, samples)
    return (0.1 * waves.sum(0) + hiss).astype(np.float32)
