"""Which layers the backend claims: those that no rule forbids, and that load on their own."""

from collections.abc import Hashable
from contextlib import suppress

import numpy as np
import onnx

import armnn

from . import ml_rules, rules  # noqa: F401 (they fill the rulebook)
from .compiler import Compiler
from .errors import RefusedError
from .rulebook import DTypes, Rule, known_doubt, known_fault
from .versions import too_new

_NO_KERNEL = (
    "Could not find an implementation",
    "is not a registered function/op",
    "No Op registered",
)


class OnnxRuntimeLayerSupport:
    def __init__(self, compiler: Compiler, trusted: bool) -> None:
        self._compiler = compiler
        self._trusted = trusted
        # Refusals are not kept: one may come from a shape or a constant, which the key leaves out.
        self._kinds_that_load: set[Hashable] = set()
        self._traced: set[str] = set()

    def is_layer_supported(self, layer: armnn.Layer) -> armnn.Support:
        self._trace_types(layer)
        if self._trusted:
            reason = self._first_reason(layer, _too_new) or self._missing_kernel(layer)
            return armnn.Support.no(reason) if reason else armnn.Support.yes()
        if reason := (
            self._untyped_input(layer)
            or self._first_reason(layer, _too_new)
            or self._first_reason(layer, known_fault)
            or self._refusal(layer)
        ):
            return armnn.Support.no(reason)
        doubt = self._first_reason(layer, known_doubt)
        return armnn.Support.doubtful(doubt) if doubt else armnn.Support.yes()

    def _first_reason(self, layer: armnn.Layer, rule: Rule) -> str | None:
        """Apply the rule to the layer, and to those in its bodies."""
        dtypes = [self._compiler.dtype_of(tensor) if tensor else None for tensor in layer.inputs]
        if reason := rule(layer, dtypes):
            return reason
        for name, body in layer.bodies.items():
            for inner in body:
                if reason := self._first_reason(inner, rule):
                    return f"{name} holds the layer {inner.name!r} ({inner.op}), and {reason}"
        return None

    def _missing_kernel(self, layer: armnn.Layer) -> str | None:
        """A layer that fails alone for another reason may still load beside its neighbours."""
        reason = None if self._untyped_input(layer) else self._refusal(layer)
        return reason if reason and any(words in reason for words in _NO_KERNEL) else None

    def _refusal(self, layer: armnn.Layer) -> str | None:
        kind = _kind_of(layer)
        if kind not in self._kinds_that_load:
            try:
                self._compiler.try_layer(layer)
            except RefusedError as error:
                return f"ONNX Runtime refuses it: {error}"
            if kind is not None:
                self._kinds_that_load.add(kind)
        return None

    def _untyped_input(self, layer: armnn.Layer) -> str | None:
        for tensor in (*layer.inputs, *layer.captured):
            if tensor and self._is_untyped(tensor):
                return (
                    f"the type of its input {tensor.name!r} is unknown; "
                    "declare it in the model's value_info"
                )
        return None

    def _trace_types(self, layer: armnn.Layer) -> None:
        """Find the types of the layer's inputs, also through layers that other backends took."""
        if not self._untyped_input(layer):
            return
        waiting = [layer]
        while waiting:
            current = waiting[-1]
            producers = [
                producer
                for tensor, producer in zip(current.inputs, current.producers, strict=True)
                if tensor
                and producer
                and self._is_untyped(tensor)
                and producer.name not in self._traced
            ]
            if producers:
                waiting += producers
                continue
            self._traced.add(waiting.pop().name)
            self._copy_types_among_inputs(current)
            if current is not layer and not self._untyped_input(current):
                with suppress(RefusedError):  # its outputs stay untyped, which is the reason given
                    self._compiler.try_layer(current)

    def _copy_types_among_inputs(self, layer: armnn.Layer) -> None:
        """Use that some inputs must agree: what is multiplied by float32 weights is float32."""
        if layer.since_version is None:
            return
        schema = onnx.defs.get_schema(layer.op, layer.opset, layer.domain)
        named = [
            (parameter.type_str, tensor)
            for parameter, tensor in zip(schema.inputs, layer.inputs, strict=False)
            if tensor and parameter.is_homogeneous
        ]
        known = {name: d for name, t in named if (d := self._compiler.dtype_of(t)) is not None}
        for name, tensor in named:
            if self._is_untyped(tensor) and name in known:
                self._compiler.found_dtypes[tensor.name] = known[name]

    def _is_untyped(self, tensor: armnn.TensorInfo) -> bool:
        return tensor.kind == "tensor" and self._compiler.dtype_of(tensor) is None


def _too_new(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    return too_new(layer)


def _kind_of(layer: armnn.Layer) -> Hashable | None:
    """Return what ONNX Runtime chooses a kernel by, or `None` if the layer is one of a kind."""
    tensors = (*layer.inputs, *layer.outputs)
    if layer.bodies or any(tensor and tensor.dtype is None for tensor in tensors):
        return None
    dtypes = tuple([tensor.dtype if tensor else "omitted" for tensor in tensors])
    attributes = [
        (name, value.dtype if isinstance(value, np.ndarray) else value)
        for name, value in layer.attributes.items()
    ]
    return layer.domain, layer.op, len(layer.inputs), dtypes, repr(attributes)
