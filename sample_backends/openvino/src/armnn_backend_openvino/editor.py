"""Adds nodes to an ONNX graph, among them those that check its values while it runs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from .ranges import Range

# Inputs that a model gains if a node reads them. `Contract` describes them.
RANDOM_SHIFT = "armnn.openvino/random_shift"
LOOP_SWITCH = "armnn.openvino/loop_switch"


def all_onnx_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Yield the graph's nodes, and those of its bodies."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_onnx_nodes(attribute.g)


class Editor:
    """Collects the nodes of one graph, in running order."""

    def __init__(self, names: Iterator[str]) -> None:
        self.names = names
        self.nodes: list[onnx.NodeProto] = []
        self._checked: dict[tuple[np.dtype[Any], Range], dict[str, None]] = {}
        self._flags: list[str] = []
        self._made: dict[bytes, str] = {}

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        """Return the result of a node. One that is asked for twice is added once."""
        node = helper.make_node(op, inputs, [], **attributes)
        key = node.SerializeToString()
        if key not in self._made:
            self._made[key] = next(self.names)
            node.output.append(self._made[key])
            self.nodes.append(node)
        return self._made[key]

    def add_like(self, node: onnx.NodeProto, *inputs: str, op: str = "") -> str:
        """Return the result of a node with the same attributes and, by default, operator."""
        name = next(self.names)
        self.nodes.append(helper.make_node(op or node.op_type, inputs, [name]))
        self.nodes[-1].attribute.extend(node.attribute)
        return name

    def redefine(self, name: str, make: Callable[[str], str]) -> None:
        """Let the later readers of a value get what `make` adds behind it."""
        producer = next(node for node in reversed(self.nodes) if name in node.output)
        raw = producer.output[list(producer.output).index(name)] = next(self.names)
        self.nodes.append(helper.make_node("Identity", [make(raw)], [name]))

    def fence(self, name: str, dtype: DTypeLike | None = None) -> str:
        """Return the same value, behind a node that none of OpenVINO's fusions looks through."""
        return self.add("And" if dtype == np.bool_ else "Max", name, name)

    def magnitude(self, name: str) -> str:
        """A bare Abs may be moved in front of a Concat, for all of that one's readers."""
        return self.add("Abs", self.fence(name))

    def hold(self, name: str, dtype: DTypeLike | None) -> str:
        """Return the same value, whose memory OpenVINO keeps while it prepares later nodes."""
        # OpenVINO prepares nodes in batches, and ends a batch where a shape depends on values.
        return self.fence(self.add("Expand", name, self.fence(self.add("Shape", name))), dtype)

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.int64) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.asarray(value, dtype)))

    def number(self, value: float) -> str:
        return self.constant(value, np.float32)

    def cast(self, name: str, dtype: DTypeLike | None) -> str:
        return self.add("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def flatten(self, name: str) -> str:
        return self.add("Reshape", name, self.constant([-1]))

    def sizes(self, name: str, axes: Sequence[int]) -> str:
        return self.add("Gather", self.add("Shape", name), self.constant(axes))

    def require(self, name: str, dtype: DTypeLike, limits: Range, *, is_flat: bool = False) -> None:
        """Let a run count only if all these values lie within the limits."""
        flat = name if is_flat else self.flatten(name)
        self._checked.setdefault((np.dtype(dtype), limits), {})[flat] = None

    def require_flag(self, name: str) -> None:
        """Let a run count only if a body's check flag is 1."""
        self._flags.append(name)

    @property
    def has_checks(self) -> bool:
        return bool(self._checked or self._flags)

    def store(self, graph: onnx.GraphProto) -> None:
        """Replace the graph's nodes with these."""
        edited = onnx.GraphProto(node=self.nodes)
        del graph.node[:]
        graph.node.extend(edited.node)

    def check_flag(self) -> str:
        """Return a float32 [1] that is 1 if every check holds, else 0."""
        # Values with the same limits are checked together, since each node costs microseconds.
        passed = [self.constant([1], np.float32), *self._flags]
        for (dtype, limits), names in self._checked.items():
            values = self.add("Concat", *names, axis=0)
            above = self.add("LessOrEqual", self.constant(limits.low, dtype), values)
            below = self.add("LessOrEqual", values, self.constant(limits.high, dtype))
            passed.append(self.cast(self.add("And", above, below), np.float32))
        return self.add("ReduceMin", self.add("Concat", *passed, axis=0))
