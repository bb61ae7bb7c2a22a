"""ResNet-18 as ONNX, from weights that are published without a graph."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


class ResNet18:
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
