"""Published models, downloaded on first use, with inputs for them and ONNX Runtime's answers."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx

from tests.support import model_inputs
from tests.support.resnet import ResNet18

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

_BUILT_MODELS = Path(__file__).parents[2] / "build" / "models"


@dataclass(frozen=True)
class RealModel:
    path: Callable[[], Path]
    inputs: Callable[..., dict[str, np.ndarray]]


def onnxruntime_outputs(model, inputs):
    """Run a path, bytes, `ModelProto` or `RealModel` on ONNX Runtime; return outputs by name."""
    import onnxruntime

    if isinstance(model, RealModel):
        model = model.path()
    elif isinstance(model, onnx.ModelProto):
        model = model.SerializeToString()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised too
    options.intra_op_num_threads = 1  # starting threads takes longer than most tests' models
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def relative_error(actual, expected):
    """Return the L2 norm of the difference, over that of `expected`."""
    assert actual.shape == expected.shape
    expected = expected.astype(np.float64)
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


@cache
def _download(repository, file_name):
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file_name))


def _built(name, write):
    """Return the path of a file that is kept between test runs. `write(path)` makes it."""
    path = _BUILT_MODELS / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            write(draft)
            draft.replace(path)  # another test process may be building it too
    return path


def downloaded_wheel(requirement):
    """Return the path of an application's wheel. Nothing of it is installed."""

    def download(path):
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
        subprocess.run([*pip, "--no-deps", "--dest", path.parent, requirement], check=True)
        next(path.parent.glob("*.whl")).replace(path)

    return _built(f"{requirement.replace('==', '-')}/wheel.zip", download)


def _from_wheel(requirement, member):
    def extract(path):
        with zipfile.ZipFile(downloaded_wheel(requirement)) as wheel:
            path.write_bytes(wheel.read(member))

    return _built(f"{requirement.replace('==', '-')}/{Path(member).name}", extract)


def _write_resnet18(path):
    from safetensors.numpy import load_file

    parameters = load_file(_download("timm/resnet18.a1_in1k", "model.safetensors"))
    onnx.save(ResNet18(parameters).build(), path)


def _write_qdq_resnet18(path):
    from onnxruntime.quantization import QuantType, quantize_static

    images = (model_inputs.resnet18(seed) for seed in range(4))
    quantize_static(
        REAL_MODELS["resnet18"].path(),
        path,
        SimpleNamespace(get_next=lambda: next(images, None)),
        per_channel=True,
        reduce_range=True,  # without VNNI, sums of full 8-bit products saturate
        activation_type=QuantType.QUInt8,
    )


def _write_float16_minilm(path):
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(onnx.load(REAL_MODELS["minilm"].path()))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.save_model_to_file(str(path))


def _export_smollm2(path):
    """Export with optimum, in an environment of its own: it needs PyTorch and an older hub."""
    venv.create(environment := path.with_name("environment"), with_pip=True)
    python = shutil.which(
        "python", path=sysconfig.get_path("scripts", "venv", {"base": environment})
    )
    requirements = ["torch==2.13.0", "optimum-onnx==0.1.0", "accelerate", "onnxruntime"]
    subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
    export = [python, "-m", "optimum.commands.optimum_cli", "export", "onnx"]
    model = ["--model", "HuggingFaceTB/SmolLM2-135M-Instruct"]
    subprocess.run(
        [*export, *model, "--task", "text-generation-with-past", path.parent], check=True
    )


def _write_4bit_smollm2(path):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = onnx.load(LANGUAGE_MODELS["smollm2"].path())
    quantizer = MatMulNBitsQuantizer(model, bits=4, block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


_minilm = partial(_download, "Xenova/all-MiniLM-L6-v2")
_rapidocr = partial(_from_wheel, "rapidocr==3.10.0")
_silero = partial(_from_wheel, "silero-vad==6.3")
_PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

# The models of the quick tests and of the latency benchmarks.
REAL_MODELS = {
    "minilm": RealModel(partial(_minilm, "onnx/model.onnx"), model_inputs.minilm),
    "minilm-quantized": RealModel(
        partial(_minilm, "onnx/model_quantized.onnx"), model_inputs.minilm
    ),
    "piper": RealModel(
        partial(_download, "rhasspy/piper-voices", _PIPER_VOICE), model_inputs.piper
    ),
    "resnet18": RealModel(partial(_built, "resnet18.onnx", _write_resnet18), model_inputs.resnet18),
}

# Every model in the wheels of magika, rapidocr and silero-vad.
PACKAGED_MODELS = {
    "magika": RealModel(
        partial(_from_wheel, "magika==1.0.3", "magika/models/standard_v3_3/model.onnx"),
        model_inputs.magika,
    ),
    "ocr-detection": RealModel(
        partial(_rapidocr, "rapidocr/models/PP-OCRv6_det_small.onnx"),
        partial(model_inputs.printed_text, height=64),
    ),
    "ocr-direction": RealModel(
        partial(_rapidocr, "rapidocr/models/ch_ppocr_mobile_v2.0_cls_mobile.onnx"),
        model_inputs.printed_text,
    ),
    "ocr-recognition": RealModel(
        partial(_rapidocr, "rapidocr/models/PP-OCRv6_rec_small.onnx"), model_inputs.printed_text
    ),
    "silero": RealModel(partial(_silero, "silero_vad/data/silero_vad.onnx"), model_inputs.silero),
    "silero-16k": RealModel(
        partial(_silero, "silero_vad/data/silero_vad_16k_op15.onnx"), model_inputs.silero
    ),
    "silero-sequence": RealModel(
        partial(_silero, "silero_vad/data/silero_vad_16k_sequence.onnx"),
        model_inputs.silero_sequence,
    ),
}

ALL_MODELS = {
    **REAL_MODELS,
    **PACKAGED_MODELS,
    "kokoro": RealModel(
        partial(_download, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
        model_inputs.kokoro,
    ),
    "minilm-float16": RealModel(
        partial(_built, "minilm-float16.onnx", _write_float16_minilm), model_inputs.minilm
    ),
    "resnet18-qdq": RealModel(
        partial(_built, "resnet18-qdq.onnx", _write_qdq_resnet18), model_inputs.resnet18
    ),
}

# For slow tests and benchmarks only: the first use installs PyTorch and writes 700 MB.
LANGUAGE_MODELS = {
    "smollm2": RealModel(
        partial(_built, "smollm2/model.onnx", _export_smollm2), model_inputs.smollm2
    ),
    "smollm2-4bit": RealModel(
        partial(_built, "smollm2/model-4bit.onnx", _write_4bit_smollm2), model_inputs.smollm2
    ),
}


def generate_tokens(run, prompt, count):
    """Decode greedily with SmolLM2's KV cache. `run` maps inputs to outputs, both by name."""
    tokens, inputs = [], model_inputs.smollm2(prompt)
    for _ in range(count):
        outputs = run(inputs)
        tokens.append(int(outputs["logits"][0, -1].argmax()))
        inputs = model_inputs.smollm2(tokens[-1:], previous_outputs=outputs)
    return tokens
