"""A compiler whose faults are edits to the ONNX form of each part that it is given."""

import numpy as np
import onnx

import armnn
from tests.support.models import model_from, new_backend


def editing_compiler(edit):
    """Return a backend that takes every layer, and runs a part after `edit(graph)`."""

    def compile_part(self, part):
        model = part.to_onnx()
        edit(model.graph)
        return model.SerializeToString()

    def load(self, compiled):
        session = armnn.Session(onnx.load_from_string(bytes(compiled.data)), "CpuRef")
        names = [tensor.name for tensor in compiled.inputs]
        return lambda *inputs: tuple(session.run(dict(zip(names, inputs, strict=True))).values())

    return new_backend(
        armnn.CompilerBackend,
        get_layer_support=lambda self: self,
        is_layer_supported=lambda self, layer: armnn.Support.yes(),
        get_target=lambda self: "any",
        compile=compile_part,
        load=load,
    )


def fuse_wrongly(graph):
    """Drop an Abs behind a Sin, unless the value between them is an input or an output."""
    hidden = {n.output[0] for n in graph.node if n.op_type == "Sin"}
    hidden -= {value.name for value in graph.output}
    for node in graph.node:
        if node.op_type == "Abs" and node.input[0] in hidden:
            node.op_type = "Identity"


def long_chain(*fusions_at):
    operators = ["Neg", "Tanh"] * 30
    for position in fusions_at:
        operators[position : position + 2] = "Sin", "Abs"
    layers = " ".join(f"[n{n}] v{n + 1} = {op}(v{n})" for n, op in enumerate(operators))
    return model_from(f"(float[6] v0) => (float[6] y) {{ {layers} y = Sub(v60, v0) }}")


def quantized_chain():
    """Six quantized products, whose quantizers are named q0 to q5."""
    random = np.random.default_rng(0)
    weights = {"s": np.float32(0.03), "ws": np.float32(0.0017), "z": np.int8(0), "one": np.int8(1)}
    weights |= {f"w{n}": random.integers(-127, 128, (64, 64), np.int8) for n in range(6)}
    groups = " ".join(
        f"""a{n} = DequantizeLinear(x{n}, s, z)  b{n} = DequantizeLinear(w{n}, ws, z)
        [m{n}] c{n} = MatMul(a{n}, b{n})  [q{n}] x{n + 1} = QuantizeLinear(c{n}, s, z)"""
        for n in range(6)
    )
    model = model_from(f"(int8[64, 64] x0) => (int8[64, 64] x6) {{ {groups} }}", weights=weights)
    return model, {"x0": random.integers(-60, 60, (64, 64), np.int8)}


def scaling_quantizers(factor, *outputs):
    """Return an edit that scales the steps of these quantizers, or of all."""

    def edit(graph):
        scale = onnx.numpy_helper.from_array(np.float32(0.03 * factor), "other_scale")
        graph.initializer.append(scale)
        for node in graph.node:
            if node.op_type == "QuantizeLinear" and node.output[0] in (outputs or node.output):
                node.input[1] = scale.name

    return edit
