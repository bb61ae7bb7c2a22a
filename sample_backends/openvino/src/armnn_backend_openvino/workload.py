"""Runs one compiled part, and hands CpuRef the calls that OpenVINO would get wrong."""

import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import onnx
import openvino as ov
from numpy.typing import NDArray

import armnn

from .analysis import float_demands
from .engine import Engine, cause_of, shareable
from .guards import add_guards
from .ranges import EXACT_INTEGERS, INT32, Range, is_wide_integer
from .rules import RULES

Array: TypeAlias = NDArray[Any]

_log = logging.getLogger("armnn.openvino")


class _UntrustedError(Exception):
    """OpenVINO cannot be trusted with this call."""


@dataclass(frozen=True, slots=True)
class _Input:
    name: str
    limits: Range | None
    is_bound: bool
    may_be_empty: bool

    def tensor_of(self, array: Array) -> ov.Tensor:
        if not array.size and not self.may_be_empty:
            raise _UntrustedError(f"{self.name!r} is empty")
        if self.is_bound:
            array = np.asarray(array.clip(int(INT32.low), int(INT32.high)))
        elif self.limits and not self.limits.holds(array):
            raise _UntrustedError(f"{self.name!r} holds values other than {self.limits}")
        return ov.Tensor(shareable(array), shared_memory=True)


class OpenVinoWorkload:
    """It keeps no layer, and only those weights that OpenVINO shares."""

    def __init__(self, part: armnn.SubgraphView, engine: Engine) -> None:
        model = part.to_onnx(weights="inputs")
        self._plain_model = model.SerializeToString()
        self._weights = {
            value.name: part.constants[value.name]
            for value in model.graph.input[len(part.inputs) :]
        }
        self._inputs = _describe_inputs(part)
        self._output_dtypes = [tensor.dtype for tensor in part.outputs]
        self._has_verdict = add_guards(model, part)
        self._compiled = engine.compile(model, self._weights)
        self._idle_requests = deque([self._compiled.create_infer_request()])
        self._label = f"the layers from {part.layers[0].name!r} to {part.layers[-1].name!r}"
        self._log_level = logging.WARNING

    def __call__(self, *arrays: Array) -> tuple[Array, ...]:
        try:
            return self._infer(arrays)
        except _UntrustedError as error:
            reason = str(error)
        level, self._log_level = self._log_level, logging.DEBUG
        _log.log(level, "OpenVino leaves a run of %s to the slower CpuRef: %s", self._label, reason)
        feeds = {input.name: array for input, array in zip(self._inputs, arrays, strict=True)}
        return tuple(self._reference.run(feeds | self._weights).values())

    def _infer(self, arrays: Sequence[Array]) -> tuple[Array, ...]:
        tensors = [input.tensor_of(a) for input, a in zip(self._inputs, arrays, strict=True)]
        try:
            request = self._idle_requests.pop()
        except IndexError:  # other threads have them all
            request = self._compiled.create_infer_request()
        try:
            for index, tensor in enumerate(tensors):
                request.set_input_tensor(index, tensor)
            results = [tensor.data for tensor in _run(request)]
        except RuntimeError as error:
            raise _UntrustedError(f"OpenVINO failed: {cause_of(error)}") from error
        try:
            if self._has_verdict and not results.pop()[0]:
                raise _UntrustedError(
                    f"they met an integer outside {EXACT_INTEGERS}, an index out of bounds, "
                    "a negative pad, an empty tensor or a result that is not finite"
                )
            return tuple(
                [np.array(r, dtype) for r, dtype in zip(results, self._output_dtypes, strict=True)]
            )
        finally:
            self._idle_requests.append(request)

    @cached_property
    def _reference(self) -> armnn.Session:
        # The registry is named so that this loads no backends which the application left out.
        return armnn.Session(self._plain_model, ["CpuRef"], registry=armnn.backend_registry())


def _run(request):
    request.infer(share_outputs=True)
    return request.output_tensors


def _describe_inputs(part: armnn.SubgraphView) -> list[_Input]:
    demands = float_demands(part, None)
    read_exactly, needing_values = set(), set()
    for layer in part:
        for index, tensor in enumerate((*layer.inputs, *layer.captured)):
            if tensor and index not in RULES[layer.op].bounds:
                read_exactly.add(tensor.name)
            if tensor and layer.op not in ("Concat", "Shape"):
                needing_values.add(tensor.name)
    return [
        _Input(
            tensor.name,
            limits=EXACT_INTEGERS if is_wide_integer(tensor.dtype) else demands.get(tensor.name),
            is_bound=tensor.name not in read_exactly,
            may_be_empty=tensor.name not in needing_values,
        )
        for tensor in part.inputs
    ]
