"""Uses a published package as its documentation does, and saves what it returns."""

import sys
import wave

import numpy as np


def basic_pitch():
    from basic_pitch import ICASSP_2022_MODEL_PATH
    from basic_pitch.inference import predict

    assert ICASSP_2022_MODEL_PATH.suffix == ".tflite"
    times = np.arange(22050) / 22050
    notes = np.concatenate([np.sin(2 * np.pi * pitch * times) for pitch in (262, 330, 392)])
    with wave.open("notes.wav", "wb") as file:
        file.setparams((1, 2, 22050, 0, "NONE", ""))
        file.writeframes(np.int16(notes * 9000).tobytes())
    outputs, _, events = predict("notes.wav")
    return {**outputs, "pitches": sorted(event[2] for event in events)}


def openwakeword():
    from openwakeword.model import Model

    np.random.seed(0)  # it fills its buffer with noise
    model = Model(
        ["hey_jarvis.tflite"],
        melspec_model_path="melspectrogram.tflite",
        embedding_model_path="embedding_model.tflite",
    )
    frames = model.predict_clip(np.load("speech.npy"))
    return {
        "scores": [frame["hey_jarvis"] for frame in frames],
        "features": model.preprocessor.feature_buffer,
    }


if "--on-litert" in sys.argv:  # the packages ask for tflite_runtime, which fails under NumPy 2
    import tflite_runtime
    from ai_edge_litert import interpreter

    tflite_runtime.interpreter = sys.modules["tflite_runtime.interpreter"] = interpreter
np.savez("results.npz", **globals()[sys.argv[1]]())
