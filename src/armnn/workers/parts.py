"""The workloads of a backend in a worker: each is one round trip."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from armnn.backend import Cancellation
from armnn.ir.graph import TensorInfo
from armnn.ir.plan import Step, name_layers
from armnn.plugins.processes.replies import expect
from armnn.runtime.profiling import ProfileEvent, Stopwatch
from armnn.runtime.remote import RemoteWorkload
from armnn.runtime.watching import Watcher
from armnn.workers.messages import pick
from armnn.workers.runs import Runs
from armnn.workers.store import Store


class Part(RemoteWorkload):
    """Some layers that a worker runs at one request."""

    def __init__(
        self, runs: Runs, number: int, store: Store, source: object, has_steps: bool = False
    ) -> None:
        """The worker finds `source` in the store. With `has_steps`, it is made of several."""
        self._runs = runs
        self._head = ("run", number)
        self._store = store
        self._source = source
        self._has_steps = has_steps
        self._steps: list[Step] = []
        self._stopwatch: Stopwatch | None = None
        self._watcher: Watcher | None = None

    def load(self, step: Step, stopwatch: Stopwatch | None, watcher: Watcher | None) -> bool:
        self._backend_id, self._output_count = step.backend, len(step.outputs)
        call = partial(self._runs.keeper.call, seconds=None, is_setup=True)
        source = self._store.memory, self._source
        if not self._has_steps:
            call("load_compiled", self._head, *source, step.inputs, step.outputs, read=bool)
            return False
        self._stopwatch, self._watcher = stopwatch, watcher
        self._steps = call(
            "load_layers",
            self._head,
            *source,
            stopwatch is not None,
            watcher is not None,
            read=partial(_read_steps, step) if watcher else lambda reply: [],
        )
        return True

    def __call__(self, cancellation: Cancellation | None, /, *inputs: Any) -> Any:
        outputs, shown = self._runs.ask(self._head, inputs, cancellation, self._read)
        for step, read, written in shown:
            assert self._watcher is not None
            self._watcher.show_values(step, read, written)
        return outputs[0] if self._output_count == 1 and type(outputs[0]) is not list else outputs

    def _read(self, values: Sequence[Any], notes: Any) -> tuple[tuple[Any, ...], Sequence[Any]]:
        """Return the outputs, and each step that is to be shown, with its values."""
        if len(values) != self._output_count + (self._watcher is not None):
            raise ValueError("a wrong number of outputs")
        if self._stopwatch:
            events = [_read_event(self._backend_id, *event) for event in notes["events"]]
            self._stopwatch.profile._events.extend(events)
        if self._watcher is None:
            return tuple(values), ()
        return tuple(values[:-1]), [
            (pick(self._steps, [number])[0], expect(dict, read), expect(dict, written))
            for number, read, written in values[-1]
        ]


def _read_steps(whole: Step, reply: Any) -> list[Step]:
    tensors = {t.name: t for node in whole.origins for t in (*node.reads, *node.outputs) if t}

    def named(names: Any) -> list[TensorInfo | None]:
        return [None if n is None else tensors.get(n, TensorInfo(expect(str, n))) for n in names]

    steps = []
    for kind, positions, inputs, outputs in reply:
        origins = pick(whole.origins, positions)
        inner = replace(whole, kind=kind, origins=origins, label=name_layers(origins))
        steps.append(replace(inner, inputs=named(inputs), outputs=named(outputs)))
    return steps


def _read_event(
    backend_id: str, kind: Any, name: Any, op: Any, layers: Any, start: Any, duration: Any
) -> ProfileEvent:
    """The clock is the machine's, and so the same in both processes."""
    kind, name, op, *layers = (expect(str, text) for text in (kind, name, op, *layers))
    start, duration, thread = expect(int, start), expect(int, duration), threading.get_native_id()
    return ProfileEvent(kind, name, op, backend_id, tuple(layers), start, duration, thread)
