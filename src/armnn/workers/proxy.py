"""The backend that the planner and the runtime see in the place of one in a worker."""

import itertools
import types
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

from armnn.backend import (
    HOST_FACTORY_ID,
    Backend,
    BackendContext,
    BackendProfilingContext,
    CompiledPart,
    CompilerBackend,
    MemoryManager,
    NetworkEvent,
    OptimizationViews,
    Support,
    TensorHandleFactoryRegistry,
    Workload,
    WorkloadFactoryArguments,
)
from armnn.backend.inference import TypeInference
from armnn.backend.workloads import group_claim
from armnn.errors import ExecutionError, UnsupportedLayerError
from armnn.ir.graph import Graph, Layer, ModelDescription, Node, SubgraphView, TensorInfo
from armnn.ir.graph.views import graph_of, layer_of, node_of, nodes_in
from armnn.ir.plan import Plan, Request, Schedule
from armnn.ir.plan.file import plan_to_bytes
from armnn.plugins.processes.replies import expect
from armnn.plugins.registry import ProfilingService
from armnn.runtime.loading import PatternWorkloadFactory
from armnn.workers.keeper import Keeper
from armnn.workers.messages import Description, pick, read_type
from armnn.workers.parts import CompiledWorkload, Connection, LayersWorkload
from armnn.workers.process import WorkerDiedError
from armnn.workers.runs import Runs
from armnn.workers.store import Span, Store
from armnn.workers.tensors import WorkerTensors


class Proxy(Backend, PatternWorkloadFactory, TypeInference):
    """Forwards each call of the backend interface to the real backend."""

    def __init__(self, keeper: Keeper) -> None:
        self.id = keeper.backend_id
        self.keeper = keeper
        self._runs = Runs(keeper)
        self._connection = Connection(self._runs, WorkerTensors(self._runs))
        self._numbers = itertools.count()
        self._spans: WeakKeyDictionary[Graph, Span] = WeakKeyDictionary()
        self._network_id = 0
        self._is_configured = False

    def get_layer_support(self) -> "Proxy":
        self._call("prepare", read=bool)
        return self

    def is_layer_supported(self, layer: Layer) -> Support:
        graph = graph_of(layer)
        read = partial(_read_support, graph, isinstance(self, CompilerBackend))
        return self.keeper.call("claim", *self._locate(graph, [node_of(layer)]), read=read)

    def can_infer(self, domain: str, op: str) -> bool:
        return bool(self._call("can_infer", domain, op, read=bool))

    def infer(self, layer: Layer) -> list[TensorInfo] | None:
        def read(reply: Any) -> list[TensorInfo] | None:
            if reply is None:
                return None
            pairs = zip(filter(None, layer.outputs), expect(list, reply), strict=True)
            return [read_type(tensor.name, described) for tensor, described in pairs]

        return self.keeper.call(
            "infer", *self._locate(graph_of(layer), [node_of(layer)]), read=read
        )

    def check_device(self) -> None:
        self._set_up("check_device")

    def create_backend_context(self, options: Mapping[str, Any]) -> BackendContext | None:
        self._runs.keep_one_thread = self._set_up("create_context")
        return _Context(self) if self._runs.keep_one_thread else None

    def create_backend_profiling_context(
        self, options: Mapping[str, Any], profiling: ProfilingService
    ) -> BackendProfilingContext | None:
        is_present = self._set_up("create_profiling_context")
        return _ProfilingContext(self._runs, profiling) if is_present else None

    def create_memory_manager(self) -> MemoryManager:
        return _Memory(self)

    def register_tensor_handle_factories(self, registry: TensorHandleFactoryRegistry) -> None:
        registry.register_factory(self._connection.tensors)

    def get_handle_factory_preferences(self) -> Sequence[str]:
        return HOST_FACTORY_ID, self._connection.tensors.id

    def create_workload_factory(self, arguments: WorkloadFactoryArguments) -> "Proxy":
        return self

    def create_workload(self, layer: Layer) -> Workload:
        raise ExecutionError("a worker leaves no layer untouched")

    def create_pattern_workload(self, match: SubgraphView) -> Workload:
        number = next(self._numbers)
        self._load_layers(number, self._locate(graph_of(match), nodes_in(match)))
        return LayersWorkload(self._connection, number, len(match.outputs))

    def stop(self) -> None:
        """Have the worker unload its network. A second call does nothing."""
        try:
            self.keeper.stop()
        finally:
            self._close_store("_graphs")
            self._close_store("_compiled")

    @cached_property
    def _graphs(self) -> Store:
        return Store()

    def _close_store(self, name: str) -> None:
        if store := vars(self).pop(name, None):
            store.memory.close()

    def _call(self, method: str, *arguments: object, **keywords: Any) -> Any:
        """Make one of the calls that can come first. If it fails, the worker is of no use."""
        try:
            if not self._is_configured:
                defaults = self.default_options
                given = {k: v for k, v in self.options.items() if v is not defaults[k]}
                trusted = isinstance(self, CompilerBackend) and self.trusted
                self.keeper.call("configure", given, trusted, read=bool, is_setup=True)
                self._is_configured = True
            return self.keeper.call(method, *arguments, **keywords)
        except BaseException:
            self.stop()
            raise

    def _set_up(self, method: str, *arguments: object) -> bool:
        """Make a call that each later worker needs too."""
        return bool(self._call(method, *arguments, read=bool, is_setup=True))

    def _open_network(self) -> None:
        self._set_up("open_network", self._network_id)

    def _load_layers(self, number: int, location: Sequence[object]) -> None:
        self.keeper.call("load_layers", number, *location, read=bool, seconds=None, is_setup=True)

    def _locate(self, graph: Graph, nodes: Sequence[Node]) -> tuple[object, Span, list[int]]:
        """Return where the worker finds a graph, and these nodes in it."""
        if graph not in self._spans:
            nothing = ModelDescription({}, {}, {}, {})
            plan = Plan(nothing, Request(()), Schedule(graph, ()), (), {}, (), ())
            self._spans[graph] = self._graphs.append(plan_to_bytes(plan))
        return self._graphs.memory, self._spans[graph], [graph.positions[node] for node in nodes]


class _CompilerProxy(Proxy, CompilerBackend):
    """The bytes and the target are the backend's own, so a saved network serves with or without."""

    def get_target(self) -> str:
        return self._target

    @cached_property
    def _target(self) -> str:
        target: str = self._call("get_target", read=partial(expect, str))
        return target

    @cached_property
    def _compiled(self) -> Store:
        return Store()

    def compile(self, part: SubgraphView) -> bytes:
        result = Store()

        def read(reply: Any) -> bytes | UnsupportedLayerError:
            if type(reply) is int:
                return result.memory.read(*result.claim(reply))
            reason, positions = reply
            return UnsupportedLayerError(expect(str, reason), layers=pick(part.layers, positions))

        location = self._locate(graph_of(part), nodes_in(part))
        try:
            compiled = self.keeper.call(
                "compile", *location, result.memory, read=read, seconds=None
            )
        finally:
            result.memory.close()
        if isinstance(compiled, UnsupportedLayerError):
            raise compiled
        return compiled

    def load(self, compiled: CompiledPart) -> Workload:
        number, span = next(self._numbers), self._compiled.append(compiled.data)
        source = self._compiled.memory, span, self._target, compiled.inputs, compiled.outputs
        self.keeper.call("load_compiled", number, *source, read=bool, seconds=None, is_setup=True)
        return CompiledWorkload(self._connection, number, len(compiled.outputs))

    def _open_network(self) -> None:
        """A new worker needs only the compiled parts, so the copy of the model can go."""
        self._set_up("forget_graphs")
        self._close_store("_graphs")
        self._spans.clear()
        super()._open_network()


class _SubgraphProxy(Proxy):
    """For any other backend. Each subgraph is one call, and a new worker compiles it again."""

    def __init__(self, keeper: Keeper) -> None:
        super().__init__(keeper)
        # The planner drops some workloads again, and those are not loaded.
        self._to_load: WeakKeyDictionary[LayersWorkload, tuple[int, Sequence[object]]]
        self._to_load = WeakKeyDictionary()

    def optimize_subgraph_view(self, subgraph: SubgraphView) -> OptimizationViews:
        graph = graph_of(subgraph)

        def read(reply: Any) -> OptimizationViews:
            pieces, refused = reply
            views = OptimizationViews()
            for piece in pieces:
                view, number = subgraph.select(pick(subgraph.layers, piece)), next(self._numbers)
                workload = LayersWorkload(self._connection, number, len(view.outputs))
                self._to_load[workload] = number, self._locate(graph, nodes_in(view))
                views.substitute(view, workload)
            for position, reason in refused:
                views.fail(pick(subgraph.layers, [position]), expect(str, reason))
            return views

        location = self._locate(graph, nodes_in(subgraph))
        return self.keeper.call("optimize", *location, read=read, seconds=None)

    def _open_network(self) -> None:
        super()._open_network()
        for number, location in list(self._to_load.values()):
            self._load_layers(number, location)


def make_proxy(keeper: Keeper, description: Description) -> Proxy:
    """Return a proxy whose class has the real one's traits and default options."""
    base = _CompilerProxy if description.is_compiler else _SubgraphProxy
    # The worker's target already names the version that is installed there.
    traits = {**description.traits, "target_covers_version": True}
    own = types.new_class(
        base.__name__,
        (base,),
        traits,
        lambda members: members.update(default_options=description.default_options),
    )
    proxy: Proxy = own(keeper)
    return proxy


class _Memory(MemoryManager):
    """The runtime acquires it before it loads any step, and releases it whatever happens."""

    def __init__(self, proxy: Proxy) -> None:
        super().__init__(garbage_collected=True)
        self._proxy = proxy

    def acquire(self) -> None:
        self._proxy._open_network()

    def release(self) -> None:
        self._proxy.stop()


class _Context(BackendContext):
    """Tells the real context of the end of the load and of each run. `_Memory` does the rest."""

    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy

    def before_load_network(self, event: NetworkEvent) -> None:
        self._proxy._network_id = event.network_id

    def after_load_network(self, event: NetworkEvent) -> None:
        if event.error is None:
            self._proxy._set_up("finish_load")

    def before_run(self, event: NetworkEvent) -> None:
        self._proxy._runs.begin()

    def after_run(self, event: NetworkEvent) -> None:
        self._proxy._runs.end(event.error)


class _ProfilingContext(BackendProfilingContext):
    """Brings over what the worker's own profiling service has counted."""

    def __init__(self, runs: Runs, service: ProfilingService) -> None:
        self._runs = runs
        self._service = service

    def report_counters(self) -> Mapping[str, float]:
        if self._runs.keeper.has_living_worker:  # else the run has fallen back
            with suppress(WorkerDiedError):
                self._runs.ask(("counters",), (), None, self._add)
        return {}

    def _add(self, values: Sequence[Any], counters: Any) -> None:
        for name, amount in counters.items():
            self._service.increment(name, amount + 0)


def _read_support(graph: Graph, runs_patterns_apart: bool, reply: Any) -> Support:
    """Read an answer and its alternatives.

    A pattern's kernel is a step of its own only beside compiled parts. Otherwise it is one of the
    steps inside a subgraph, and so costs no further round trip.
    """
    answer = None
    for reason, is_doubtful, together, has_kernel in reversed(reply):
        if layers := [layer_of(graph, node) for node in pick(graph.nodes, together)]:
            has_kernel = expect(bool, has_kernel) and runs_patterns_apart
            answer = group_claim(layers, has_kernel=has_kernel, otherwise=answer)
        else:
            reason = None if reason is None else expect(str, reason)
            answer = Support(reason, is_doubtful=expect(bool, is_doubtful))
    return expect(Support, answer)
