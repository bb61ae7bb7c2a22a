"""What a converter works with: one operator's inputs as ONNX values, and a place for results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from ..origins import FILE_FORM, Form, Port
from ..tflite.reading import OMITTED, Array, as_list, damaged, operator_name, options_of
from ..tflite.tensors import Quantization, Shape, Tensor
from .builder import Builder, NoOnnxFormError, Operand, Value
from .quantizing import FLOAT, dequantize, quantize, raised
from .scope import Scope, to_channels_first

Converter: TypeAlias = Callable[["Operator"], None]

CONVERTERS: dict[str, Converter] = {}

_Activation = schema.ActivationFunctionType
_BOUNDS = {
    _Activation.NONE: (-np.inf, np.inf),
    _Activation.RELU: (0.0, np.inf),
    _Activation.RELU_N1_TO_1: (-1.0, 1.0),
    _Activation.RELU6: (0.0, 6.0),
}
# Calibration gives a tensor that was always 0 a scale near 0. LiteRT's integer kernels overflow if
# they must multiply by more than this, so any result is as right as another.
_LARGEST_GAIN = 2**24
# LiteRT's integer kernels for these round twice, or keep few bits, and are often a step from exact.
_ROUNDED_COARSELY = {
    *("ABS", "HARD_SWISH", "L2_NORMALIZATION", "LEAKY_RELU", "LOG_SOFTMAX", "MEAN", "PRELU"),
    *("QUANTIZE", "RELU", "RELU6", "RELU_N1_TO_1", "RESIZE_BILINEAR", "RSQRT", "SUM"),
}


def converts(*names: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(names, converter))
        return converter

    return register


class Operator:
    """One operator of the file. Inputs and outputs are given by their position.

    A converter computes on real values. For a quantized tensor, `real` adds the
    `DequantizeLinear` and `result` the `QuantizeLinear`, so that the layers form a quantized group.
    """

    def __init__(self, scope: Scope, index: int) -> None:
        self.scope = scope
        self.index = index
        self.entry = scope.subgraph.operators[index]
        self.name = operator_name(scope.conversion.model, self.entry)
        self.build = scope.build.child()
        self.read: dict[Port, Value] = {}
        self.made: dict[Port, Value] = {}

    def __str__(self) -> str:
        return f"operator {self.index} ({self.name})"

    def options(self, kind: str) -> Any:
        """Return the options of a kind such as "Conv2D". A file may leave out the defaults."""
        table = getattr(schema, f"{kind}OptionsT")
        given = options_of(self.entry)
        return given if isinstance(given, table) else table()

    @property
    def custom_bytes(self) -> bytes:
        return b"" if self.entry.customOptions is None else bytes(self.entry.customOptions)

    def custom_options(self) -> dict[str, Any] | None:
        """Return the options of a custom operator, if they are a FlexBuffers map as usual."""
        try:
            root = flexbuffers.GetRoot(self.custom_bytes)
            return dict(root.Value) if root.IsMap else None
        except Exception:  # other bytes make its reader raise errors of many types
            return None

    def positive(self, *numbers: int) -> list[int]:
        if min(numbers) < 1:
            raise damaged(f"its {self} has a stride, a size or a count of {min(numbers)}")
        return list(numbers)

    # Inputs

    @property
    def input_count(self) -> int:
        return len(self.entry.inputs)

    def has(self, position: int) -> bool:
        return position < self.input_count and self.entry.inputs[position] != OMITTED

    def input(self, position: int) -> Tensor:
        if not self.has(position):
            raise damaged(f"its {self} lacks input {position}")
        return self.scope.tensor(self.entry.inputs[position])

    def shape(self, position: int) -> Shape:
        """Return an input's shape in the file's order."""
        shape = self.scope.shape(self.input(position).index)
        if shape is None:
            raise NoOnnxFormError("the rank of an input is unknown")
        return shape

    def is_channels_first(self, *positions: int) -> bool:
        """Tell whether one of these inputs is at hand in that layout."""
        return any(self.scope.home_form(self.input(p).index).channels_first for p in positions)

    def constant(self, position: int) -> Array | None:
        return self.scope.constant(self.input(position).index)

    def integers(self, position: int) -> list[int]:
        """Return an argument that must be constant."""
        if (values := self.constant(position)) is None:
            raise NoOnnxFormError(f"input {position} is no constant")
        return as_list(values.ravel())

    def plain(self, position: int, form: Form = FILE_FORM) -> Value:
        """Return an input's own numbers, whether or not they are quantized."""
        tensor = self.input(position)
        if (values := self.constant(position)) is not None:
            return self._shared(tensor, ("form", form), lambda: form.from_file(values))
        value = self.scope.value(tensor.index, form)
        self.read[Port(tensor.index, form)] = value
        return value

    def indices(self, position: int) -> Value:
        return self.build.cast(self.plain(position), np.int64)

    def real(self, position: int, channels_first: bool = False) -> Value:
        tensor = self.input(position)
        quantization = self.quantization(tensor)
        if quantization is None:
            return self.plain(position, Form(channels_first))
        if self.constant(position) is not None and (quantization.scale.ndim or self.is_float):
            rank = len(tensor.stored_shape)
            return self.weights(position, to_channels_first(rank) if channels_first else None)
        is_signed = tensor.dtype == np.int8
        integers = self.plain(position, Form(channels_first, unsigned=is_signed))
        return dequantize(self.build, integers, raised(quantization) if is_signed else quantization)

    def weights(self, position: int, order: Sequence[int] | None = None) -> Value:
        """Return real values with their axes in this order. Constant int8 stays signed."""
        tensor, values = self.input(position), self.constant(position)
        if values is None:
            real = self.real(position)
            return real if order is None else self.move("Transpose", real, perm=order)
        order = tuple(range(values.ndim) if order is None else order)
        quantization = self.quantization(tensor)
        if quantization is None:
            return self._shared(tensor, order, lambda: values.transpose(order))
        if self.is_float and self.scope.conversion.folds_weights:
            floats = quantization.dequantize
            return self._shared(tensor, (order, FLOAT), lambda: floats(values).transpose(order))
        if block := quantization.block:
            rows = self._shared(tensor, block, lambda: values.reshape(-1, block))
            real = dequantize(self.build, rows, replace(quantization, axis=0))
            return self.build("Transpose", self.build("Reshape", real, values.shape), perm=order)
        if quantization.axis is not None:
            quantization = replace(quantization, axis=order.index(quantization.axis))
        integers = self._shared(tensor, order, lambda: values.transpose(order))
        return dequantize(self.build, integers, quantization)

    def bias(self, position: int, x: Value, weights: Value) -> Value | None:
        """LiteRT adds an integer bias to the sums of products, whatever scale the file states."""
        if not self.has(position):
            return None
        bias = self.plain(position)
        if not (x.dequantized_from and weights.dequantized_from):
            return bias
        scale = np.asarray(x.dequantized_from[1].scale * weights.dequantized_from[1].scale)
        if bias.dtype != np.int32:  # DequantizeLinear has no int64
            return self.build("Mul", self.build.cast(bias, FLOAT), scale)
        zero_point = np.zeros(scale.shape, np.int64)
        return dequantize(
            self.build, bias, Quantization(scale, zero_point, 0 if scale.ndim else None)
        )

    def quantization(self, tensor: Tensor) -> Quantization | None:
        """Old converters also gave scales to indices and sizes, which LiteRT ignores."""
        if tensor.has_unknown_quantization:
            raise NoOnnxFormError(f"{tensor} is quantized in an unknown way")
        quantization = tensor.quantization if tensor.dtype.itemsize <= 2 else None
        is_constant = tensor.is_constant or tensor.index in self.scope.computed
        if quantization and quantization.scale.ndim and not is_constant:
            raise NoOnnxFormError(f"{tensor} is computed, and has several scales")
        return quantization

    def _shared(self, tensor: Tensor, variant: Any, compute: Callable[[], Array]) -> Value:
        known, key = self.scope.conversion.weights, (self.scope.index, tensor.index, variant)
        if key not in known:
            known[key] = self.build.constant(compute(), tensor.name)
        return known[key]

    # Results

    @property
    def output_count(self) -> int:
        return len(self.entry.outputs)

    @property
    def is_float(self) -> bool:
        return self.output().dtype.kind == "f"

    def output(self, position: int = 0) -> Tensor:
        if position >= self.output_count:
            raise damaged(f"its {self} lacks output {position}")
        return self.scope.tensor(self.entry.outputs[position])

    def allow_rounded_input(self, weights: int, build: Builder | None = None) -> None:
        """Note that LiteRT rounds the last node's input to 8 bits if these weights are integers."""
        if self.is_float and self.input(weights).dtype.kind in "iu":
            (build or self.build).nodes[-1].input_error = 1 / 254

    def move(self, op: str, *inputs: Operand, **attributes: Any) -> Value:
        """Add a node that only moves values, so that quantized ones keep their scale."""
        result = self.build(op, *inputs, **attributes)
        sources = (each.dequantized_from for each in inputs if isinstance(each, Value))
        return self.quantized_like(result, next(filter(None, sources), None))

    def quantized_like(self, real: Value, source: tuple[Value, Quantization] | None) -> Value:
        if source is None:
            return real
        if source[1].scale.ndim:
            raise NoOnnxFormError("it moves values that have several scales")
        integers = quantize(self.build, real, source[1], source[0].dtype)
        return dequantize(self.build, integers, source[1])

    def activated(self, value: Value, activation: int) -> Value:
        if activation not in _BOUNDS:
            raise NoOnnxFormError(f"LiteRT's kernels differ on the activation {activation}")
        if activation == _Activation.NONE:
            return value
        if activation == _Activation.RELU:
            return self.build("Relu", value)
        return self.build("Clip", value, *_BOUNDS[activation])

    def rounded(self, value: Value, activation: int = _Activation.NONE, position: int = 0) -> Value:
        """Apply a fused activation, and round to what a quantized output can hold."""
        tensor = self.output(position)
        quantization = self.quantization(tensor)
        if quantization is None:
            return self.activated(value, activation)
        limits = np.iinfo(tensor.dtype)
        bounds = np.array(_BOUNDS.get(activation, (0, 0))) / quantization.scale
        low, high = np.rint(bounds) + quantization.zero_point
        if low > limits.min or high < limits.max:  # or else quantizing does the activation's work
            value = self.activated(value, activation)
        dtype = tensor.dtype
        if dtype == np.int8:
            quantization, dtype = raised(quantization), np.dtype(np.uint8)
        integers = quantize(self.build, value, quantization, dtype)
        read = [self.scope.tensor(port.tensor).quantization for port in self.read]
        if any(each and each.scale.max() / _LARGEST_GAIN > quantization.scale for each in read):
            self.build.nodes[-1].input_error = 1
        elif self.name in _ROUNDED_COARSELY:
            self.build.nodes[-1].input_error = 1 / 384  # a third of a step
        return dequantize(self.build, integers, quantization)

    def result(
        self, value: Value, channels_first: bool = False, activation: int = _Activation.NONE
    ) -> None:
        """Make the only output from real values."""
        self.store(self.rounded(value, activation), channels_first)

    def store(self, value: Value, channels_first: bool = False, position: int = 0) -> None:
        """Make an output from values that need no rounding, such as those from `move`."""
        self.store_in(self.output(position), value, channels_first)

    def store_in(self, tensor: Tensor, value: Value, channels_first: bool = False) -> None:
        if value.dequantized_from and tensor.dtype.kind in "iu":
            value = value.dequantized_from[0]
        is_raised = tensor.dtype == np.int8 and value.dtype == np.uint8
        if value.dtype != tensor.dtype and not is_raised:
            raise NoOnnxFormError(f"its result would be {value.dtype}, and not {tensor.dtype}")
        is_new = any(value in node.outputs for node in self.build.nodes)
        if not is_new or value in self.made.values():
            value = self.build("Identity", value)
        if value.shape is None and tensor.has_rank:
            value.shape = (None,) * len(tensor.stored_shape)
        value.dequantized_from, value.name = None, ""
        self.made[Port(tensor.index, Form(channels_first, is_raised))] = value
