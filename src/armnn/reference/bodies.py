"""Runs the body of an `If`, `Loop` or `Scan`, layer by layer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn.backend import Workload, WorkloadFactory
from armnn.errors import ExecutionError, describe
from armnn.graph import SubgraphView

_OMITTED = ""  # the name of an input that is left out, or of an output that is thrown away


@dataclass(frozen=True, slots=True)
class _Step:
    label: str
    workload: Workload
    reads: tuple[str, ...]
    makes: tuple[str, ...]
    frees: tuple[str, ...]


class Body:
    """A callable from a body's inputs, then the captured values, to the list of its outputs."""

    def __init__(self, view: SubgraphView, factory: WorkloadFactory) -> None:
        self.inputs = view.inputs
        self.outputs = view.outputs
        self._input_names = [tensor.name for tensor in view.inputs]
        self._constants: dict[str, Any] = {**view.constants, _OMITTED: None}
        self._steps: list[_Step] = []
        needed_later = {_OMITTED, *(tensor.name for tensor in view.outputs)}
        for layer in reversed(view.layers):
            reads = tuple(t.name if t else _OMITTED for t in (*layer.inputs, *layer.captured))
            makes = tuple(t.name if t else _OMITTED for t in layer.outputs)
            frees = tuple({*reads, *makes} - needed_later)
            needed_later.update(reads)
            label = f"{layer.name!r} ({layer.op})"
            self._steps.append(_Step(label, factory.create_workload(layer), reads, makes, frees))
        self._steps.reverse()

    def __call__(self, *inputs: Any) -> list[Any]:
        values = self._constants | dict(zip(self._input_names, inputs, strict=True))
        for step in self._steps:
            try:
                result = step.workload(*[values[name] for name in step.reads])
            except Exception as error:
                raise ExecutionError(f"in its layer {step.label}: {describe(error)}") from error
            results = result if isinstance(result, tuple) else (result,)
            for name, value in zip(step.makes, results, strict=True):
                if name != _OMITTED:
                    values[name] = np.asarray(value) if isinstance(value, np.generic) else value
            for name in step.frees:
                del values[name]
        return [values[tensor.name] for tensor in self.outputs]
