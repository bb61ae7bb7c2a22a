"""Runs one compiled part, and hands CpuRef the calls that OpenVINO would get wrong."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import armnn

from .analysis import float_demands
from .engine import Engine, cause_of
from .ranges import EXACT_INTEGERS, INT32, Range, is_wide_integer
from .rewriting import rewrite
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

    def checked(self, array: Array) -> Array:
        if not array.size and not self.may_be_empty:
            raise _UntrustedError(f"{self.name!r} is empty")
        if self.is_bound:
            return np.asarray(array.clip(int(INT32.low), int(INT32.high)))
        if self.limits and not self.limits.holds(array):
            raise _UntrustedError(f"{self.name!r} holds values other than {self.limits}")
        return array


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
        self._has_verdict = rewrite(model, part)
        self._compiled = engine.compile(model, self._weights)
        self._label = f"the layers from {part.layers[0].name!r} to {part.layers[-1].name!r}"
        self._log_level = logging.WARNING  # only the first time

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
        inputs = [input.checked(array) for input, array in zip(self._inputs, arrays, strict=True)]
        try:
            results = self._compiled.run(inputs)
        except RuntimeError as error:
            raise _UntrustedError(f"OpenVINO failed: {cause_of(error)}") from error
        if self._has_verdict and not results.pop()[0]:
            raise _UntrustedError(
                f"they met an integer outside {EXACT_INTEGERS}, an index out of bounds, "
                "a negative pad, an empty tensor or a result that is not finite"
            )
        return tuple(results)

    @cached_property
    def _reference(self) -> armnn.Session:
        # The registry is named so that this loads no backends which the application left out.
        return armnn.Session(self._plain_model, ["CpuRef"], registry=armnn.backend_registry())


def _describe_inputs(part: armnn.SubgraphView) -> list[_Input]:
    demands = float_demands(part, None)
    read_exactly, needing_values = set(), set()
    for layer in part:
        for index, tensor in enumerate((*layer.inputs, *layer.captured)):
            if tensor and index not in RULES[layer.op].bounds:
                read_exactly.add(tensor.name)
            if tensor and not RULES[layer.op].takes_empty_at(index):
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
