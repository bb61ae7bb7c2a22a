"""ONNX's own test cases for single operators, as arrays that a `Session` takes."""

import warnings
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from armnn.compile.formats.walk import all_graphs
from armnn.reference.comparison.tolerance import RANDOM_OPERATORS


@dataclass(frozen=True, eq=False)
class NodeCase:
    """A small model with inputs and the outputs that they should give. Treat it as read-only."""

    name: str
    model: onnx.ModelProto
    inputs: dict[str, Any]
    expected: list[Any]
    rtol: float
    atol: float

    @property
    def ordinary(self) -> bool:
        """Whether all inputs and outputs are tensors of NumPy's own numbers or booleans."""
        graph = self.model.graph
        return all(v.type.HasField("tensor_type") for v in (*graph.input, *graph.output)) and all(
            value.dtype.kind in "biuf" and value.dtype.isbuiltin != 2
            for value in (*self.inputs.values(), *self.expected)
        )

    @property
    def random(self) -> bool:
        """Whether the expected values are one draw among many that are right."""
        nodes = (node for graph in all_graphs(self.model.graph) for node in graph.node)
        return any(node.op_type in RANDOM_OPERATORS or self._drops(node) for node in nodes)

    def _drops(self, node: onnx.NodeProto) -> bool:
        if node.op_type != "Dropout" or len(node.input) < 3:
            return False
        ratio, training = (self.inputs.get(name, 0.5) for name in node.input[1:])
        return bool(training and ratio)


@cache
def node_cases() -> tuple[NodeCase, ...]:
    """Return all cases of the installed onnx, by name. The first call takes a few seconds."""
    from onnx.backend.test.case.node import collect_testcases

    random_state = np.random.get_state()  # the cases seed NumPy's global generator
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")  # some cases overflow on purpose
            tests = collect_testcases(None)
    finally:
        np.random.set_state(random_state)
    return tuple(_read_case(test) for test in sorted(tests, key=lambda test: test.name))


def _read_case(test: Any) -> NodeCase:
    inputs, expected = test.data_sets[0]
    names = [value.name for value in test.model.graph.input]
    outputs = [_read_value(value) for value in expected]
    is_coarse = any(isinstance(y, np.ndarray) and y.dtype.name == "bfloat16" for y in outputs)
    return NodeCase(
        name=test.name,
        model=test.model,
        inputs=dict(zip(names, map(_read_value, inputs), strict=True)),
        expected=outputs,
        rtol=max(test.rtol, 2**-6) if is_coarse else test.rtol,  # as in ONNX's own runner
        atol=test.atol,
    )


def _read_value(value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, list):
        return [_read_value(item) for item in value]
    array = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.array(value)
    return array.astype(object) if array.dtype.kind == "U" else array
