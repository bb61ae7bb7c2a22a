"""The calls that make tensor handles during a run: allocating workloads, and crossings."""

import math
import operator
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from armnn.backend import TensorHandleFactory, Workload
from armnn.errors import ExecutionError
from armnn.ir.graph import Array
from armnn.runtime.memory import Key, Lease, MemoryPool
from armnn.runtime.transfers import HOST, HOST_MEMORY

Leases: TypeAlias = Mapping[MemoryPool, Lease]


class Location(NamedTuple):
    """Where a tensor lives. Only a tensor that the runtime allocates has a pool."""

    factory: TensorHandleFactory
    pool: MemoryPool | None = None
    key: Key = (0, 0)

    def create(self, leases: Leases, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        size = math.prod(shape) * dtype.itemsize
        buffer, offset = leases[self.pool].place(self.key, size) if self.pool else (None, 0)
        return self.factory.create_handle(shape, dtype, buffer, offset)


class AllocatingWorkload:
    """Gives a workload its `allocate`, and holds it to what that returned."""

    def __init__(self, workload: Workload, outputs: Sequence[Location], scratch: Location) -> None:
        self.workload = workload
        self.outputs = outputs
        self.scratch = scratch

    def __call__(self, leases: Leases, *inputs: Any) -> Any:
        given: dict[int, Any] = {}
        scratch_numbers = count(-1, -1)

        def allocate(shape: Sequence[int], dtype: DTypeLike, *, output: int | None = 0) -> Any:
            if output in given:
                raise ExecutionError(
                    f"it allocated output {output} twice; pass output=1 for the second output, "
                    "or output=None for scratch memory"
                )
            if output is not None and 0 <= output < len(self.outputs):
                location = self.outputs[output]
            else:
                key = (self.scratch.key[0], next(scratch_numbers))
                location = Location(self.scratch.factory, self.scratch.pool, key)
            handle = location.create(leases, tuple(map(operator.index, shape)), np.dtype(dtype))
            if output is not None:
                given[output] = handle
            return handle

        result = self.workload(*inputs, allocate=allocate)
        is_several = isinstance(result, tuple | list) and not hasattr(result, "dtype")
        # Any other handle might lie in memory that the layout gives to a later tensor.
        for index, handle in enumerate(result if is_several else [result]):
            if handle is not None and handle is not given.get(index):
                raise ExecutionError(
                    f"its output {index} is not the handle from allocate(..., output={index})"
                )
        return result


class Crossing:
    """Brings a tensor into another factory: in place if it may and can, else by a copy."""

    def __init__(self, source: Location, destination: Location, may_import: bool) -> None:
        self.source = source
        self.destination = destination
        self.may_import = may_import

    def __call__(self, leases: Leases, handle: Any) -> Any:
        if self.may_import and (shared := self._export(leases, handle)) is not None:
            imported = self.destination.factory.import_tensor(shared)
            if imported is not None:
                return imported
        array = self.source.factory.download(handle)
        if self.destination.factory is HOST:
            return array
        copy = self.destination.create(leases, array.shape, array.dtype)
        self.destination.factory.upload(array, copy)
        return copy

    def _export(self, leases: Leases, handle: Any) -> Any | None:
        factory, pool = self.source.factory, self.source.pool
        if factory is HOST:
            return handle
        exported = factory.export_tensor(handle)
        view = None
        if exported is not None and factory.exports == HOST_MEMORY:
            try:
                # A new array, which each further NumPy view of this memory keeps alive.
                exported = view = np.from_dlpack(exported)
            except BufferError:  # a type or layout that DLPack cannot describe
                return None
        if exported is not None and pool:
            leases[pool].lend(self.source.key, view)
        return exported


def load_constant(
    array: Array, factory: TensorHandleFactory, pool: MemoryPool | None, may_import: bool
) -> Any:
    """Return a handle on a weight, which lasts until the network is unloaded."""
    if pool is None:
        return array
    handle = factory.import_tensor(array) if may_import else None
    if handle is None:
        handle = factory.create_handle(array.shape, array.dtype, pool.take(array.nbytes), 0)
        factory.upload(array, handle)
    return handle
