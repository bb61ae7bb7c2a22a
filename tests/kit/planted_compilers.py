"""Compiling backends with faults that the option `faults` switches on."""

import math
import os
import pickle
from types import MappingProxyType

import numpy as np
import onnx
from onnx import numpy_helper

import armnn
from tests.support.models import registry_with

_PROGRAMS = {}  # of this process alone


class _Planted(armnn.CompilerBackend):
    default_options = MappingProxyType({"faults": ()})

    def has(self, fault):
        return fault in self.options["faults"]

    def get_layer_support(self):
        return self

    def get_target(self):
        return f"process {os.getpid()}" if self.has("target differs in each process") else "1"


def _along(parameter, axis, rank):
    return parameter if axis is None else parameter.reshape(-1, *[1] * (rank - axis - 1))


class Int8Device(_Planted):
    """Runs quantized groups exactly, in float64, so that true ties go to the even integer."""

    id = "Int8Device"

    def is_layer_supported(self, layer):
        group = armnn.quantized_group(layer)
        if group is None or layer.op not in ("Add", "AveragePool", "Conv", "Gemm"):
            return armnn.Support.no("it runs quantized groups only")
        plain = {"auto_pad": "NOTSET", "group": 1, "alpha": 1, "beta": 1, "transA": 0}
        is_plain = all(layer.attributes.get(name, usual) == usual for name, usual in plain.items())
        if layer.op in ("AveragePool", "Conv"):
            is_plain &= len(layer.inputs[0].shape) == 4 and "dilations" not in layer.attributes
        if layer.op == "AveragePool":
            is_plain &= not any(layer.attributes.get("pads", ()))
        if not is_plain:
            return armnn.Support.no("it takes no such attributes")
        return armnn.Support.yes(together=group.layers)

    def compile(self, part):
        groups = [g for g in map(armnn.quantized_group, part) if g and g.layer.op != "Relu"]
        if self.has("no strides") and any(
            2 in g.layer.attributes.get("strides", ()) for g in groups
        ):
            raise ValueError("the stride register has one bit")
        program = list(map(self._instruction, groups))
        if self.has("bytes point into the process"):
            _PROGRAMS[id(program)] = program
            return pickle.dumps(id(program))
        return pickle.dumps(program)

    def _instruction(self, group):
        def describe(each):
            axis = 0 if each.axis and self.has("wrong channel axis") else each.axis
            rank = len(each.tensor.shape)
            scale, zero_point = (_along(p, axis, rank) for p in (each.scale, each.zero_point))
            if each.values is not None:
                np.broadcast_to(scale, each.values.shape)  # raises, as a compiler would
            return each.tensor.name, each.values, scale.astype(float), zero_point.astype(float)

        (output,) = group.outputs
        limits = np.iinfo(output.tensor.dtype)
        bounds = (output.low, output.high)
        if self.has("forgotten activation"):
            bounds = limits.min, limits.max
        operands = [describe(each) for each in group.inputs if each]
        result = (describe(output), output.tensor.dtype, bounds)
        return group.layer.op, dict(group.layer.attributes), operands, result

    def load(self, compiled):
        program = pickle.loads(compiled.data)
        program = _PROGRAMS[program] if isinstance(program, int) else program

        def run(*inputs):
            values = dict(zip([tensor.name for tensor in compiled.inputs], inputs, strict=True))
            for instruction in program:
                self._execute(values, *instruction)
            return tuple(values[tensor.name] for tensor in compiled.outputs)

        return run

    def _execute(self, values, op, attributes, operands, result):
        reals = []
        for index, (name, constant, scale, zero_point) in enumerate(operands):
            if op == "Add" and index == 1 and self.has("wrong zero point"):
                zero_point = operands[0][3]
            reals.append(((values[name] if constant is None else constant) - zero_point) * scale)
        if op == "Add":
            y = reals[0] + reals[1]
        elif op == "Gemm":
            y = reals[0] @ (reals[1].T if attributes["transB"] else reals[1]) + sum(reals[2:])
        else:
            _, _, scale, zero_point = operands[0]
            filling = float(-zero_point.flat[0] * scale.flat[0]) * self.has("padding with 0")
            y = _windows(op, attributes, filling, *reals)
        (name, _, scale, zero_point), dtype, bounds = result
        integers = (np.floor if self.has("rounding down") else np.rint)(y / scale) + zero_point
        if not self.has("missing saturation"):
            integers = integers.clip(*bounds)
        values[name] = integers.astype(np.int64).astype(dtype)


def _windows(op, attributes, filling, x, weights=None, bias=0.0):
    top, left, bottom, right = attributes.get("pads", [0] * 4)
    x = np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)], constant_values=filling)
    kernel = attributes["kernel_shape"] if weights is None else weights.shape[2:]
    down, across = attributes.get("strides", [1, 1])
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel, (2, 3))[:, :, ::down, ::across]
    if op == "AveragePool":
        return windows.mean((4, 5))
    return np.einsum("nchwij,ocij->nohw", windows, weights) + np.reshape(bias, (-1, 1, 1))


QUICK_GELU = "x * Sigmoid(1.702 * x)"
armnn.pattern(QUICK_GELU, target="Fuser", dtypes=["float32"])


class Fuser(_Planted):
    """Takes `Mul` and `Sigmoid`, and has a search of its own for the pattern that it declares."""

    id = "Fuser"

    def is_layer_supported(self, layer):
        if layer.op in ("Mul", "Sigmoid") and layer.inputs[0].dtype == np.float32:
            return armnn.Support.yes()
        return armnn.Support.no("it has no kernel for that")

    def compile(self, part):
        model = part.to_onnx()
        makers = {node.output[0]: node for node in model.graph.node}
        weights = {tensor.name: tensor for tensor in model.graph.initializer}
        for last in model.graph.node:
            gates = [
                makers[n] for n in last.input if n in makers and makers[n].op_type == "Sigmoid"
            ]
            first = makers.get(gates[0].input[0]) if last.op_type == "Mul" and gates else None
            factors = [weights[name] for name in first.input if name in weights] if first else []
            if factors and self.has("any factor is fused"):
                usual = np.full(factors[0].dims, 1.702, np.float32)
                factors[0].CopyFrom(numpy_helper.from_array(usual, factors[0].name))
        return model.SerializeToString()

    def load(self, compiled):
        model = onnx.load_from_string(bytes(compiled.data))
        session = armnn.Session(model, "CpuRef", registry=registry_with())
        names = [tensor.name for tensor in compiled.inputs]

        def run(*inputs):
            if self.has("declines matrices") and any(x.ndim == 2 for x in inputs):
                raise armnn.RunDeclinedError("it is tired of matrices")
            if self.has("declines after an error") and any(x.ndim == 2 for x in inputs):
                raise armnn.RunDeclinedError("the engine failed") from RuntimeError("code 7")
            if self.has("declines every run"):
                raise armnn.RunDeclinedError("it is asleep")
            return tuple(session.run(dict(zip(names, inputs, strict=True))).values())

        return run


class Kernels(armnn.Backend):
    """Has kernels for patterns, and for no layer alone."""

    id = "Kernels"
    default_options = MappingProxyType({"faults": ()})


GELU = "x * (Erf(x / 2 ** 0.5) + 1) * 0.5"
BIASED_PRODUCT = "Relu(x @ w + b)"
LOOSE = "Tanh(x * 3)"


@armnn.pattern(GELU, target=Kernels.id, dtypes=["float32"])
def gelu(x, *, backend):
    if "approximation" in backend.options["faults"]:
        return x / (1 + np.exp(np.float32(-1.702) * x))
    return x * (np.vectorize(math.erf, otypes="f")(x / 2**0.5) + 1) * np.float32(0.5)


@armnn.pattern(BIASED_PRODUCT, target=Kernels.id, dtypes=["float32"])
def biased_product(x, w, b, *, backend):
    if "bias taken for a vector" in backend.options["faults"] and b.size:
        b = b.reshape(-1, *b.shape[-1:])[0]
    return np.maximum(x @ w + b, 0)


class LooseKernels(armnn.Backend):
    id = "LooseKernels"


@armnn.pattern(LOOSE, target=LooseKernels.id, dtypes=["float32"], rtol=0.05)
def steep_tanh(x):
    return np.tanh(x * np.float32(3))


@armnn.pattern("acme.Twice(Relu(x))", target=LooseKernels.id)
def twice_relu(x):
    return 2 * np.maximum(x, 0)
