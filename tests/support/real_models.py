"""Published models, downloaded on first use, with inputs for them and ONNX Runtime's answers."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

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


def _minilm_inputs(batch=1, length=128):
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length), np.int64)
    ids[:, 0], ids[:, -1] = 101, 102  # [CLS] and [SEP]
    mask = np.ones_like(ids)
    for row in range(1, batch):  # shorter sentences, padded
        mask[row, max(length - 2 * row, 1) :] = 0
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def _piper_inputs():
    phonemes = [20, 59, 24, 120, 27, 100, 3, 35, 120, 62, 122, 24, 17]  # "hello world"
    ids = [1, 0, *(id for phoneme in phonemes for id in (phoneme, 0)), 2]
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # no noise, so that runs can be compared
    }


def _resnet18_inputs():
    return {"image": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}


def _resnet18_path():
    path = _BUILT_MODELS / "resnet18.onnx"
    if not path.exists():
        from safetensors.numpy import load_file

        model = _ResNet18(
            load_file(_download("timm/resnet18.a1_in1k", "model.safetensors"))
        ).build()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(model.SerializeToString())
        Path(file.name).replace(path)  # another test process may be building it too
    return path


class _ResNet18:
    """Writes timm's ResNet-18 as ONNX, with each batch normalization folded into its Conv."""

    def __init__(self, parameters):
        self.parameters = parameters
        self.nodes = []
        self.weights = []

    def build(self):
        x = self.node("Relu", "relu", self.conv("image", "conv1", "bn1", stride=2))
        x = self.node("MaxPool", "pool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage in range(1, 5):
            x = self.block(x, f"layer{stage}.0", stride=1 if stage == 1 else 2)
            x = self.block(x, f"layer{stage}.1", stride=1)
        x = self.node("Flatten", "flatten", self.node("GlobalAveragePool", "average", x))
        classifier = [self.weight(name, self.parameters[name]) for name in ("fc.weight", "fc.bias")]
        self.node("Gemm", "logits", x, *classifier, transB=1)
        graph = helper.make_graph(
            self.nodes,
            "resnet18",
            [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 224, 224])],
            [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [1, 1000])],
            self.weights,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def block(self, x, name, stride):
        y = self.node("Relu", f"{name}.relu1", self.conv(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.conv(y, f"{name}.conv2", f"{name}.bn2", stride=1)
        if stride != 1:
            x = self.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.node("Relu", f"{name}.relu2", self.node("Add", f"{name}.add", y, x))

    def conv(self, x, name, norm, stride):
        gain, shift, mean, variance = (
            self.parameters[f"{norm}.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + 1e-5)
        kernel = self.parameters[f"{name}.weight"] * scale[:, None, None, None]
        size = kernel.shape[-1]
        return self.node(
            "Conv",
            name,
            x,
            self.weight(f"{name}.weight", kernel),
            self.weight(f"{name}.bias", shift - mean * scale),
            kernel_shape=[size] * 2,
            strides=[stride] * 2,
            pads=[size // 2] * 4,
        )

    def node(self, op, name, *inputs, **attributes):
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def weight(self, name, value):
        self.weights.append(numpy_helper.from_array(value.astype(np.float32), name))
        return name


_MINILM = "Xenova/all-MiniLM-L6-v2"
_PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

REAL_MODELS = {
    "minilm": RealModel(partial(_download, _MINILM, "onnx/model.onnx"), _minilm_inputs),
    "minilm-quantized": RealModel(
        partial(_download, _MINILM, "onnx/model_quantized.onnx"), _minilm_inputs
    ),
    "piper": RealModel(partial(_download, "rhasspy/piper-voices", _PIPER_VOICE), _piper_inputs),
    "resnet18": RealModel(_resnet18_path, _resnet18_inputs),
}
