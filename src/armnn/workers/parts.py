"""The workloads of a backend in a worker. Each call is one round trip."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from armnn.backend import Cancellation
from armnn.plugins.processes.replies import expect
from armnn.runtime.profiling import ProfileEvent, add_events
from armnn.runtime.run import CompositeWorkload, Run
from armnn.workers.messages import PartRequest
from armnn.workers.runs import Runs
from armnn.workers.tensors import WorkerTensors


class Connection(NamedTuple):
    """What the parts of one backend share."""

    runs: Runs
    tensors: WorkerTensors


class _ShownStep(NamedTuple):
    backend: str
    layers: tuple[str, ...]


class CompiledWorkload:
    """Runs a part that the worker has loaded from bytes."""

    def __init__(self, connection: Connection, number: int, output_count: int) -> None:
        self._runs, self._tensors = connection
        self._usual_head = ("run", *PartRequest(number))
        self._number = number
        self._output_count = output_count

    def __call__(
        self, *inputs: Any, cancellation: Cancellation | None, device_outputs: frozenset[int]
    ) -> Any:
        return self.ask(inputs, cancellation, device_outputs)[0]

    def ask(
        self,
        inputs: Sequence[Any],
        cancellation: Cancellation | None,
        device_outputs: frozenset[int],
        is_profiled: bool = False,
        is_observed: bool = False,
    ) -> tuple[Any, Sequence[ProfileEvent], Sequence[Any]]:
        """Return the outputs, and the events and the steps to show that were asked for."""
        head = self._usual_head
        if device_outputs or is_profiled or is_observed:
            kept = tuple(sorted(device_outputs))
            head = ("run", *PartRequest(self._number, kept, is_profiled, is_observed))
        read = partial(self._read, device_outputs, is_profiled, is_observed)
        return self._runs.ask(head, self._tensors.to_request(inputs), cancellation, read)

    def _read(
        self,
        device_outputs: frozenset[int],
        is_profiled: bool,
        is_observed: bool,
        values: list[Any],
        notes: Any,
    ) -> tuple[Any, Sequence[ProfileEvent], Sequence[Any]]:
        backend_id = self._runs.keeper.backend_id
        events = [_read_event(backend_id, *event) for event in notes] if is_profiled else ()
        shown = [_read_step(backend_id, *step) for step in values.pop()] if is_observed else ()
        if len(values) != self._output_count:
            raise ValueError("a wrong number of outputs")
        for position in device_outputs:
            values[position] = self._tensors.from_answer(values[position])
        return tuple(values), events, shown


class LayersWorkload(CompositeWorkload):
    """Runs several steps in the worker, so that the tensors between them stay there."""

    def __init__(self, connection: Connection, number: int, output_count: int) -> None:
        self._part = CompiledWorkload(connection, number, output_count)

    def __call__(
        self, run: Run, /, *inputs: Any, device_outputs: frozenset[int] = frozenset()
    ) -> Any:
        outputs, events, shown = self._part.ask(
            inputs, run.cancellation, device_outputs, bool(run.profile), bool(run.show_step)
        )
        if run.profile:
            add_events(run.profile, events)
        if run.show_step:
            for step, read, written in shown:
                run.show_step(step, read, written)
        return outputs


def _read_step(backend_id: str, layers: Any, read: Any, written: Any) -> tuple[Any, ...]:
    step = _ShownStep(backend_id, tuple([expect(str, name) for name in layers]))
    return step, expect(dict, read), expect(dict, written)


def _read_event(
    backend_id: str, kind: Any, name: Any, op: Any, layers: Any, start: Any, duration: Any
) -> ProfileEvent:
    """The clock is the machine's, and so the same in both processes."""
    kind, name, op, *layers = (expect(str, text) for text in (kind, name, op, *layers))
    start, duration, thread = expect(int, start), expect(int, duration), threading.get_native_id()
    return ProfileEvent(kind, name, op, backend_id, tuple(layers), start, duration, thread)
