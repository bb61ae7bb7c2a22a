"""The worker's main thread, which answers all but the steps."""

import atexit
import faulthandler
import json
import logging
import os
import pickle
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from armnn.backend import Backend, CompilerBackend
from armnn.errors import BackendUnavailableError
from armnn.ir.graph import Graph, TensorInfo
from armnn.ir.graph.views import layer_of, node_of
from armnn.ir.plan import Request, Step
from armnn.ir.plan.container import ContainerReader
from armnn.ir.plan.decoding import decode_plan
from armnn.plugins.processes import Channel
from armnn.plugins.registry import backend_registry
from armnn.plugins.registry.fingerprint import backend_fingerprint
from armnn.runtime import ListedBackends
from armnn.workers.inside.finding import create, describe_backend
from armnn.workers.inside.network import Network, ThreadsRun
from armnn.workers.lanes import Head, WorkerLane
from armnn.workers.memory import view_span, write_at
from armnn.workers.messages import Recipe, Span, encode_error

if TYPE_CHECKING:
    from armnn.workers.inside.compiling import Compiler


class _Warnings(logging.Handler):
    """Keeps what is logged, for the host to repeat."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.kept: deque[str] = deque(maxlen=100)

    def emit(self, record: logging.LogRecord) -> None:
        self.kept.append(record.getMessage())

    def take(self) -> list[str]:
        with self.lock:  # type: ignore[union-attr]
            return [self.kept.popleft() for _ in range(len(self.kept))]


class Service:
    """Each public method is a call that the host can make. It returns JSON."""

    _backend: Backend
    _backends: ListedBackends

    def __init__(self, channel: Channel, warnings: _Warnings) -> None:
        self.backend_id = ""
        self._descriptors = channel.descriptors
        self._warnings = warnings
        self._graphs: dict[Span, Graph] = {}
        self._compiler: Compiler | None = None
        self._network: Network | None = None

    def create(self, recipe: Recipe) -> Any:
        self.unload()  # if this process has served before
        self.backend_id = recipe.backend_id
        self._backend = create(recipe)
        return describe_backend(self._backend)

    def fingerprint(self) -> str:
        return backend_fingerprint(backend_registry(), self.backend_id) or ""

    def configure(self, options: Mapping[str, Any], trusted: bool) -> None:
        backend, id = self._backend, self.backend_id
        backend.options = MappingProxyType({**backend.default_options, **options})
        if isinstance(backend, CompilerBackend):
            backend.trusted = trusted
        request = Request((id,), {id: options}, trust=(id,) * trusted)
        self._backends = ListedBackends(request, backend_registry())
        self._backends.started[id] = backend

    def prepare(self) -> None:
        self._backends.prepare(self.backend_id)

    def get_target(self) -> str | None:
        return self._backends.get_target(self.backend_id)

    def read_graph(self, span: Span) -> None:
        self._graph(span)

    def claim(self, span: Span, positions: Sequence[int]) -> Any:
        self.prepare()
        graph = self._graph(span)
        answer = self._backends.ask(self.backend_id, layer_of(graph, graph.nodes[positions[0]]))
        return [
            [a.reason, a.is_doubtful, [graph.positions[node_of(layer)] for layer in a.together]]
            for a in answer._with_alternatives()
        ]

    def compile(self, span: Span, positions: Sequence[int], offset: int) -> Any:
        """Write the part's bytes and return their number, or return the layers to blame."""
        compiled = self._get_compiler().compile(self._graphs[span], positions)
        if isinstance(compiled, memoryview):
            return write_at(self._descriptors[0], offset, compiled)
        return compiled

    def optimize(self, span: Span, positions: Sequence[int]) -> Any:
        return self._get_compiler().optimize(self._graph(span), positions)

    def open_network(self, network_id: int, is_profiled: bool) -> bool:
        self._network = Network(self._backends, network_id, is_profiled)
        return self._network.has_contexts

    def load_compiled(
        self,
        head: Head,
        source: tuple[Span, str],
        inputs: Sequence[TensorInfo],
        outputs: Sequence[TensorInfo],
    ) -> None:
        self._graphs.clear()
        span, target = source
        if (now := self.get_target()) != target:
            raise BackendUnavailableError(f"its target has changed from {target!r} to {now!r}")
        data = view_span(self._descriptors[0], span)
        step = Step(self.backend_id, "compiled", (), inputs, outputs, "a compiled part", data)
        graph = Graph((), tuple(inputs), tuple(outputs), {}, {}, 0)
        assert self._network is not None
        self._network.load(head, graph, [step], {}, False, False)

    def load_layers(
        self, head: Head, source: tuple[Span, Sequence[int]], is_timed: bool, is_watched: bool
    ) -> Any:
        """Load a subgraph, and return what the host needs to show its steps."""
        graph, steps, live = self._get_compiler().take(self._graph(source[0]), source[1])
        assert self._network is not None
        self._network.load(head, graph, steps, live, is_timed, is_watched)
        return [
            [
                step.kind,
                [graph.positions[node] for node in step.origins],
                *([t and t.name for t in tensors] for tensors in (step.inputs, step.outputs)),
            ]
            for step in steps
        ]

    def finish_load(self) -> None:
        assert self._network is not None
        self._network.finish_load()

    def unload(self) -> None:
        network, self._network, self._compiler = self._network, None, None
        self._graphs.clear()
        if network:
            network.unload()

    def open_lane(self) -> None:
        lane = WorkerLane(self._descriptors.pop(0))
        threading.Thread(target=_or_exit, args=[lambda: self._serve(lane)], daemon=True).start()

    def _serve(self, lane: WorkerLane) -> None:
        np.seterr(all="ignore")  # as in the host
        run = ThreadsRun()
        while True:
            head, values, _ = lane.receive()
            try:
                assert self._network is not None
                outputs, notes = self._network.answer(run, head, values)
                if notes is not None or self._warnings.kept:
                    notes = {**(notes or {}), "warnings": self._warnings.take()}
                lane.answer(("done",), outputs, notes)
            except Exception as error:
                encoded = encode_error(error, self.backend_id)
                lane.answer(("failed",), (), {"error": encoded, "warnings": self._warnings.take()})
            outputs, values = [], []  # an idle lane keeps no tensors

    def _graph(self, span: Span) -> Graph:
        if span not in self._graphs:
            container = ContainerReader(view_span(self._descriptors[0], span))
            self._graphs[span] = decode_plan(container).graph
        return self._graphs[span]

    def _get_compiler(self) -> "Compiler":
        from armnn.workers.inside.compiling import Compiler  # a restart from bytes needs none

        self.prepare()
        self._compiler = self._compiler or Compiler(self._backends)
        return self._compiler


def serve(channel: Channel) -> NoReturn:
    """Answer the host until it says "exit"."""
    faulthandler.enable(2, all_threads=False)  # idle threads would crowd out its last words
    logging.getLogger("armnn").addHandler(warnings := _Warnings())
    service = Service(channel, warnings)

    def answer_calls() -> None:
        while (request := channel.receive()) != pickle.dumps(("exit", ())):
            try:
                method, arguments = pickle.loads(request)
                if method == "open_lane":  # has no answer
                    service.open_lane()
                    continue
                reply = json.dumps([getattr(service, method)(*arguments), None, warnings.take()])
            except Exception as error:
                reply = json.dumps([None, encode_error(error, service.backend_id), warnings.take()])
            while channel.descriptors:
                os.close(channel.descriptors.pop())
            channel.send(reply.encode())
        atexit._run_exitfuncs()

    _or_exit(answer_calls)
    os._exit(0)  # waits for no thread of the backend's


def _or_exit(work: Callable[[], None]) -> None:
    """Let `sys.exit()` in any thread end the process, as its caller meant it to."""
    try:
        work()
    except BaseException as error:
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(error.code if isinstance(error, SystemExit) and type(error.code) is int else 1)
