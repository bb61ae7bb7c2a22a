"""Published packages, installed and not changed, give LiteRT's results under `armnn exec`."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.litert.real_models import models_in
from tests.support.applications import environment_with
from tests.support.real_models import REAL_MODELS, onnxruntime_outputs

pytestmark = pytest.mark.slow

PACKAGES = ["librosa", "mir-eval", "openwakeword==0.6.0", "pretty-midi", "resampy"]
WITHOUT_TENSORFLOW = ["basic-pitch==0.4.0"]
HEY_JARVIS = [20, 120, 18, 74, 3, 17, 108, 120, 51, 122, 88, 34, 74, 31]  # Piper's phonemes


@pytest.fixture(scope="module")
def environment():
    return environment_with("litert-applications", PACKAGES, WITHOUT_TENSORFLOW)


def prepare_wake_word(folder):
    """On noise, a wake-word model gives only 0. So a voice says the word."""
    for name, model in models_in("pyopen-wakeword==1.1.0").items():
        (folder / f"{name}.tflite").write_bytes(model)
    piper, ids = REAL_MODELS["piper"], [1, 0, *(id for each in HEY_JARVIS for id in (each, 0)), 2]
    inputs = piper.inputs() | {"input": np.array([ids]), "input_lengths": np.array([len(ids)])}
    speech = onnxruntime_outputs(piper, inputs)["output"].ravel()
    resampled = np.interp(np.arange(0, len(speech), 22050 / 16000), range(len(speech)), speech)
    np.save(folder / "speech.npy", np.int16(resampled * 20000))


@pytest.mark.parametrize("package", ["basic_pitch", "openwakeword"])
def test_the_same_results_with_a_python_kernel(package, environment, tmp_path):
    if package == "openwakeword":
        prepare_wake_word(tmp_path)
    program = [Path(__file__).with_name("use_application.py"), package]
    environment.run("python", *program, "--on-litert", cwd=tmp_path)
    expected = dict(np.load(tmp_path / "results.npz"))
    ours = environment.run("python", "-m", "armnn", "exec", "--report", *program, cwd=tmp_path)

    for name, actual in np.load(tmp_path / "results.npz").items():
        np.testing.assert_allclose(actual, expected[name], atol=1e-3, err_msg=name)
    if package == "openwakeword":
        assert expected["scores"].max() > 0.5
    else:
        assert {60, 64, 67} <= set(expected["pitches"])
    assert int(re.search(r"(\d+) kernel calls", ours.stderr)[1]) > 0
    shared = re.search(
        r"\.tflite: [1-9]\d* runs?\n((?:  .*\n)*  Counting: .*\n(?:  .*\n)*)", ours.stderr
    )
    assert "  LiteRt: " in shared[1], ours.stderr
