"""The backend that the optimizer and the runtime see in the place of one in a worker."""

import itertools
import types
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

from armnn.backend import (
    BackendContext,
    BackendProfilingContext,
    CompiledPart,
    CompilerBackend,
    MemoryManager,
    NetworkEvent,
    OptimizationViews,
    Support,
    Workload,
)
from armnn.errors import UnsupportedLayerError
from armnn.ir.graph import Graph, Layer, ModelDescription, Node, SubgraphView
from armnn.ir.graph.views import graph_of, layer_of, node_of, nodes_in
from armnn.ir.plan import Plan, Request, Schedule
from armnn.ir.plan.file import plan_to_bytes
from armnn.plugins.processes.replies import expect
from armnn.plugins.registry import ProfilingService
from armnn.runtime.remote import RemoteBackend
from armnn.workers.keeper import Keeper
from armnn.workers.messages import Description, pick
from armnn.workers.parts import Part
from armnn.workers.runs import Runs
from armnn.workers.store import Span, Store


class Proxy(RemoteBackend):
    """Forwards the claims, and has the worker follow the network from its load to its unload."""

    def __init__(self, keeper: Keeper, description: Description) -> None:
        self.id = keeper.backend_id
        self._keeper = keeper
        self._has_contexts = description.has_contexts
        self._runs = Runs(keeper)
        self._numbers = itertools.count()
        self._spans: WeakKeyDictionary[Graph, Span] = WeakKeyDictionary()
        self._profiling: ProfilingService | None = None
        self._network_id = 0
        self._is_configured = False

    def get_layer_support(self) -> "Proxy":
        self._start_up("prepare", read=bool)
        return self

    def is_layer_supported(self, layer: Layer) -> Support:
        graph = graph_of(layer)
        return self._keeper.call(
            "claim",
            self._graphs.memory,
            *self._locate(graph, [node_of(layer)]),
            read=partial(_read_support, graph),
        )

    def create_backend_context(self, options: Mapping[str, Any]) -> BackendContext | None:
        return _Context(self) if self._has_contexts else None

    def create_backend_profiling_context(
        self, options: Mapping[str, Any], profiling: ProfilingService
    ) -> BackendProfilingContext | None:
        self._profiling = profiling
        return None

    def create_memory_manager(self) -> MemoryManager:
        return _Lifetime(self)

    def hurry(self) -> None:
        self._keeper.hurry()

    def stop_process(self) -> None:
        try:
            self._keeper.stop()
        finally:
            self._close_store("_graphs")
            self._close_store("_compiled")

    @cached_property
    def _graphs(self) -> Store:
        return Store()

    @cached_property
    def _compiled(self) -> Store:
        return Store()

    def _close_store(self, name: str) -> None:
        if store := vars(self).pop(name, None):
            store.memory.close()

    def _start_up(self, method: str, *arguments: object, **keywords: Any) -> Any:
        """Make one of the calls that can come first. If it fails, the worker is of no use."""
        try:
            if not self._is_configured:
                defaults = self.default_options
                given = {k: v for k, v in self.options.items() if v is not defaults[k]}
                trusted = getattr(self, "trusted", False)
                self._keeper.call("configure", given, trusted, read=bool, is_setup=True)
                self._is_configured = True
            return self._keeper.call(method, *arguments, **keywords)
        except BaseException:
            self.stop_process()
            raise

    def _open_network(self) -> None:
        is_profiled = self._profiling is not None
        self._runs.keep_one_thread = self._start_up(
            "open_network", self._network_id, is_profiled, read=bool, is_setup=True
        )

    def _add_counters(self, values: Sequence[Any], notes: Any) -> None:
        if notes and self._profiling:
            for name, amount in notes["counters"].items():
                self._profiling.increment(name, amount + 0)

    def _locate(self, graph: Graph, nodes: Sequence[Node]) -> tuple[Span, list[int]]:
        """Return where the worker finds a graph, and these nodes in it."""
        if graph not in self._spans:
            nothing = ModelDescription({}, {}, {}, {})
            plan = Plan(nothing, Request(()), Schedule(graph, ()), (), {}, (), ())
            self._spans[graph] = self._graphs.append(plan_to_bytes(plan))
        return self._spans[graph], [graph.positions[node] for node in nodes]


class _CompilerProxy(Proxy, CompilerBackend):
    """The bytes and the target are the backend's own, so a saved network serves with or without."""

    def get_target(self) -> str:
        return self._target

    @cached_property
    def _target(self) -> str:
        target: str = self._start_up("get_target", read=partial(expect, str))
        return target

    def compile(self, part: SubgraphView) -> bytes:
        span = self._compile(part)
        self._compiled.next_offset = span.offset  # `load` will bring them back, if need be
        return self._compiled.memory.read(*span)

    def compile_and_load(self, part: SubgraphView) -> Workload:
        return self._part(self._compile(part))

    def load(self, compiled: CompiledPart) -> Workload:
        return self._part(self._compiled.append(compiled.data))

    def _compile(self, part: SubgraphView) -> Span:
        store = self._compiled

        def read(reply: Any) -> Span | UnsupportedLayerError:
            if type(reply) is int:
                return store.claim(reply)
            reason, positions = reply
            return UnsupportedLayerError(expect(str, reason), layers=pick(part.layers, positions))

        graph, positions = self._locate(graph_of(part), nodes_in(part))
        self._keeper.call("read_graph", self._graphs.memory, graph, read=bool)
        result = self._keeper.call(
            "compile", graph, positions, store.memory, store.next_offset, read=read, seconds=None
        )
        if isinstance(result, UnsupportedLayerError):
            raise result
        return result

    def _part(self, span: Span) -> Part:
        return Part(self._runs, next(self._numbers), self._compiled, (span, self._target))

    def _open_network(self) -> None:
        super()._open_network()
        self._close_store("_graphs")
        self._spans.clear()


class _SubgraphProxy(Proxy):
    """For any other backend. Each subgraph is one call, and a new worker compiles it again."""

    def optimize_subgraph_view(self, subgraph: SubgraphView) -> OptimizationViews:
        graph, positions = self._locate(graph_of(subgraph), nodes_in(subgraph))

        def read(reply: Any) -> OptimizationViews:
            pieces, refused = reply
            views = OptimizationViews()
            for piece in pieces:
                view = subgraph.select(pick(subgraph.layers, piece))
                source = (graph, self._locate(graph_of(view), nodes_in(view))[1])
                part = Part(self._runs, next(self._numbers), self._graphs, source, has_steps=True)
                views.substitute(view, part)
            for position, reason in refused:
                views.fail(pick(subgraph.layers, [position]), expect(str, reason))
            return views

        return self._keeper.call(
            "optimize", self._graphs.memory, graph, positions, read=read, seconds=None
        )


def make_proxy(keeper: Keeper, description: Description) -> Proxy:
    """Return a proxy whose class has the real one's traits and default options."""
    base = _CompilerProxy if description.is_compiler else _SubgraphProxy
    own = types.new_class(
        base.__name__,
        (base,),
        description.traits,
        lambda members: members.update(default_options=description.default_options),
    )
    proxy: Proxy = own(keeper, description)
    return proxy


class _Lifetime(MemoryManager):
    """The runtime acquires it before it loads any step, and releases it whatever happens."""

    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy

    def acquire(self) -> None:
        self._proxy._open_network()

    def release(self) -> None:
        self._proxy.stop_process()


class _Context(BackendContext):
    """Brings the real contexts what `_Lifetime` cannot."""

    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy

    def before_load_network(self, event: NetworkEvent) -> None:
        self._proxy._network_id = event.network_id

    def after_load_network(self, event: NetworkEvent) -> None:
        if event.error is None:
            self._proxy._start_up("finish_load", read=bool, is_setup=True)

    def before_run(self, event: NetworkEvent) -> None:
        self._proxy._runs.begin()

    def after_run(self, event: NetworkEvent) -> None:
        self._proxy._runs.end(event.error, self._proxy._add_counters)


def _read_support(graph: Graph, reply: Any) -> Support:
    """Read an answer and its alternatives. Only the worker knows which groups have a kernel."""
    answer = None
    for reason, is_doubtful, together in reversed(reply):
        answer = Support(
            None if reason is None else expect(str, reason),
            is_doubtful=expect(bool, is_doubtful),
            together=tuple(layer_of(graph, node) for node in pick(graph.nodes, together)),
            _otherwise=answer,
        )
    return expect(Support, answer)
