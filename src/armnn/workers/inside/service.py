"""The calls that the host makes of the backend in a worker."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from armnn.backend import Backend, Cancellation
from armnn.backend.inference import type_inference_of
from armnn.backend.workloads import has_kernel, with_alternatives
from armnn.errors import BackendUnavailableError
from armnn.ir.graph import Graph, Node, TensorInfo
from armnn.ir.graph.views import layer_of, node_of
from armnn.ir.plan import Request, Schedule, Step
from armnn.ir.plan.container import ContainerReader
from armnn.ir.plan.decoding import decode_plan
from armnn.plugins.processes.shared_memory import SharedMemory
from armnn.plugins.registry import backend_registry
from armnn.plugins.registry.fingerprint import backend_fingerprint
from armnn.runtime import BackendPool, ListedBackends
from armnn.runtime.devices import check_device
from armnn.workers.channels import Head
from armnn.workers.inside.finding import create, describe_backend
from armnn.workers.inside.network import Network, leave
from armnn.workers.inside.steps import StepHandler, WorkerService
from armnn.workers.messages import PartRequest, Recipe, describe_type
from armnn.workers.store import Span, view_span

if TYPE_CHECKING:
    from armnn.workers.inside.compiling import Compiler


class _Steps:
    """Passes one channel's requests to the network that is loaded."""

    def __init__(self, get_network: Callable[[], Network | None]) -> None:
        self._get_network = get_network
        self._run: ExitStack | None = None  # from the context's `before_run` to its `after_run`

    def answer(
        self, head: Head, values: Sequence[Any], cancellation: Cancellation | None
    ) -> tuple[Sequence[Any], Any]:
        if head[0] == "end":
            self._end_run(head[1])
            return [], None
        network = self._get_network()
        assert network is not None
        if head[0] == "download":
            return [network.download(values[0])], None
        if head[0] == "counters":
            return [], network.report_counters()
        if self._run is None and network.has_context:
            with ExitStack() as run:
                run.enter_context(network.contexts.around("run", network.id))
                self._run = run.pop_all()
        return network.run(PartRequest(*head[1:]), values, cancellation)

    def close(self) -> None:
        self._end_run("the run was stopped")

    def _end_run(self, error: str | None) -> None:
        run, self._run = self._run, None
        if run and error is None:
            run.close()
        elif run and error:
            leave(run, error)


class _OneBackend(BackendPool):
    """Hands out the instance that the host has had described."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend_registry())
        self._backend = backend

    def __contains__(self, backend_id: str) -> bool:
        return backend_id == self._backend.id

    def create(self, backend_id: str) -> Backend:
        return self._backend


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
        id = self.backend_id
        request = Request((id,), {id: options}, trust=(id,) * trusted)
        self._backends = ListedBackends(request, _OneBackend(self._backend))
        self._network = Network(self._backends.start(id), backend_registry())

    def prepare(self) -> None:
        self._backends.prepare(self.backend_id)

    def get_target(self) -> str | None:
        return self._backends.get_target(self.backend_id)

    def claim(self, memory: SharedMemory, span: Span, positions: Sequence[int]) -> Any:
        self.prepare()
        graph, (node,) = self._find_layers(memory, span, positions)
        answer = self._backends.ask(self.backend_id, layer_of(graph, node))
        return [
            [
                a.reason,
                a.is_doubtful,
                [graph.positions[node_of(x)] for x in a.together],
                has_kernel(a),
            ]
            for a in with_alternatives(answer)
        ]

    def can_infer(self, domain: str, op: str) -> bool:
        self.prepare()
        return type_inference_of(self._backend).can_infer(domain, op)

    def infer(self, memory: SharedMemory, span: Span, positions: Sequence[int]) -> Any:
        self.prepare()
        graph, (node,) = self._find_layers(memory, span, positions)
        types = type_inference_of(self._backend).infer(layer_of(graph, node))
        return types and list(map(describe_type, types))

    def compile(
        self, memory: SharedMemory, span: Span, positions: Sequence[int], result: SharedMemory
    ) -> Any:
        """Write the part's bytes and return their number, or return the layers to blame."""
        graph, nodes = self._find_layers(memory, span, positions)
        compiled = self._get_compiler().compile(graph, nodes)
        if isinstance(compiled, memoryview):
            return result.write(0, compiled)
        return [compiled[0], [nodes.index(node) for node in compiled[1]]]

    def optimize(self, memory: SharedMemory, span: Span, positions: Sequence[int]) -> Any:
        """Return the pieces to run and the layers given back, by their place in the list."""
        graph, nodes = self._find_layers(memory, span, positions)
        pieces, refused = self._get_compiler().optimize(graph, nodes)
        places = {node: place for place, node in enumerate(nodes)}
        given_back = [[places[node], reason] for node, reason in refused.items()]
        return [[[places[node] for node in piece] for piece in pieces], given_back]

    def forget_graphs(self) -> None:
        self._graphs.clear()

    def check_device(self) -> None:
        check_device(self._backend)

    def create_context(self) -> bool:
        return self._get_network().create_context()

    def create_profiling_context(self) -> bool:
        return self._get_network().create_profiling_context()

    def open_network(self, network_id: int) -> None:
        self._get_network().open(network_id)

    def load_compiled(
        self,
        number: int,
        memory: SharedMemory,
        span: Span,
        target: str,
        inputs: Sequence[TensorInfo],
        outputs: Sequence[TensorInfo],
    ) -> None:
        if (now := self.get_target()) != target:
            raise BackendUnavailableError(f"its target has changed from {target!r} to {now!r}")
        data = view_span(memory, span)
        step = Step(self.backend_id, "compiled", (), inputs, outputs, "a compiled part", data)
        graph = Graph((), tuple(inputs), tuple(outputs), {}, {}, 0)
        self._get_network().load(number, Schedule(graph, [step]), {})

    def load_layers(
        self, number: int, memory: SharedMemory, span: Span, positions: Sequence[int]
    ) -> None:
        compiler = self._get_compiler()
        schedule = compiler.take(*self._find_layers(memory, span, positions))
        self._get_network().load(number, schedule, compiler.live_steps)

    def finish_load(self) -> None:
        self._get_network().finish_load()

    def unload(self) -> None:
        network, self._network, self._compiler = self._network, None, None
        self._graphs.clear()
        if network:
            network.unload()

    def make_step_handler(self) -> StepHandler:
        return _Steps(lambda: self._network)

    def _get_network(self) -> Network:
        assert self._network is not None
        return self._network

    def _find_layers(
        self, memory: SharedMemory, span: Span, positions: Sequence[int]
    ) -> tuple[Graph, list[Node]]:
        if span not in self._graphs:
            container = ContainerReader(view_span(memory, span))
            self._graphs[span] = decode_plan(container).graph
        graph = self._graphs[span]
        return graph, [graph.nodes[position] for position in positions]

    def _get_compiler(self) -> "Compiler":
        from armnn.workers.inside.compiling import Compiler  # a restart from bytes needs none

        self.prepare()
        self._compiler = self._compiler or Compiler(self._backends)
        return self._compiler
