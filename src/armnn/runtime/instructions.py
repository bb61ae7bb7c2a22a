"""One call of a run, and the checks on what it returns."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from armnn.backend import Workload
from armnn.errors import ExecutionError
from armnn.ir.graph import TensorInfo, format_shape
from armnn.ir.graph.tensor import shape_fits
from armnn.runtime.handles import Location
from armnn.runtime.steps import LoadedStep, Stranded
from armnn.runtime.transfers import HOST

# A run keeps its values in a list of slots. These come first.
OMITTED_SLOT = 0  # always holds None
LEASES_SLOT = 1
RUN_SLOT = 2
FIRST_INPUT_SLOT = 3


class WrongTypeError(ExecutionError):
    """A result lacks the element type or the shape that its value has in the graph."""

    def __init__(self, text: str, value_name: str = "") -> None:
        super().__init__(text)
        self.value_name = value_name


class WrongShapeError(WrongTypeError):
    """A result lacks the shape that was inferred for it. Either of the two may be wrong."""

    returned: Any = None  # all that the workload returned


class Operand(NamedTuple):
    """A value in a slot."""

    slot: int
    tensor: TensorInfo
    location: Location

    def on_host(self, values: Sequence[Any]) -> Any:
        value = values[self.slot]
        return value.array if type(value) is Stranded else self.location.factory.download(value)

    def checked(self, value: Any) -> Any:
        """Return a result for this slot, after checking its type and shape."""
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
                raise WrongTypeError(self._wrong(value.dtype, tensor.dtype), tensor.name)
            value = value.astype(object)
        if not shape_fits(value.shape, tensor.shape):
            found = f"the shape {format_shape(value.shape)}"
            raise WrongShapeError(self._wrong(found, format_shape(tensor.shape or ())), tensor.name)
        return value

    def of_any_shape(self) -> "Operand":
        tensor = self.tensor
        if tensor.shape is None:
            return self
        return self._replace(tensor=TensorInfo(tensor.name, tensor.dtype))

    def _wrong(self, found: object, wanted: object) -> str:
        return f"it returned {found} for {self.tensor.name!r}, not {wanted}"


def slot_reader(slots: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """Return the fastest function that takes these slots' values from a run's list."""
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


class Instruction:
    """One call of a run: a step's workload, or a transfer."""

    __slots__ = (
        "_checked",
        "_read_arguments",
        "backend",
        "call",
        "doing",
        "frees",
        "inputs",
        "may_import",
        "reads",
        "results",
        "step",
    )

    def __init__(
        self,
        backend: str,
        doing: str,
        call: Workload,
        reads: Sequence[int],
        inputs: Sequence[Operand],
        results: Sequence[Operand | None],
        step: LoadedStep | None = None,
    ) -> None:
        self.backend = backend
        self.doing = doing  # completes "Backend X failed ..."
        self.call = call
        self.reads = tuple(reads)  # the slots of all arguments
        self._read_arguments = slot_reader(reads)
        self.inputs = inputs  # the arguments that are tensors and not constant
        self.results = results
        self.step = step  # None for a transfer
        self.may_import = False  # whether a transfer tries to share the memory
        self.frees: list[int] = []
        # By slot, the type and shape of the last array that passed, which need no second check.
        self._checked: dict[int, tuple[object, object]] = {}

    def execute(self, values: list[Any]) -> None:
        """Make the call, and put its results into their slots."""
        self.store(self.call(*self._read_arguments(values)), values)

    def store(self, returned: Any, values: list[Any]) -> None:
        results, checked = self.results, self._checked
        if type(returned) is np.ndarray:
            returned = (returned,)
        if type(returned) is not tuple or len(returned) != len(results):
            returned = self.unpack(returned)
        for operand, value in zip(results, returned):  # noqa: B905  (checked above, and faster)
            if operand is None:
                continue
            slot = operand.slot
            signature = (value.dtype, value.shape) if type(value) is np.ndarray else ()
            if checked.get(slot) == signature:
                values[slot] = value
                continue
            try:
                values[slot] = operand.checked(value)
            except WrongShapeError as error:
                error.returned = returned
                raise
            if signature and values[slot] is value:
                checked[slot] = signature

    def accept_any_shape(self) -> None:
        """Stop checking the results' shapes, because the inferred ones were wrong."""
        self.results = [result and result.of_any_shape() for result in self.results]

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


Execute: TypeAlias = Callable[[Instruction, list[Any]], None]
"""`Instruction.execute`, or a wrapper around it that profiles, observes or checks the call."""


def accepting_any_shape(execute: Execute) -> Execute:
    """Wrap the calls so that a result of an unexpected shape passes, for the caller to judge."""

    def execute_leniently(instruction: Instruction, values: list[Any]) -> None:
        try:
            execute(instruction, values)
        except WrongShapeError as error:
            instruction.accept_any_shape()
            instruction.store(error.returned, values)

    return execute_leniently
