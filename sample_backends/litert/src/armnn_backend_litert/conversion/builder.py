"""Builds ONNX nodes, and knows the type and the shape of each result at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..origins import Port
from ..tflite.reading import Array
from ..tflite.tensors import Quantization, Shape

_SMALL = 64  # elements of a constant that may be a shape, and that is stored once for all readers

# Arithmetic on sizes and weights is done here where it can be, so that each converter has one
# way for constant and for computed arguments.
_FOLDED: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Equal": np.equal,
    "Where": np.where,
    "Cast": lambda x, to: x.astype(helper.tensor_dtype_to_np_dtype(to)),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Gather": lambda x, indices, axis=0: np.take(x, indices, axis),
    "Reshape": lambda x, shape, allowzero=0: x.reshape(shape),
    "Transpose": lambda x, perm: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
}


class NoOnnxFormError(Exception):
    """This use of an operator cannot be written with ONNX's operators."""


@dataclass(eq=False)
class Value:
    dtype: np.dtype[Any]
    shape: Shape | None
    constant: Array | None = None
    name: str = ""  # a wish, until the model is written
    # If a DequantizeLinear made it: that layer's input, and what it means.
    dequantized_from: "tuple[Value, Quantization] | None" = None
    alias_of: "Value | None" = None  # a constant that is to be read like any other value

    @property
    def sizes(self) -> Shape:
        if self.shape is None:
            raise NoOnnxFormError("the rank of an input is unknown")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.sizes)


Operand: TypeAlias = Value | Array | np.generic | Sequence[int] | float | None


class Body(NamedTuple):
    builder: "Builder"
    inputs: Sequence[Value]
    outputs: Sequence[Value]


@dataclass(eq=False)
class Provenance:
    """What becomes the `Origin` of some nodes, once their values have names."""

    operator: str
    label: str  # what the names of its nodes start with
    subgraph: int
    operators: list[int]
    inputs: dict[Port, Value]
    outputs: dict[Port, Value]
    unread: list[int] = field(default_factory=list)


@dataclass(eq=False)
class Node:
    proto: onnx.NodeProto  # without names or bodies
    inputs: Sequence[Value | None]
    outputs: Sequence[Value]
    bodies: dict[str, Body] = field(default_factory=dict)
    provenance: Provenance | None = None
    input_error: float = 0.0

    def reads(self) -> Iterator[Value]:
        """Yield what the node and its bodies read."""
        yield from filter(None, self.inputs)
        for body in self.bodies.values():
            yield from body.outputs
            for node in body.builder.nodes:
                yield from node.reads()


class Builder:
    """A list of nodes. Call it with an operator's name, inputs and attributes to add one.

    A list of integers becomes an int64 constant, and a number one of the first input's type.
    """

    def __init__(self, opset: int, small_constants: dict[Any, Value] | None = None) -> None:
        self.opset = opset
        self.nodes: list[Node] = []
        self._small_constants = {} if small_constants is None else small_constants

    def __call__(self, op: str, *inputs: Operand, **attributes: Any) -> Value:
        values = self._as_values(inputs)
        if op in _FOLDED and all(value and value.constant is not None for value in values):
            arrays = [value.constant for value in values if value]
            name = values[0].name if values[0] else ""
            return self.constant(_FOLDED[op](*arrays, **attributes), name)
        return self.several(op, 1, *values, **attributes)[0]

    def several(self, op: str, count: int, *inputs: Operand, **attributes: Any) -> list[Value]:
        """Add a node with `count` outputs."""
        values = self._as_values(inputs)
        while values and values[-1] is None:  # engines mishandle an omitted input at the end
            values.pop()
        names = [f"in{position}" if value else "" for position, value in enumerate(values)]
        proto = helper.make_node(op, names, [f"out{n}" for n in range(count)], **attributes)
        outputs = _infer(proto, values, self.opset)
        self.nodes.append(Node(proto, values, outputs))
        return outputs

    def declared(
        self, op: str, inputs: Sequence[Operand], outputs: Sequence[Value], **attributes: Any
    ) -> Node:
        """Add a node whose outputs the caller describes. An attribute may be a `Body`."""
        bodies = {name: value for name, value in attributes.items() if isinstance(value, Body)}
        plain = {name: value for name, value in attributes.items() if name not in bodies}
        proto = helper.make_node(op, [], [], **plain)
        self.nodes.append(Node(proto, self._as_values(inputs), outputs, bodies))
        return self.nodes[-1]

    def child(self) -> "Builder":
        """Return an empty builder for the same model."""
        return Builder(self.opset, self._small_constants)

    def constant(self, values: Any, name: str = "") -> Value:
        array = np.asarray(values)
        value = Value(array.dtype, array.shape, array, name)
        if array.size > _SMALL or array.dtype.hasobject:
            return value
        return self._small_constants.setdefault((array.dtype, array.shape, array.tobytes()), value)

    def cast(self, value: Value, dtype: Any) -> Value:
        if value.dtype == dtype:
            return value
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def size(self, value: Value, axis: int) -> Value:
        """Return the size of an axis, as a vector of one element."""
        axis %= value.rank
        if (known := value.sizes[axis]) is not None:
            return self.constant(np.array([known], np.int64))
        integers = value.dequantized_from[0] if value.dequantized_from else value
        return self("Shape", integers, start=axis, end=axis + 1)

    def vector(self, *parts: Value | int) -> Value:
        """Join numbers and int64 vectors."""
        return self("Concat", *([p] if isinstance(p, int) else p for p in parts), axis=0)

    def reduce(self, op: str, value: Value, axes: Sequence[int], keepdims: bool) -> Value:
        if op == "ReduceSum" or self.opset >= 18:
            return self(op, value, axes, keepdims=int(keepdims))
        return self(op, value, axes=axes, keepdims=int(keepdims))

    def split(self, value: Value, count: int, axis: int) -> list[Value]:
        """Split into equal parts."""
        stated = {"num_outputs": count} if self.opset >= 18 else {}
        return self.several("Split", count, value, axis=axis, **stated)

    def drop_unneeded(self, wanted: Sequence[Value], may_drop: Callable[[Node], bool]) -> None:
        needed, kept = set(wanted), []
        for node in reversed(self.nodes):
            if not (may_drop(node) and needed.isdisjoint(node.outputs)):
                kept.append(node)
                needed.update(node.reads())
        self.nodes = kept[::-1]

    def _as_values(self, operands: Sequence[Operand]) -> list[Value | None]:
        values: list[Value | None] = []
        for operand in operands:
            if operand is None or isinstance(operand, Value):
                values.append(operand)
            elif isinstance(operand, list | tuple):
                values.append(self.constant(np.array(operand, np.int64)))
            elif isinstance(operand, np.ndarray | np.generic):
                values.append(self.constant(operand))
            else:
                like = next(each for each in operands if isinstance(each, Value))
                values.append(self.constant(np.array(operand, like.dtype)))
        return values


@cache
def type_proto(dtype: np.dtype[Any], shape: tuple[int | str | None, ...] | None) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)


def _infer(proto: onnx.NodeProto, inputs: Sequence[Value | None], opset: int) -> list[Value]:
    """Raises ONNX's `InferenceError` if the shapes do not fit each other."""
    given = {name: value for name, value in zip(proto.input, inputs, strict=True) if value}
    known = {
        name: numpy_helper.from_array(value.constant, name)
        for name, value in given.items()
        if value.constant is not None and value.constant.size <= _SMALL and value.dtype == np.int64
    }
    try:
        types = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(proto.op_type, opset),
            proto,
            {name: type_proto(value.dtype, value.shape) for name, value in given.items()},
            known,
            opset_imports=[helper.make_opsetid("", opset)],
        )
    except onnx.checker.ValidationError as error:  # ONNX's operator lacks one of the types
        raise NoOnnxFormError(str(error)) from error
    return [_described(types[name].tensor_type) for name in proto.output]


def _described(found: onnx.TypeProto.Tensor) -> Value:
    sizes = [size.dim_value if size.HasField("dim_value") else None for size in found.shape.dim]
    if any(size is not None and size < 0 for size in sizes):
        raise onnx.shape_inference.InferenceError(f"its result would have the shape {sizes}")
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(found.elem_type))
    return Value(dtype, tuple(sizes) if found.HasField("shape") else None)
