"""Uses one published package as its README does, and prints the result as JSON. No armnn here."""

import json
import sys

import numpy as np


def magika():
    from magika import Magika

    source = "".join(f"def times_{n}(x):\n    return {n} * x\n\n\n" for n in range(20))
    result = Magika().identify_bytes(source.encode())
    return result.output.label, [result.score]


def rapidocr():
    from PIL import Image, ImageDraw
    from rapidocr import RapidOCR

    image = Image.new("RGB", (320, 96), "white")
    ImageDraw.Draw(image).text((20, 25), "Backend 42", fill="black", font_size=40)
    result = RapidOCR(params={"Det.limit_side_len": 96})(np.asarray(image))
    return " ".join(result.txts), [*result.scores, *result.boxes.ravel() / 320]


def silero_vad():
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model = load_silero_vad(onnx=True)
    speech = np.load("speech.npy")
    audio = torch.from_numpy(np.pad(speech, 16000))
    found = get_speech_timestamps(audio, model)
    return f"{len(found)} of speech", model.audio_forward(audio, 16000)[0]


def piper():
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", name + e) for e in ("", ".json"))
    )
    (chunk,) = voice.synthesize("Hello world.", SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return f"{chunk.sample_rate} Hz", chunk.audio_float_array


def fastembed():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from huggingface_hub import constants, hf_hub_download

    name = "Xenova/all-MiniLM-L6-v2"
    for file in ("config", "special_tokens_map", "tokenizer", "tokenizer_config"):
        hf_hub_download(name, f"{file}.json")  # it takes a cache that has the model for complete
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    model = TextEmbedding(name, cache_dir=constants.HF_HUB_CACHE)
    vectors = np.array(list(model.embed(["A backend.", "Another, somewhat longer sentence."])))
    return str(vectors.shape), vectors.ravel()


words, numbers = globals()[sys.argv[1]]()
print(json.dumps([words, [float(number) for number in numbers]]))
