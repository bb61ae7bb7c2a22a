"""An interpreter's tensors by index, while our backends run its model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..tflite.reading import Array
from .graphs import Graph, check_type


class Tensors:
    """The methods have the names and the parameters of those of LiteRT's `Interpreter`."""

    def __init__(self, graph: Graph, read_constant: Callable[[int, int], Array]) -> None:
        self.graph = graph
        self._read_constant = read_constant
        self._inputs: dict[int, Array] | None = None
        self._names: dict[int, str] = {}
        self._outputs: dict[int, Array] = {}

    def allocate(self, input_details: list[Any]) -> None:
        """As in LiteRT, this changes nothing unless an input has been resized."""
        old = self._inputs or {}
        shapes = {each["index"]: tuple(each["shape"]) for each in input_details}
        if self._inputs is None or any(old[index].shape != shapes[index] for index in old):
            self._names = {each["index"]: each["name"] for each in input_details}
            self._inputs = {
                each["index"]: np.zeros(each["shape"], each["dtype"]) for each in input_details
            }
            self._outputs = {}
            self.graph.reset_variables()

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        target, value = self._view(tensor_index), np.asarray(value)
        check_type(value, target.dtype, tensor_index, self._names.get(tensor_index, ""))
        if value.shape != target.shape:
            raise ValueError(
                f"Cannot set tensor: Dimension mismatch. Got {value.shape} but expected "
                f"{target.shape} for input {tensor_index}."
            )
        if target.dtype.kind == "S" and self._inputs:  # its strings would be cut to one length
            self._inputs[tensor_index] = value.astype(object)
        else:
            target[...] = value

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        if subgraph_index:
            return self._read_constant(tensor_index, subgraph_index)
        return self._view(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        return lambda: self._view(tensor_index)

    def invoke(self) -> None:
        if self._inputs is None:
            raise RuntimeError("Invoke called on model that is not ready. Call allocate_tensors().")
        results = self.graph.run([self._inputs[index].copy() for index in self.graph.inputs])
        self._outputs = dict(zip(self.graph.outputs, results, strict=True))

    def reset_all_variables(self) -> None:
        self.graph.reset_variables()

    def with_last_shapes(self, details: list[Any]) -> list[Any]:
        """Some shapes are known only after a run, and LiteRT's own object has had none."""
        for each in details:
            if each["index"] in self._outputs:
                each["shape"] = np.array(self._outputs[each["index"]].shape, np.int32)
        return details

    def _view(self, index: int) -> Array:
        if self._inputs is None and index in self.graph.inputs:
            raise ValueError(f"Tensor {index} is unallocated. Call allocate_tensors() first.")
        variables = dict(zip(self.graph.variables, self.graph.state, strict=True))
        for values in (self._inputs or {}, self._outputs, variables):
            if index in values:
                return values[index]
        inner = self.graph.inner_values() if index in self.graph.computed else {}
        return inner[index] if index in inner else self._read_constant(index, 0)
