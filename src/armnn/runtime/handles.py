"""The calls that make tensor handles during a run: allocating workloads, and transfers."""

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
from armnn.runtime.memory import Key, Lease, MemoryPlan, MemoryPool
from armnn.runtime.transfers import HOST, HOST_MEMORY

Leases: TypeAlias = Mapping[MemoryPlan, Lease]


class Location(NamedTuple):
    """Where a tensor lives. Only a tensor that the runtime allocates has a key."""

    factory: TensorHandleFactory
    plan: MemoryPlan | None = None  # None in host memory
    key: Key | None = None

    def create(self, leases: Leases, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        size = math.prod(shape) * dtype.itemsize
        buffer, offset = None, 0
        if self.plan and self.key:
            buffer, offset = leases[self.plan].place(self.key, size)
        return self.factory.create_handle(shape, dtype, buffer, offset)


class AllocatingWorkload:
    """Gives a workload its `allocate`, and holds it to what that returned."""

    def __init__(self, workload: Workload, outputs: Sequence[Location], scratch: Location) -> None:
        assert scratch.key
        self.instruction_index = scratch.key[0]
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
                key = (self.instruction_index, next(scratch_numbers))
                location = self.scratch._replace(key=key)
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


class TransferWorkload:
    """Brings a tensor into another factory: in place if that is allowed and works, else copied."""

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
        factory, plan, key = self.source
        if factory is HOST:
            return handle
        is_host_memory = factory.exports == HOST_MEMORY
        exported = host_view(factory, handle) if is_host_memory else factory.export_tensor(handle)
        if exported is not None and plan and key:
            leases[plan].lend(key, exported if is_host_memory else None)
        return exported


def host_view(factory: TensorHandleFactory, handle: Any) -> Array | None:
    """Return an array on the handle's own memory, if the factory can export that to the host."""
    if factory is HOST:
        return handle  # type: ignore[no-any-return]
    if factory.exports != HOST_MEMORY or (exported := factory.export_tensor(handle)) is None:
        return None
    try:
        # A new array, which each further NumPy view of this memory keeps alive.
        return np.from_dlpack(exported)
    except BufferError:  # a type or layout that DLPack cannot describe
        return None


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
