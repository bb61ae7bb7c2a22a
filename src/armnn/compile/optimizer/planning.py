"""Makes a plan of a graph, or makes one backend's steps of a plan again."""

from dataclasses import replace

from armnn.compile.optimizer.advice import crossing_warnings, doubt_warnings
from armnn.compile.optimizer.claims import Claims, FoldingRequestedError
from armnn.compile.optimizer.folding import fold_constants
from armnn.compile.optimizer.groups import groups_of_steps, nodes_of
from armnn.compile.optimizer.placement import Placer
from armnn.compile.optimizer.rounds import StepMaker, schedule
from armnn.errors import InvalidArgumentError, UnsupportedLayerError
from armnn.ir.graph import Graph, ModelDescription, TensorInfo
from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.plan import Plan, Schedule, Step
from armnn.plugins.registry import did_you_mean
from armnn.runtime import BoundPlan, ListedBackends


def make_plan(
    graph: Graph,
    backends: ListedBackends,
    description: ModelDescription | None = None,
    *,
    wants_bytes: bool = False,
) -> BoundPlan:
    """Place and compile a graph. With `wants_bytes`, every compiled part can be saved."""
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
    while True:  # a backend's wish is known only once it has been started, which may be never
        maker = StepMaker(backends, wants_bytes)
        placer = Placer(graph, Claims(backends, folding_limit), maker)
        try:
            steps = placer.run()
            break
        except FoldingRequestedError as requested:
            (folding_limit,) = requested.args
        graph = fold_constants(graph, folding_limit)
    placement = tuple(placer.placement())
    plan = Plan(
        description=description,
        request=request,
        schedule=steps,
        placement=placement,
        targets={id: backends.get_target(id) for id in request.backends if id in backends.asked},
        skipped=tuple(backends.skipped),
        warnings=(
            *(
                f"Backend {id!r} failed to compile some layers, for a reason that may be "
                f"temporary: {reason}. The resulting placement is not cached."
                for id, reason in maker.temporary_errors.items()
            ),
            *maker.warnings,
            *doubt_warnings(placer.kept_doubts()),
            *crossing_warnings(steps, placement),
        ),
        is_provisional=bool(maker.temporary_errors),
    )
    return BoundPlan(plan, backends, maker.live_steps)


def recompile(bound: BoundPlan, backend_id: str, *, wants_bytes: bool = False) -> BoundPlan:
    """Have a usable backend compile its layers again. If it gives one back, that is an error."""
    maker = StepMaker(bound.backends, wants_bytes)

    def again(old: Schedule) -> Schedule:
        graph, others = old.graph, []
        own: list[Step] = []
        for step in old.steps:
            if step.bodies is not None:
                others.append(replace(step, bodies={n: again(b) for n, b in step.bodies.items()}))
            elif step.backend == backend_id and step.kind != "pattern":
                own.append(step)
            else:
                others.append(step)
        steps: list[Step] = []
        if own:
            nodes = nodes_of({node for step in own for node in step.origins}, graph)
            groups = groups_of_steps(graph, own, others)
            steps, refused = maker.compile_round(backend_id, graph, nodes, others, groups)
            for node, reason in refused.items():
                raise UnsupportedLayerError(f"Backend {backend_id!r} gives {node} back: {reason}")
        return schedule(graph, [*others, *steps])

    plan = bound.plan._replace(schedule=again(bound.plan.schedule))
    return BoundPlan(plan, bound.backends, {**bound.live_steps, **maker.live_steps})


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


def _check_hinted_layers(graph: Graph, backends: ListedBackends) -> None:
    hinted = [name for name, id in backends.request.hints.items() if id not in backends.skipped]
    names = {node.name for node in with_inner_nodes(graph.nodes)} if hinted else set()
    for name in hinted:
        if name not in names:
            suggestion = did_you_mean(str(name), names)
            raise InvalidArgumentError(f"The hints name {name!r}, which is no layer.{suggestion}")


def _by_name(tensors: tuple[TensorInfo, ...]) -> dict[str, TensorInfo]:
    return {tensor.name: tensor for tensor in tensors}
