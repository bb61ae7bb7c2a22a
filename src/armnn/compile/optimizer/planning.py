"""Makes a plan of a graph, or makes one backend's steps of a plan again."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

from armnn.compile.optimizer.advice import (
    doubt_warnings,
    temporary_error_warnings,
    transfer_warnings,
)
from armnn.compile.optimizer.building import build
from armnn.compile.optimizer.claims import Claims, FoldingRequestedError
from armnn.compile.optimizer.custom_types import CustomTypes
from armnn.compile.optimizer.folding import fold_constants
from armnn.compile.optimizer.groups import groups_of_steps, nodes_of
from armnn.compile.optimizer.placement import Partition, place
from armnn.compile.optimizer.steps import StepCompiler, schedule
from armnn.errors import InvalidArgumentError, UnsupportedLayerError
from armnn.ir.graph import Graph, ModelDescription, Node, TensorInfo
from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.plan import Placement, Plan, Schedule, Step
from armnn.plugins.registry import did_you_mean
from armnn.runtime import BoundPlan, ListedBackends

_Within: TypeAlias = tuple[tuple[str, str], ...]


def make_plan(
    graph: Graph, backends: ListedBackends, description: ModelDescription | None = None
) -> BoundPlan:
    """Place and compile a graph."""
    request = backends.request
    if description is None:
        description = ModelDescription(_by_name(graph.inputs), _by_name(graph.outputs), {}, {})
    backends.start_those_due()
    _check_hinted_layers(graph, backends)
    if request.outputs is not None:
        graph = cut_to(graph, request.outputs)
        outputs = {t.name: description.outputs.get(t.name, t) for t in graph.outputs}
        description = description._replace(outputs=outputs)

    folding_limit = 0
    while True:  # a backend's folding limit is known only once a layer has reached that backend
        claims, compiler = Claims(backends, folding_limit), StepCompiler(backends)
        try:
            custom_types = CustomTypes(graph, claims)
            if custom_types.has_functions():
                graph = fold_constants(graph, folding_limit, custom_types.infer)
                claims = Claims(backends, folding_limit)
            partition, steps = build(place(graph, graph.nodes, claims), claims, compiler)
            break
        except FoldingRequestedError as requested:
            (folding_limit,) = requested.args
        graph = fold_constants(graph, folding_limit)
    infer_warnings = []
    for (backend_id, _, _), fault in custom_types.faults.items():
        backends.interface_faults.append(f"{backend_id}: {fault}")
        infer_warnings.append(f"Backend {backend_id!r} leaves types unknown: {fault}.")
    if partition.unplaced:
        raise UnsupportedLayerError(" ".join([_explain_unplaced(partition), *infer_warnings]))

    placement = tuple(_list_placements(partition, claims))
    plan = Plan(
        description=description,
        request=request,
        schedule=steps,
        placement=placement,
        targets={id: backends.get_target(id) for id in request.backends if id in backends.asked},
        skipped=tuple(backends.skipped),
        warnings=(
            *temporary_error_warnings(compiler.temporary_errors),
            *infer_warnings,
            *compiler.warnings,
            *doubt_warnings(partition),
            *transfer_warnings(steps, placement),
        ),
        exclusions=backends.constraints.on_layers,
        is_provisional=bool(compiler.temporary_errors),
    )
    return BoundPlan(plan, backends, compiler.live_steps)


def recompile(bound: BoundPlan, backend_id: str) -> BoundPlan:
    """Have a usable backend compile its layers again. If it gives one back, that is an error."""
    compiler = StepCompiler(bound.backends)
    plan = bound.plan._replace(schedule=_recompile(bound.plan.schedule, backend_id, compiler))
    return BoundPlan(plan, bound.backends, {**bound.live_steps, **compiler.live_steps})


def _recompile(old: Schedule, backend_id: str, compiler: StepCompiler) -> Schedule:
    graph, others = old.graph, []
    own: list[Step] = []
    for step in old.steps:
        if step.bodies is not None:
            others.append(
                replace(
                    step,
                    bodies={n: _recompile(b, backend_id, compiler) for n, b in step.bodies.items()},
                )
            )
        elif step.backend == backend_id and step.kind != "pattern":
            own.append(step)
        else:
            others.append(step)
    steps: list[Step] = []
    if own:
        nodes = nodes_of({node for step in own for node in step.origins}, graph)
        groups = groups_of_steps(graph, own, others)
        steps, refused = compiler.compile(backend_id, graph, nodes, others, groups)
        for node, reason in refused.items():
            raise UnsupportedLayerError(f"Backend {backend_id!r} gives {node} back: {reason}")
    return schedule(graph, [*others, *steps])


def cut_to(graph: Graph, names: tuple[str, ...]) -> Graph:
    """Return the graph with these values as its outputs, and only what they need."""
    values = {t.name: t for node in graph.nodes for t in (*node.reads, *node.outputs) if t}
    values |= _by_name((*graph.inputs, *graph.outputs))
    for name in names:
        if name not in values:
            raise InvalidArgumentError(
                f"outputs names {name!r}, which is no value of the main graph."
                f"{did_you_mean(name, values)}"
            )
    nodes = graph.needed_for(names)
    outputs = tuple(values[name] for name in names)
    read = _by_name((*(tensor for node in nodes for tensor in node.reads), *outputs))
    return replace(
        graph,
        nodes=nodes,
        inputs=tuple(tensor for tensor in graph.inputs if tensor.name in read),
        outputs=outputs,
        constants=graph.constants_among(read.values()),
    )


def _explain_unplaced(partition: Partition) -> str:
    node, others = partition.first_unplaced, len(partition.unplaced) - 1
    more = f" The same holds for {others:,} more of the layers." if others else ""
    return f"No listed backend runs {node}. {partition.unplaced[node]}.{more}"


def _list_placements(
    partition: Partition, claims: Claims, within: _Within = ()
) -> Iterator[Placement]:
    """Yield where each layer runs, with the layers of a body behind the layer around them."""
    for node in partition.graph.nodes:
        backend, declined, _, _, bodies = partition.assignments[node]
        yield Placement(node.name, node.op, backend, declined, within)
        if bodies is None:
            yield from _list_inner_layers(node, backend, claims, within)
        for name, body in (bodies or {}).items():
            yield from _list_placements(body, claims, (*within, (node.name, name)))


def _list_inner_layers(
    node: Node, backend: str, claims: Claims, within: _Within
) -> Iterator[Placement]:
    """Yield the layers in the bodies of a node that one backend runs whole."""
    for name, body in node.bodies.items():
        path = (*within, (node.name, name))
        for inner in body.nodes:
            declined = claims.refusals_of(inner)
            declined.pop(backend, None)
            yield Placement(inner.name, inner.op, backend, declined, path)
            yield from _list_inner_layers(inner, backend, claims, path)


def _check_hinted_layers(graph: Graph, backends: ListedBackends) -> None:
    hinted = [name for name, id in backends.request.hints.items() if id not in backends.skipped]
    names = {node.name for node in with_inner_nodes(graph.nodes)} if hinted else set()
    for name in hinted:
        if name not in names:
            suggestion = did_you_mean(str(name), names)
            raise InvalidArgumentError(f"The hints name {name!r}, which is no layer.{suggestion}")


def _by_name(tensors: tuple[TensorInfo, ...]) -> dict[str, TensorInfo]:
    return {tensor.name: tensor for tensor in tensors}
