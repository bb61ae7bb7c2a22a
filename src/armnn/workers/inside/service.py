"""The calls that the host makes of the backend in a worker."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from armnn.backend import Backend, Cancellation, CompilerBackend
from armnn.errors import BackendUnavailableError
from armnn.ir.graph import Graph, TensorInfo
from armnn.ir.graph.views import layer_of, node_of
from armnn.ir.plan import Request, Step
from armnn.ir.plan.container import ContainerReader
from armnn.ir.plan.decoding import decode_plan
from armnn.plugins.processes.shared_memory import SharedMemory
from armnn.plugins.registry import backend_registry
from armnn.plugins.registry.fingerprint import backend_fingerprint
from armnn.runtime import ListedBackends
from armnn.workers.channels import Head
from armnn.workers.inside.finding import create, describe_backend
from armnn.workers.inside.network import Network, ThreadsRun
from armnn.workers.inside.steps import StepHandler, WorkerService
from armnn.workers.messages import Recipe
from armnn.workers.store import Span, view_span

if TYPE_CHECKING:
    from armnn.workers.inside.compiling import Compiler


class _Steps:
    """Passes one channel's requests to the network that is loaded."""

    def __init__(self, get_network: Callable[[], Network | None]) -> None:
        self._get_network = get_network
        self._run = ThreadsRun()

    def answer(
        self, head: Head, values: Sequence[Any], cancellation: Cancellation | None
    ) -> tuple[Sequence[Any], Any]:
        network = self._get_network()
        assert network is not None
        return network.answer(self._run, head, values, cancellation)

    def close(self) -> None:
        if self._run.stage is not None:
            self.answer(("end", "the run was stopped"), (), None)


class BackendService(WorkerService):
    """Each public method is a call that the host can make. It returns JSON."""

    _backend: Backend
    _backends: ListedBackends

    def __init__(self) -> None:
        super().__init__()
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

    def read_graph(self, memory: SharedMemory, span: Span) -> None:
        self._graph(memory, span)

    def claim(self, memory: SharedMemory, span: Span, positions: Sequence[int]) -> Any:
        self.prepare()
        graph = self._graph(memory, span)
        answer = self._backends.ask(self.backend_id, layer_of(graph, graph.nodes[positions[0]]))
        return [
            [a.reason, a.is_doubtful, [graph.positions[node_of(layer)] for layer in a.together]]
            for a in answer._with_alternatives()
        ]

    def compile(
        self, span: Span, positions: Sequence[int], memory: SharedMemory, offset: int
    ) -> Any:
        """Write the part's bytes and return their number, or return the layers to blame."""
        compiled = self._get_compiler().compile(self._graphs[span], positions)
        if isinstance(compiled, memoryview):
            return memory.write(offset, compiled)
        return compiled

    def optimize(self, memory: SharedMemory, span: Span, positions: Sequence[int]) -> Any:
        return self._get_compiler().optimize(self._graph(memory, span), positions)

    def open_network(self, network_id: int, is_profiled: bool) -> bool:
        self._network = Network(self._backends, network_id, is_profiled)
        return self._network.has_contexts

    def load_compiled(
        self,
        head: Head,
        memory: SharedMemory,
        source: tuple[Span, str],
        inputs: Sequence[TensorInfo],
        outputs: Sequence[TensorInfo],
    ) -> None:
        self._graphs.clear()
        span, target = source
        if (now := self.get_target()) != target:
            raise BackendUnavailableError(f"its target has changed from {target!r} to {now!r}")
        data = view_span(memory, span)
        step = Step(self.backend_id, "compiled", (), inputs, outputs, "a compiled part", data)
        graph = Graph((), tuple(inputs), tuple(outputs), {}, {}, 0)
        assert self._network is not None
        self._network.load(head, graph, [step], {}, False, False)

    def load_layers(
        self,
        head: Head,
        memory: SharedMemory,
        source: tuple[Span, Sequence[int]],
        is_timed: bool,
        is_watched: bool,
    ) -> Any:
        """Load a subgraph, and return what the host needs to show its steps."""
        graph, steps, live = self._get_compiler().take(self._graph(memory, source[0]), source[1])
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

    def make_step_handler(self) -> StepHandler:
        return _Steps(lambda: self._network)

    def _graph(self, memory: SharedMemory, span: Span) -> Graph:
        if span not in self._graphs:
            container = ContainerReader(view_span(memory, span))
            self._graphs[span] = decode_plan(container).graph
        return self._graphs[span]

    def _get_compiler(self) -> "Compiler":
        from armnn.workers.inside.compiling import Compiler  # a restart from bytes needs none

        self.prepare()
        self._compiler = self._compiler or Compiler(self._backends)
        return self._compiler
