"""Hands over the outputs that lie in a backend's memory, without a copy where that is safe.

A workload that finds its own memory may return a view of one of its inputs. So each such output
comes with its *bases*: the values whose memory it may share, and which change after the run.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn.ir.graph import Array
from armnn.runtime.device_tensors import DeviceTensor, KeptTensors, OnDevice
from armnn.runtime.failures import blaming
from armnn.runtime.handles import Leases, host_view
from armnn.runtime.instructions import LEASES_SLOT, Operand
from armnn.runtime.memory import Allocation
from armnn.runtime.steps import Stranded
from armnn.runtime.transfers import HOST_MEMORY

# A kept tensor holds the buffers of its bases, and so a loop's state holds more after each run.
# Past these limits, one transfer through the host frees them.
_MOST_BUFFERS_HELD = 1024
_MOST_SPARE_BYTES, _MOST_TIMES_OWN_SIZE = 2**20, 8


@dataclass(frozen=True)
class ExportOutput:
    """The transfer of an output whose factory exports host memory."""

    output: Operand
    bases: Sequence[Operand]

    def __call__(self, leases: Leases, handle: Any, *bases: Any) -> Array:
        factory = self.output.location.factory
        if (view := host_view(factory, handle)) is None:
            return factory.download(handle)
        # In a broadcast view, the caller could not change one element alone.
        is_broadcast = 0 in view.strides and not view.flags.c_contiguous
        is_shared = is_broadcast or _may_overlap(view, self.bases, bases)
        return view.copy() if is_shared or not _has_lasting_memory(self.output) else view


@dataclass(frozen=True)
class KeepOutput:
    """Makes a `DeviceTensor` of an output, at the end of a run."""

    backend: str
    output: Operand
    bases: Sequence[Operand]

    def __call__(
        self, values: Sequence[Any], kept: KeptTensors, fed: Mapping[int, OnDevice]
    ) -> DeviceTensor:
        """`fed` has the inputs that came as device tensors, by slot."""
        with blaming(self.backend, f"to keep {self.output.tensor.name!r}"):
            if storage := self._on_device(values, kept, fed):
                return kept.add(self.backend, storage)
            return DeviceTensor(self.backend, np.array(self.output.on_host(values)))

    def _on_device(
        self, values: Sequence[Any], kept: KeptTensors, fed: Mapping[int, OnDevice]
    ) -> OnDevice | None:
        handle, factory = values[self.output.slot], self.output.location.factory
        if type(handle) is Stranded:
            return None
        bases = self.bases
        if bases and factory.exports == HOST_MEMORY:
            view = host_view(factory, handle)
            if view is None or _may_overlap(view, bases, [values[base.slot] for base in bases]):
                return None
            bases = ()
        allocations: set[Allocation] = set()
        for slot, _, (_, plan, key) in (self.output, *bases):
            if slot in fed:
                allocations.update(fed[slot].allocations)
            elif plan:
                allocations.update(values[LEASES_SLOT][plan].detach(key))
        own_bytes = np.prod(handle.shape, dtype=float) * handle.dtype.itemsize
        most_bytes = _MOST_SPARE_BYTES + _MOST_TIMES_OWN_SIZE * own_bytes
        if len(allocations) > _MOST_BUFFERS_HELD or sum(a.size for a in allocations) > most_bytes:
            return None
        is_shareable = not allocations and all(map(_has_lasting_memory, (self.output, *bases)))
        return OnDevice(handle, factory, allocations, is_shareable, kept)


def _has_lasting_memory(operand: Operand) -> bool:
    """A workload that finds its own memory may take that from the memory manager too."""
    plan = operand.location.plan
    return plan is None or plan.pool.is_garbage_collected


def _may_overlap(view: Array, operands: Sequence[Operand], handles: Sequence[Any]) -> bool:
    for operand, handle in zip(operands, handles, strict=True):
        if type(handle) is not Stranded:
            other = host_view(operand.location.factory, handle)
            if other is None or np.may_share_memory(view, other):
                return True
    return False
