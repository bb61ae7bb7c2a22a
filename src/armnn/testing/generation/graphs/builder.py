"""Grows a graph layer by layer, and knows the shape of each value in each of several runs."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias, TypeVar

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import defs, helper, numpy_helper, shape_inference

from armnn.ir.graph import Array
from armnn.testing.generation.draw import Draw, MisfitError, Shape

_T = TypeVar("_T")
Shapes: TypeAlias = tuple[Shape, ...]
"""One shape for each run."""

RUNS = 3
FLOAT = np.dtype(np.float32)

_MOST_ELEMENTS = 20_000
_MOST_AXES = 6
_ATTEMPTS = 20
# Of the other operators, ONNX does not say what they make of no element at all.
_DEFINED_ON_NOTHING = frozenset({"Concat", "Gemm", "MatMul", "ReduceSum", "Shape", "Size"})


def require(condition: object) -> None:
    if not condition:
        raise MisfitError


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    dtype: np.dtype[Any]
    shapes: Shapes

    @property
    def rank(self) -> int:
        return len(self.shapes[0])

    def sizes(self, axis: int) -> list[int]:
        """Return the length of an axis in each run."""
        require(-self.rank <= axis < self.rank)
        return [shape[axis] for shape in self.shapes]

    def is_fixed(self, axis: int) -> bool:
        return len(set(self.sizes(axis))) == 1

    def size(self, axis: int) -> int:
        """Return the length of an axis that is the same in all runs, as a weight needs it."""
        require(self.is_fixed(axis))
        return self.shapes[0][axis]

    def declare(self, shape: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
        """Return its type and rank, or the given shape, as a graph's input or output states it."""
        element_type = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, element_type, shape or [None] * self.rank)


LayerInput: TypeAlias = Value | Array | float | None
Block: TypeAlias = Callable[["GraphBuilder", Value], Value]
"""Writes a few layers on a float32 value, and returns their float32 result."""

BLOCKS: list[Block] = []


def block(weight: int) -> Callable[[Block], Block]:
    """Register a block. The larger its weight, the more often it is drawn."""

    def register(write: Block) -> Block:
        BLOCKS.extend([write] * weight)
        return write

    return register


@dataclass
class Scope:
    """The main graph, a body or a function."""

    nodes: list[onnx.NodeProto] = field(default_factory=list)
    readable: list[Value] = field(default_factory=list)  # float32 values for later layers


class GraphBuilder(Draw):
    """A draw that builds a graph. Any method may raise `MisfitError`, which `attempt` undoes."""

    def __init__(
        self, seed: str, replayed: Sequence[int] | None = None, avoided: Collection[str] = ()
    ) -> None:
        super().__init__(seed, 0, replayed, 0)
        self.style = "uniform"
        self.opset = self.choice([17, 17, 17, 18, 18, 13, 20, 21, 23, 11])
        self.is_symbolic = self.chance(0.5)
        self.scopes = [Scope()]
        self.values: dict[str, Value] = {}
        self.constants: dict[str, Array] = {}
        self.initializers: set[str] = set()
        self.feeds: dict[str, list[Array]] = {}  # each input's value in each run
        self.functions: list[onnx.FunctionProto] = []
        self.exposed: set[str] = set()  # outputs of the model, even if a layer reads them
        self.layer_count = 0
        self._avoided = avoided
        self._numbers = count()
        self._shared: dict[object, Value] = {}
        # Few different lengths, so that a layer on the wrong axis often still fits.
        self._lengths = [self.choice([4, 2, 3, 5, 6, 8]), self.choice([4, 2, 3, 8, 9, 16, 17])]

    def usually(self, usual: _T, *others: _T) -> _T:
        """Return what an engine's pattern expects, or now and then a near miss."""
        return self.choice(others) if self.chance(0.2) else usual

    def length(self) -> int:
        return self.choice(self._lengths) if self.chance(0.9) else 1

    def some_axis(self, x: Value) -> int:
        require(x.rank)
        return self.axis(x.rank)

    def some_axes(self, x: Value) -> list[int]:
        require(x.rank)
        return self.axes(x.rank)[: self.choice([1, 1, 2, 5])]

    def new_value(self, dtype: DTypeLike, shapes: Shapes, prefix: str = "v") -> Value:
        value = Value(f"{prefix}{next(self._numbers)}", np.dtype(dtype), shapes)
        self.values[value.name] = value
        return value

    def input(self, arrays: Sequence[Array]) -> Value:
        """Add an input of the model, with its value in each run."""
        value = self.new_value(arrays[0].dtype, tuple(array.shape for array in arrays), "x")
        self.feeds[value.name] = list(arrays)
        return value

    def random_input(self, shapes: Shapes) -> Value:
        return self.input([self.tensor(shape, -2, 2) for shape in shapes])

    def constant(self, data: Any, dtype: DTypeLike | None = None) -> Value:
        """Add an initializer or a `Constant`. Equal small ones are often shared, as in exports."""
        array = np.asarray(data, dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key in self._shared and self.chance():
            return self._shared[key]
        value = self.new_value(array.dtype, (array.shape,) * RUNS, "c")
        self.constants[value.name] = array
        if self.chance(0.15 if len(self.scopes) == 1 else 0.5):
            tensor = numpy_helper.from_array(array)
            self.scopes[-1].nodes.append(
                helper.make_node("Constant", [], [value.name], value=tensor)
            )
        else:
            self.initializers.add(value.name)
            self._shared[key] = value
        return value

    def weights(self, shape: Sequence[int], low: float = -1, high: float = 1) -> Value:
        """Add random numbers, as a constant or now and then as an input."""
        if self.chance(0.07):
            return self.input([self.tensor(tuple(shape), low, high) for _ in range(RUNS)])
        return self.constant(self.tensor(tuple(shape), low, high))

    def layer(self, op: str, *inputs: LayerInput, **parameters: Any) -> Value:
        """Add a layer and return its first result. See `layers`."""
        return self.layers(op, *inputs, **parameters)[0]

    def layers(
        self,
        op: str,
        *inputs: LayerInput,
        outputs: int = 1,
        result: Shapes | None = None,
        **parameters: Any,
    ) -> list[Value]:
        """Add a layer and return its results.

        Each parameter becomes an attribute or a constant input, as the opset has it, unless it is
        `None`. `result` gives the shapes that ONNX cannot infer, of a result of the inputs' type.
        """
        require(defs.has(op, self.opset))
        schema = defs.get_schema(op, self.opset)
        require(not schema.deprecated)
        given = {name: value for name, value in parameters.items() if value is not None}
        later = [given.pop(formal.name, None) for formal in schema.inputs[len(inputs) :]]
        operands = [self._as_value(each) for each in (*inputs, *later)]
        while operands[-1] is None:
            operands.pop()
        require(set(given) <= set(schema.attributes))
        names = [operand.name if operand else "" for operand in operands]
        node = helper.make_node(op, names, [f"y{index}" for index in range(outputs)], **given)
        present = [operand for operand in operands if operand]
        types = [(present[0].dtype, result)] if result else self._infer(schema, node, present)
        for _, shapes in types:
            for before, after in zip(present[0].shapes, shapes, strict=True):
                require(0 not in before or 0 in after or op in _DEFINED_ON_NOTHING)
        return self.add(node, types)

    def add(self, node: onnx.NodeProto, types: Sequence[tuple[DTypeLike, Shapes]]) -> list[Value]:
        """Add a node, and give it a name and outputs of these types and shapes."""
        require(node.op_type not in self._avoided)
        for shape in (shape for _, shapes in types for shape in shapes):
            require(math.prod(shape) <= _MOST_ELEMENTS and len(shape) <= _MOST_AXES)
        results = [self.new_value(dtype, shapes) for dtype, shapes in types]
        node.output[:] = [value.name for value in results]
        node.name = f"{node.op_type.lower()}_{results[0].name}"
        self.scopes[-1].nodes.append(node)
        self.scopes[-1].readable += [value for value in results if value.dtype == FLOAT]
        self.layer_count += 1
        return results

    def earlier(self, fits: Callable[[Value], bool] = lambda value: True) -> Value:
        """Return a value of this scope or of one around it, which so gets another reader."""
        values = [value for scope in self.scopes for value in scope.readable if fits(value)]
        require(values)
        return self.choice(values)

    @contextmanager
    def scope(self) -> Iterator[Scope]:
        """Collect the layers of a body or a function."""
        self.scopes.append(Scope())
        try:
            yield self.scopes[-1]
        finally:
            self.scopes.pop()

    def attempt(self, write: Callable[[], _T], attempts: int = _ATTEMPTS) -> _T:
        """Call `write` until its layers fit, and take back those that do not."""
        scope = self.scopes[-1]
        nodes, readable, layer_count = len(scope.nodes), len(scope.readable), self.layer_count
        for _ in range(attempts):
            try:
                return write()
            except MisfitError:
                del scope.nodes[nodes:], scope.readable[readable:]
                self.layer_count = layer_count
        raise MisfitError

    def _as_value(self, operand: LayerInput | list[int]) -> Value | None:
        if operand is None or isinstance(operand, Value):
            return operand
        if isinstance(operand, np.ndarray):
            return self.constant(operand)
        return self.constant(operand, FLOAT if isinstance(operand, float) else np.int64)

    def _infer(
        self, schema: defs.OpSchema, node: onnx.NodeProto, operands: Sequence[Value]
    ) -> list[tuple[np.dtype[Any], Shapes]]:
        data = {
            name: numpy_helper.from_array(self.constants[name])
            for name in node.input
            if name in self.constants and self.constants[name].size <= 2 * _MOST_AXES
        }
        runs = list(zip(*(operand.shapes for operand in operands), strict=True))
        inferred = {}
        for shapes in set(runs):
            types = {
                each.name: helper.make_tensor_type_proto(
                    helper.np_dtype_to_tensor_dtype(each.dtype), shape
                )
                for each, shape in zip(operands, shapes, strict=True)
            }
            try:
                inferred[shapes] = shape_inference.infer_node_outputs(schema, node, types, data)
            except (shape_inference.InferenceError, onnx.checker.ValidationError) as error:
                raise MisfitError from error
        results = []
        for name in node.output:
            require(all(name in each for each in inferred.values()))
            tensors = [inferred[shapes][name].tensor_type for shapes in runs]
            dtype = helper.tensor_dtype_to_np_dtype(tensors[0].elem_type)
            results.append((dtype, tuple(map(_known_shape, tensors))))
        return results


def _known_shape(tensor: onnx.TypeProto.Tensor) -> Shape:
    sizes = tuple(dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim)
    require(tensor.HasField("shape") and min(sizes, default=0) >= 0)
    return sizes
