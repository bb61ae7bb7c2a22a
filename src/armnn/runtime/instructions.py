"""One call of a run, and the checks on what it returns."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn.backend import Workload
from armnn.errors import ExecutionError
from armnn.ir.graph import Array, TensorInfo, format_shape
from armnn.ir.graph.tensor import shape_fits
from armnn.runtime.handles import Location
from armnn.runtime.transfers import HOST

# A run keeps its values in a list of slots. These come first.
OMITTED_SLOT = 0  # always holds None
LEASES_SLOT = 1
CANCELLATION_SLOT = 2
FIRST_INPUT_SLOT = 3


class WrongShapeError(ExecutionError):
    """A result lacks the shape that was inferred for it. Either of the two may be wrong."""


class Stranded(NamedTuple):
    """Stands in a slot for a value that could not be moved to a backend's memory."""

    array: Array
    error: Exception


class Operand(NamedTuple):
    """A value in a slot."""

    slot: int
    tensor: TensorInfo
    location: Location

    def on_host(self, values: Sequence[Any]) -> Any:
        value = values[self.slot]
        return value.array if type(value) is Stranded else self.location.factory.download(value)

    def checked(self, value: Any) -> Any:
        """Return a result for this slot, once it is seen to be of the right type and shape."""
        tensor, is_host = self.tensor, self.location.factory is HOST
        if type(value) is not np.ndarray:
            if tensor.kind != "tensor" or (tensor.dtype is None and isinstance(value, list)):
                return value
            if is_host and isinstance(value, np.ndarray | np.generic):
                value = np.asarray(value)
            elif is_host or not hasattr(value, "shape"):
                wanted = "a NumPy array" if is_host else "a tensor handle"
                raise ExecutionError(self._wrong(f"a value of type {type(value).__name__}", wanted))
        if tensor.dtype is not None and value.dtype != tensor.dtype:
            if not (is_host and tensor.dtype.hasobject and value.dtype.kind in "UT"):
                raise ExecutionError(self._wrong(value.dtype, tensor.dtype))
            value = value.astype(object)
        if not shape_fits(value.shape, tensor.shape):
            found = f"the shape {format_shape(value.shape)}"
            raise WrongShapeError(self._wrong(found, format_shape(tensor.shape or ())))
        return value

    def of_any_shape(self) -> "Operand":
        tensor = self.tensor
        if tensor.shape is None:
            return self
        return self._replace(tensor=TensorInfo(tensor.name, tensor.dtype))

    def _wrong(self, found: object, wanted: object) -> str:
        return f"it returned {found} for {self.tensor.name!r}, not {wanted}"


class Instruction:
    """One call: a workload or a crossing."""

    __slots__ = (
        "backend",
        "call",
        "doing",
        "frees",
        "passed",
        "reads",
        "recover",
        "results",
        "watch",
    )

    def __init__(
        self,
        backend: str,
        doing: str,
        call: Workload,
        reads: Sequence[int],
        results: Sequence[Operand | None],
    ) -> None:
        self.backend = backend
        self.doing = doing  # completes "Backend X failed ..."
        self.call = call
        self.reads = tuple(reads)
        self.results = results
        self.frees: list[int] = []
        # By slot, the type and shape of the last array, since its like needs no second look.
        self.passed: dict[int, tuple[object, object]] = {}
        # Given the error, what the call returned and the slots, it fills the results or raises.
        self.recover: Callable[[Instruction, Exception, Any, list[Any]], None] | None = None
        self.watch: Callable[[list[Any]], None] | None = None  # shows the slots to the observers

    def store(self, result: Any, values: list[Any]) -> None:
        results, passed = self.results, self.passed
        if type(result) is np.ndarray:
            result = (result,)
        if type(result) is not tuple or len(result) != len(results):
            result = self.unpack(result)
        for operand, value in zip(results, result):  # noqa: B905  (checked above, and quicker)
            if operand is None:
                continue
            slot = operand.slot
            look = (value.dtype, value.shape) if type(value) is np.ndarray else ()
            if passed.get(slot) == look:
                values[slot] = value
            else:
                values[slot] = checked = operand.checked(value)
                if look and checked is value:
                    passed[slot] = look

    def unpack(self, result: Any) -> Sequence[Any]:
        """Return what the call returned as one value for each result."""
        only = self.results[0] if len(self.results) == 1 else None
        # A list is the outputs, unless the one output may itself be a sequence.
        is_outputs = isinstance(result, list) and (only is None or only.tensor.dtype is not None)
        # A named tuple may be one handle.
        if not (is_outputs or isinstance(result, tuple)) or hasattr(result, "dtype"):
            result = (result,)
        if len(result) != len(self.results):
            raise ExecutionError(f"it returned {len(result)} outputs, not {len(self.results)}")
        return result  # type: ignore[no-any-return]
