"""What one network asks of its device."""

import math
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

import armnn

from .device import Device
from .drivers import is_forked_process, refuse_forked_process

Shape: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Tensor:
    """A dense tensor in device memory, `offset` bytes into its buffer."""

    shape: Shape
    dtype: np.dtype[Any]
    buffer: cl.Buffer
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Argument: TypeAlias = Tensor | int | float | Sequence[int] | None


class Commands(armnn.BackendProfilingContext):
    """Queues one network's kernels and copies, and counts them for the profiler."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._counts: Counter[str] = Counter()
        self._counting = threading.Lock()

    def launch(self, name: str, items: int, *arguments: Argument) -> None:
        """Queue a kernel, whose first parameter is the number of work-items.

        A tensor, or `None` for an absent one, fills a `TENSOR` parameter. A sequence of 4 or 8
        numbers fills an `int4` or an `int8`.
        """
        if items == 0:
            return
        values: list[object] = [np.int32(items)]
        for argument in arguments:
            if isinstance(argument, Tensor):
                values += argument.buffer, np.uint64(argument.offset // argument.dtype.itemsize)
            elif argument is None:
                values += None, np.uint64(0)
            else:
                values.append(
                    np.array(argument, np.float32 if type(argument) is float else np.int32)
                )
        self._begin("kernels_launched", 1)
        self.device.launch(name, items, values)

    def upload(self, array: NDArray[Any], tensor: Tensor) -> None:
        if array.size:
            self._begin("bytes_uploaded", array.nbytes)
            dense = np.ascontiguousarray(array)
            cl.enqueue_copy(self.device.queue, tensor.buffer, dense, dst_offset=tensor.offset)

    def download(self, tensor: Tensor) -> NDArray[Any]:
        array = np.empty(tensor.shape, tensor.dtype)
        if array.size:
            self._begin("bytes_downloaded", array.nbytes)
            cl.enqueue_copy(self.device.queue, array, tensor.buffer, src_offset=tensor.offset)
        return array

    def synchronize(self) -> None:
        if not is_forked_process():  # which has queued nothing, and would wait for ever
            self.device.queue.finish()

    def report_counters(self) -> dict[str, float]:
        with self._counting:
            counts, self._counts = self._counts, Counter()
        return dict(counts)

    def _begin(self, counter: str, amount: int) -> None:
        refuse_forked_process()
        with self._counting:
            self._counts[counter] += amount
