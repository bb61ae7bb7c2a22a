"""Kokoro-82M agrees with ONNX Runtime on both sides of its noise.

Its vocoder reads the phase of each frequency in a source signal, also of those that are silent.
There the phase is rounding noise, so two right waveforms are far apart: ONNX Runtime's own, with
and without its optimizations, by 40%. So the spectrum is compared with each phase weighted by its
magnitude, and the waveform with what ONNX Runtime makes of our spectrum.
"""

import numpy as np
import onnx
import pytest
from onnx import helper

import armnn
from tests.support.real_models import ALL_MODELS, onnxruntime_outputs, relative_error

KOKORO = ALL_MODELS["kokoro"]
SPECTRUM = "/decoder/decoder/generator/Concat_3_output_0"  # 11 magnitudes and 11 phases a frame


def cut_at_the_spectrum():
    """Return a model that gives its spectrum, and makes its waveform of the input "given"."""
    model = onnx.load(KOKORO.path())
    for node in model.graph.node:
        node.input[:] = ["given" if name == SPECTRUM else name for name in node.input]
    for values, name in ((model.graph.input, "given"), (model.graph.output, SPECTRUM)):
        values.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    return model


def complex_parts(spectrum):
    magnitudes, phases = np.split(spectrum, 2, axis=1)
    return np.stack([magnitudes * np.cos(phases), magnitudes * np.sin(phases)])


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["OnnxRuntime", "OpenVino", "CpuRef"])
def test_kokoro(backend):
    inputs, wanted = KOKORO.inputs(), ["waveform", SPECTRUM]
    with armnn.Session(KOKORO.path(), [backend, "CpuRef"], outputs=wanted, strict=True) as session:
        ours = session.run(inputs)
    assert sum(p.backend == backend for p in session.placement) > 0.9 * len(session.placement)
    assert session.fallbacks == ()

    theirs = onnxruntime_outputs(cut_at_the_spectrum(), inputs | {"given": ours[SPECTRUM]})
    # The source is a sine of thousands of radians, of which float32 keeps three digits.
    assert relative_error(complex_parts(ours[SPECTRUM]), complex_parts(theirs[SPECTRUM])) < 1e-2
    assert relative_error(ours["waveform"], theirs["waveform"]) < 1e-4
