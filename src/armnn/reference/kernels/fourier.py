"""Fourier transforms. ONNX keeps the real and the imaginary part along the last axis."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armnn.ir.graph import Array
from armnn.reference.kernels.common import Result, kernel, rounds_once


@kernel("STFT")
@rounds_once
def short_time_transform(
    signal: Array,
    step: Array,
    window: Array | None = None,
    frame_length: Array | None = None,
    *,
    onesided: int,
) -> Result:
    # PyTorch exports a real signal without the last axis, and engines accept that.
    samples = signal.astype(np.float64) if signal.ndim == 2 else _as_numbers(signal)
    if frame_length is not None:
        length = frame_length.item()
    else:
        length = samples.shape[1] if window is None else len(window)
    if step.item() < 1:
        raise ValueError(f"its frame step is {step.item()}, not 1 or more")
    frames = sliding_window_view(samples, length, 1)[:, :: step.item()]
    spectrum = np.fft.fft(frames if window is None else frames * window)
    spectrum = spectrum[..., : length // 2 + 1] if onesided else spectrum
    return np.stack([spectrum.real, spectrum.imag], -1)


def _as_numbers(x: Array) -> Result:
    real, *imaginary = np.moveaxis(x.astype(np.float64), -1, 0)
    return real + 1j * imaginary[0] if imaginary else real
