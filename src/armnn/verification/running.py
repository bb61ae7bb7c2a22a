"""Runs some layers of a model apart from the rest."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

from armnn.compile.optimizer import make_plan
from armnn.ir.graph import Graph, Node, TensorInfo
from armnn.ir.plan import Plan, Request
from armnn.plugins.registry import BackendRegistry
from armnn.runtime import ListedBackends, LoadedNetwork, LoadSettings

Values: TypeAlias = Mapping[str, Any]


def cut_out(graph: Graph, nodes: Sequence[Node], outputs: Sequence[TensorInfo]) -> Graph:
    return replace(graph, nodes=nodes, inputs=graph.inputs_of(nodes), outputs=tuple(outputs))


def request_for(request: Request, *backends: str) -> Request:
    """Return a request for some layers, with the options and the trust of the whole model's."""
    return request._replace(backends=backends, hints={}, dims={}, outputs=None, refusals={})


@contextmanager
def running(
    graph: Graph, request: Request, registry: BackendRegistry, checks_shapes: bool = True
) -> Iterator[tuple[Plan, LoadedNetwork]]:
    bound = make_plan(graph, ListedBackends(request, registry))
    settings = LoadSettings(make_plan, checks_symbols=False, checks_shapes=checks_shapes)
    network = LoadedNetwork(bound, settings)
    try:
        yield bound.plan, network
    finally:
        network.unload()


def feeds_for(graph: Graph, values: Values) -> dict[str, Any]:
    return {tensor.name: values[tensor.name] for tensor in graph.inputs}
