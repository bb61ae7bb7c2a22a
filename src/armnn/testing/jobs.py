"""What the host sends to the kit's child process: the backend, and one case after another."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from armnn.reference.comparison.tolerance import Tolerance, is_float
from armnn.testing.cases import Case, LongCase
from armnn.testing.generation import RandomLayer
from armnn.testing.generation.graphs import RandomGraph, RandomGroup, RandomPattern
from armnn.testing.node_cases import NodeCase
from armnn.workers import Worker

Values: TypeAlias = Mapping[str, Any]
Generated: TypeAlias = RandomLayer | RandomGraph | RandomGroup | RandomPattern
Source: TypeAlias = Case | NodeCase | Generated


@dataclass(frozen=True)
class BackendUnderTest:
    id: str
    options: dict[str, Any]
    tolerance: Tolerance
    pickled_factory: bytes | None  # if it is not installed
    scratch_folder: Path
    worker: Worker | None = None


@dataclass(frozen=True)
class Job:
    source: Source
    thorough: bool = False  # with several networks and threads too, which takes longer
    saved_network: Path | None = None  # run this, which another process has compiled

    def build(self) -> Case:
        source = self.source
        if isinstance(source, Case):
            return source
        if isinstance(source, NodeCase):
            names = [value.name for value in source.model.graph.output]
            expected = dict(zip(names, source.expected, strict=True))
            return Case(source.model, source.inputs, expected, name=source.name)
        if isinstance(source, RandomLayer):
            return source.build()
        graph = source.build()
        first, second, third = graph.runs
        return LongCase(
            graph.model,
            first,
            name=source.name,
            next_inputs=second,
            last_inputs=third,
            clashing_inputs=graph.clash,
        )

    def later_inputs(self, case: Case, inputs: Values) -> list[Values]:
        """Return the inputs of the runs after the first, which had `inputs`."""
        if isinstance(self.source, RandomLayer):
            return [self.source.other_inputs()]
        if case.next_inputs is not None:
            last = case.last_inputs if isinstance(case, LongCase) else None
            return [case.next_inputs] if last is None else [case.next_inputs, last]
        name, first = next(iter(inputs.items()), ("", None))
        # In ONNX's cases, integers may be a shape or the like, which the rest must fit.
        is_data = isinstance(first, np.ndarray) and (is_float(first.dtype) or case is self.source)
        return [{**inputs, name: np.roll(inputs[name], 1)} if is_data else inputs]
