"""The calls that need the optimizer, which is imported only here."""

import logging
from typing import TYPE_CHECKING

from armnn.ir.graph import Graph
from armnn.ir.plan import Plan
from armnn.runtime import BoundPlan, ListedBackends

if TYPE_CHECKING:
    from armnn.compile.formats import Model

_log = logging.getLogger("armnn")


def compile_model(model: "Model", backends: ListedBackends, wants_bytes: bool = False) -> BoundPlan:
    from armnn.compile.optimizer import make_plan
    from armnn.compile.optimizer.folding import shaped_graph_of

    graph = shaped_graph_of(model, backends.request.dims)
    try:
        bound = make_plan(graph, backends, model._description, wants_bytes=wants_bytes)
    except BaseException:
        backends.stop_workers()
        raise
    log_warnings(bound.plan)
    return bound


def compile_graph(graph: Graph, backends: ListedBackends) -> BoundPlan:
    """Make a plan of any graph, such as some layers of a model."""
    from armnn.compile.optimizer import make_plan

    return make_plan(graph, backends)


def compile_again(bound: BoundPlan, backend_id: str, wants_bytes: bool = False) -> BoundPlan:
    from armnn.compile.optimizer import recompile

    return recompile(bound, backend_id, wants_bytes=wants_bytes)


def log_warnings(plan: Plan) -> None:
    for warning in plan.warnings:
        _log.warning("%s", warning)
