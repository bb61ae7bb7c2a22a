"""Follows a shape that is known only in part, such as [batch, 128, 384], through its arithmetic."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from armnn.backend import Workload
from armnn.ir.graph import Array, Node, TensorInfo
from armnn.ir.graph.tensor import Shape

# These move the elements of their first input, or of all inputs, as the others say.
_MOVING = ("Concat", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze")
_ELEMENTWISE = ("Add", "Cast", "Div", "Equal", "Max", "Min", "Mod", "Mul", "Sub", "Where")


class Sizes:
    """Keeps for each such value an array with a made-up 1 for each unknown size, and a mask."""

    def __init__(self, known: Mapping[str, Array]) -> None:
        self._known = known
        self._partial: dict[str, tuple[Array, Array]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._partial

    def follows(self, node: Node) -> bool:
        """Tell whether `compute` can learn something of the node's result."""
        if node.domain:
            return False
        if node.op in ("Shape", "Size"):
            return node.reads[0].shape is not None
        if node.op not in _MOVING and node.op not in _ELEMENTWISE:
            return False
        data = node.inputs[: self._count_data(node)]
        return all(
            tensor.name in self._known or (tensor.name in self._partial and tensor in data)
            for tensor in node.reads
        ) and not any(t and t.name in self._partial for t in node.inputs[len(data) :])

    def compute(self, node: Node, workload: Workload) -> Array | None:
        """Return the node's result if all of it is known. Otherwise note which part is."""
        if node.op in ("Shape", "Size"):
            value, is_known = _measure(node)
        else:
            values, masks = zip(*map(self._with_mask, node.inputs), strict=True)
            value, count = np.asarray(workload(*values)), self._count_data(node)
            if node.op in _MOVING:
                is_known = np.asarray(workload(*masks[:count], *values[count:]))
            else:
                is_known = np.broadcast_to(reduce(np.logical_and, masks), value.shape)
        if is_known.all():
            return value
        self._partial |= {tensor.name: (value, is_known) for tensor in node.outputs if tensor}
        return None

    def shape_of_result(self, node: Node) -> Shape:
        """Return the sizes that the node's result gets from a shape that is known in part."""
        # A smaller number than this may stand for a size of the first input.
        least = {"ConstantOfShape": 0, "Reshape": 1, "Expand": 2}.get(node.op)
        operand = node.inputs[-1] if node.inputs else None
        if least is None or node.domain or not operand or operand.name not in self._partial:
            return None
        sizes, are_known = (array.reshape(-1).tolist() for array in self._partial[operand.name])
        shape = [n if ok and n >= least else None for n, ok in zip(sizes, are_known, strict=True)]
        if node.op == "Expand":
            if (broadcast := node.reads[0].shape) is None:
                return None
            shape = [None] * (len(broadcast) - len(shape)) + shape
        return tuple(shape)

    def _with_mask(self, tensor: TensorInfo | None) -> tuple[Array | None, Array | None]:
        if tensor is None:
            return None, None
        if tensor.name in self._partial:
            return self._partial[tensor.name]
        value = self._known[tensor.name]
        return value, np.broadcast_to(True, value.shape)

    @staticmethod
    def _count_data(node: Node) -> int:
        return 1 if node.op in _MOVING and node.op != "Concat" else len(node.inputs)


def _measure(node: Node) -> tuple[Array, Array]:
    shape = (node.reads[0].shape or ())[node.attributes.get("start") : node.attributes.get("end")]
    sizes = np.array([size if isinstance(size, int) else 1 for size in shape], np.int64)
    are_known = np.array([isinstance(size, int) for size in shape], bool)
    if node.op == "Size":
        return np.asarray(sizes.prod()), np.asarray(are_known.all())
    return sizes, are_known
