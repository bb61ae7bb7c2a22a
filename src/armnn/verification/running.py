"""Runs some layers of a model apart from the rest."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from armnn.backend import Backend, Cancellation
from armnn.compile.substitutes import load
from armnn.ir.graph import Graph, Node, TensorInfo
from armnn.ir.plan import Plan
from armnn.plugins.registry import CPU_REF, BackendRegistry
from armnn.runtime import BackendPool, BoundPlan, Executor
from armnn.runtime.instructions import accepting_any_shape

Values: TypeAlias = Mapping[str, Any]


class ReferencePool(BackendPool):
    """A session's pool, but with the `CpuRef` of another registry."""

    def __init__(self, pool: BackendPool, registry: BackendRegistry) -> None:
        super().__init__(registry)
        self._pool = pool

    def __contains__(self, backend_id: str) -> bool:
        return backend_id == CPU_REF or backend_id in self._pool

    def create(self, backend_id: str) -> Backend:
        return super().create(CPU_REF) if backend_id == CPU_REF else self._pool.create(backend_id)

    def release(self, backend: Backend) -> None:
        self._pool.release(backend)


class LoadedPart(NamedTuple):
    plan: Plan
    executor: Executor
    stop: Cancellation | None
    accepts_any_shape: bool

    def run(self, inputs: Values) -> dict[str, Any]:
        graph, wrap = self.plan.graph, accepting_any_shape if self.accepts_any_shape else None
        feeds = [inputs[tensor.name] for tensor in graph.inputs]
        results = self.executor.execute(feeds, self.stop, wrap=wrap)
        return {tensor.name: value for tensor, value in zip(graph.outputs, results, strict=True)}


def cut_out(graph: Graph, nodes: Sequence[Node], outputs: Sequence[TensorInfo]) -> Graph:
    return replace(graph, nodes=nodes, inputs=graph.inputs_of(nodes), outputs=tuple(outputs))


@contextmanager
def running(
    bound: BoundPlan, stop: Cancellation | None, *, accepts_any_shape: bool = False
) -> Iterator[LoadedPart]:
    executor = load(bound)
    try:
        yield LoadedPart(bound.plan, executor, stop, accepts_any_shape)
    finally:
        executor.unload()


def feeds_for(graph: Graph, values: Values) -> dict[str, Any]:
    return {tensor.name: values[tensor.name] for tensor in graph.inputs}
