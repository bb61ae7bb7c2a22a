"""Handles on tensors that stay in a worker between runs."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from armnn.backend import TensorHandleFactory
from armnn.ir.graph import Array
from armnn.ir.plan.values import decode_dtype
from armnn.plugins.processes.replies import expect
from armnn.workers.runs import Runs


class WorkerTensor:
    """Stands for a tensor in the worker, or holds one that a fallback has made in the host."""

    __slots__ = ("content", "dtype", "released", "shape")

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], content: Any, released: deque[int]
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.content = content  # what a request carries: an array, or a tuple of the number
        self.released = released

    def __del__(self) -> None:
        # This may run in the middle of anything, so the next request tells the worker.
        if type(self.content) is tuple:
            self.released.append(self.content[0])


class WorkerTensors(TensorHandleFactory):
    """The tensors in one backend's worker."""

    def __init__(self, runs: Runs) -> None:
        self.id = f"{runs.keeper.backend_id} (worker)"
        self._runs = runs
        self._released: deque[int] = deque()

    def create_handle(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], buffer: Any, offset: int
    ) -> WorkerTensor:
        return WorkerTensor(shape, dtype, None, self._released)

    def upload(self, array: Array, handle: WorkerTensor) -> None:
        handle.content = array.copy()

    def download(self, handle: WorkerTensor) -> Array:
        if type(handle.content) is not tuple:
            return np.array(handle.content)

        def read(values: Sequence[Any], notes: Any) -> Array:
            (array,) = values
            return expect(np.ndarray, array)

        return self._runs.ask_between_steps(("download",), [handle.content], read)

    def to_request(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """Return a step's inputs as they are sent, with the tensors to free as one more value."""
        if not self._released and WorkerTensor not in map(type, inputs):
            return inputs
        released = []
        with suppress(IndexError):
            while True:
                released.append(self._released.pop())
        return [*(x.content if type(x) is WorkerTensor else x for x in inputs), tuple(released)]

    def from_answer(self, description: Any) -> WorkerTensor:
        number, dtype, shape = expect(list, description)
        sizes = tuple([expect(int, size) for size in expect(list, shape)])
        content = (expect(int, number),)
        return WorkerTensor(sizes, decode_dtype(expect(str, dtype)), content, self._released)
