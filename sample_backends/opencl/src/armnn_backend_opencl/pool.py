"""Pooling."""

import math
from typing import Any

import numpy as np

import armnn

from .claims import Owner, claim
from .commands import Commands, Tensor
from .window import Window, as_int4, window_refusal


@claim("MaxPool", since=12, refusal=window_refusal)
def max_pool(
    x: Tensor, *, backend: Owner, allocate: armnn.Allocate, storage_order: int, **window: Any
) -> Tensor:
    # `storage_order` concerns only the indices, and a layer that uses those is declined.
    return _pool(backend.commands, "max_pool", x, Window(**window), allocate)


def _average_refusal(layer: armnn.Layer) -> str | None:
    window = Window.of(layer)
    is_dilated = any(dilation > 1 for dilation in window.dilations or ())
    if is_dilated and window.ceil_mode and layer.attributes["count_include_pad"]:
        return "ONNX leaves the divisor unclear with dilations, ceil_mode and count_include_pad"
    return window_refusal(layer)


@claim("AveragePool", since=11, refusal=_average_refusal)
def average_pool(
    x: Tensor, *, backend: Owner, allocate: armnn.Allocate, count_include_pad: int, **window: Any
) -> Tensor:
    kernel = "padded_average_pool" if count_include_pad else "average_pool"
    return _pool(backend.commands, kernel, x, Window(**window), allocate)


@claim("GlobalMaxPool")
def global_max_pool(x: Tensor, *, backend: Owner, allocate: armnn.Allocate) -> Tensor:
    return _global_pool(backend.commands, "global_max_pool", x, allocate)


@claim("GlobalAveragePool")
def global_average_pool(x: Tensor, *, backend: Owner, allocate: armnn.Allocate) -> Tensor:
    return _global_pool(backend.commands, "global_average_pool", x, allocate)


def _pool(
    commands: Commands, kernel: str, x: Tensor, window: Window, allocate: armnn.Allocate
) -> Tensor:
    sweep = window.sweep(x.shape[2:], window.kernel_shape or ())
    y: Tensor = allocate((*x.shape[:2], *sweep.output), np.float32)
    commands.launch(
        kernel,
        y.size,
        *(x, y),
        *map(as_int4, (x.shape[2:], sweep.output, sweep.kernel, sweep.strides, sweep.dilations)),
        *(as_int4(sweep.before, 0), as_int4(sweep.after, 0)),
    )
    return y


def _global_pool(commands: Commands, kernel: str, x: Tensor, allocate: armnn.Allocate) -> Tensor:
    spatial = x.shape[2:]
    y: Tensor = allocate((*x.shape[:2], *(1 for _ in spatial)), np.float32)
    commands.launch(kernel, y.size, x, y, math.prod(spatial))
    return y
