"""Collects the layers that a recipe asks for, and turns them into a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper, numpy_helper, shape_inference

from armnn.ir.graph import Array
from armnn.testing.generation.draw import Draw


@dataclass(frozen=True)
class GivenTensor:
    """A value that comes from outside the layers."""

    value: Array
    is_constant: bool
    is_data: bool  # as against a shape, axes or the like, which the other inputs must fit


@dataclass(frozen=True)
class _Signature:
    attributes: frozenset[str]
    inputs: tuple[str, ...]


@cache
def _signature(op: str, opset: int) -> _Signature:
    schema = defs.get_schema(op, opset)
    return _Signature(frozenset(schema.attributes), tuple(each.name for each in schema.inputs))


class Sketch(Draw):
    """A draw that builds a model. `op` is the operator of the next layer."""

    def __init__(
        self, seed: str, turn: int, replayed: Sequence[int] | None, values_seed: int
    ) -> None:
        super().__init__(seed, turn, replayed, values_seed)
        self.op = ""
        self.operands: dict[str, GivenTensor] = {}
        self.outputs: list[str] = []
        self._nodes: list[onnx.NodeProto] = []
        # Backends claim by both of these.
        self._constants = self.choice(["all but the first"] * 2 + ["none", "any"])
        self._symbolic_axes = self.choice([0, 0, 0, 1, 99])

    def offers(self, name: str) -> bool:
        """Tell whether the operator has an attribute or input of that name in this opset."""
        signature = _signature(self.op, self.opset)
        return name in signature.attributes or name in signature.inputs

    def layer(self, *data: Array | str | None, outputs: int = 1, **parameters: Any) -> str:
        """Add a layer on new tensors or on earlier results, and return its first result.

        Each parameter becomes an attribute or an input, as the opset has it. It is left out if it
        is `None`, or if the opset has neither.
        """
        signature = _signature(self.op, self.opset)
        inputs = [self.operand(each) if isinstance(each, np.ndarray) else each for each in data]
        for name in signature.inputs[len(inputs) :]:
            value = parameters.get(name)
            if isinstance(value, list | tuple | int):
                value = np.array(value, np.int64)
            inputs.append(None if value is None else self.operand(value, is_data=False))
        while not inputs[-1]:
            inputs.pop()
        attributes: dict[str, Any] = {
            name: value.astype(float).tolist() if isinstance(value, np.ndarray) else value
            for name, value in parameters.items()
            if name in signature.attributes and value is not None
        }
        results = [f"y{len(self.outputs) + index}" for index in range(outputs)]
        names = [name or "" for name in inputs]
        label = f"{self.op.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(self.op, names, results, label, **attributes))
        self.outputs += results
        return results[0]

    def operand(self, value: Array, *, is_data: bool = True) -> str:
        """Add a tensor, as a constant or as an input of the model, and return its name."""
        if self._constants == "any":
            is_constant = self.chance(0.5 if self.operands else 0.2)
        else:
            is_constant = self._constants != "none" and bool(self.operands)
        name = f"x{len(self.operands)}"
        self.operands[name] = GivenTensor(value, is_constant, is_data)
        return name

    @property
    def inputs(self) -> dict[str, Array]:
        return {name: each.value for name, each in self.operands.items() if not each.is_constant}

    @property
    def is_symbolic(self) -> bool:
        return self._symbolic_axes > 0

    def take_weights(self, others: Mapping[str, GivenTensor]) -> None:
        """Use another sketch's constant data, where it has the same shape."""
        for name, operand in self.operands.items():
            other = others.get(name, operand)
            if operand.is_constant and operand.is_data and other.value.shape == operand.value.shape:
                self.operands[name] = other

    def to_model(self) -> onnx.ModelProto:
        graph = helper.make_graph(
            self._nodes,
            "generated",
            [self._declare(name) for name in self.inputs],
            [helper.make_empty_tensor_value_info(name) for name in self.outputs],
            [
                numpy_helper.from_array(operand.value, name)
                for name, operand in self.operands.items()
                if operand.is_constant
            ],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        ir_version = max(7, helper.find_min_ir_version_for(opsets))
        model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
        model = shape_inference.infer_shapes(model)
        model.graph.ClearField("value_info")
        return model

    def _declare(self, name: str) -> onnx.ValueInfoProto:
        operand = self.operands[name]
        symbolic = self._symbolic_axes if operand.is_data else 0
        shape = [
            f"{name}_{axis}" if axis < symbolic else size
            for axis, size in enumerate(operand.value.shape)
        ]
        element_type = helper.np_dtype_to_tensor_dtype(operand.value.dtype)
        return helper.make_tensor_value_info(name, element_type, shape)
