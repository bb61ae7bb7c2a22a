"""What `armnn explain` finds out about a model, for the terminal and for the page."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from armnn.backend import Backend, LayerSupport, Support
from armnn.compile.optimizer.placement import is_control_flow
from armnn.errors import BackendUnavailableError, UnsupportedLayerError
from armnn.ir.graph import Graph, Layer
from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.graph.views import layer_of
from armnn.ir.plan import CORE, Placement, Plan
from armnn.plugins.loader import LoadStatus, load_dynamic_backends
from armnn.plugins.registry import CPU_REF
from armnn.plugins.registry.backends import get_model_format
from armnn.reference import CpuRefBackend
from armnn.runtime import Fallback, Transfer
from armnn.runtime.selection import list_backends, started_alone
from armnn.session import optimize
from armnn.session.api import InspectedSession
from armnn.session.arguments import Arguments
from armnn.session.optimized import plan_of
from armnn.tools.cli.model_options import ModelRequest
from armnn.tools.cli.reasons import group_reasons
from armnn.tools.cli.timings import Timings, measure

NO_BACKEND = "no backend"  # no installed backend's id has a space


@dataclass(frozen=True)
class Share:
    """How many layers one backend got, and how many it declined."""

    backend: str
    layers: int
    fraction: float
    declined: int


@dataclass(frozen=True)
class DeclinedLayers:
    """The layers that one backend declined for one reason."""

    reason: str
    layers_by_op: Mapping[str, Sequence[int]]  # places in the placement; commonest operator first

    @property
    def count(self) -> int:
        return sum(map(len, self.layers_by_op.values()))


@dataclass(frozen=True)
class BodyShares:
    """One body of an `If`, `Loop` or `Scan`."""

    owner: int  # the place of that layer in the placement
    name: str
    layers_by_backend: Mapping[str, Sequence[int]]  # without those of further bodies inside


@dataclass(frozen=True)
class Explanation:
    """How a model is split. `placement` and `graph.nodes` are in the same order."""

    title: str
    graph: Graph
    backends: Sequence[str]  # listed and usable, in order of preference
    placement: Sequence[Placement]
    transfers: Sequence[Transfer]
    fallbacks: Sequence[Fallback]  # of the runs that were timed
    timings: Timings | None
    skipped: Sequence[str]  # why each of the other listed backends cannot be used
    notes: Sequence[str]
    unchecked: Mapping[int, str]  # by place in the placement, why CpuRef cannot check that layer

    @property
    def shares(self) -> list[Share]:
        placed = Counter(placed.backend for placed in self.placement)
        declined = Counter(id for placed in self.placement for id in placed.declined)
        return [
            Share(id, placed[id], placed[id] / max(placed.total(), 1), declined[id])
            for id in dict.fromkeys([*self.backends, *placed])
        ]

    @property
    def unplaced(self) -> dict[str, list[int]]:
        """The layers that every listed backend declined, by operator."""
        return self._by_op(i for i, p in enumerate(self.placement) if p.backend == NO_BACKEND)

    @property
    def refusals(self) -> dict[str, list[DeclinedLayers]]:
        """For each backend that declined a layer, its reasons, the commonest first."""
        refusals = {}
        for backend_id in self.backends:
            reasons = {
                index: placed.declined[backend_id]
                for index, placed in enumerate(self.placement)
                if backend_id in placed.declined
            }
            if groups := _largest_first(group_reasons(reasons, self._names_in)):
                refusals[backend_id] = [
                    DeclinedLayers(why, self._by_op(i)) for why, i in groups.items()
                ]
        return refusals

    @property
    def source_operators(self) -> dict[str, Counter[str]]:
        """For a model that a parser read: how many of the file's operators each backend has.

        An operator whose layers are on several backends counts for each of them.
        """
        found: dict[str, dict[str, str]] = {share.backend: {} for share in self.shares}
        for node, placed in zip(self.graph.nodes, self.placement, strict=True):
            if node.source and node.source.operator and node.source.details:
                found[placed.backend][node.source.details] = node.source.operator
        return {id: Counter(each.values()) for id, each in found.items() if each}

    def source_operator(self, index: int) -> str | None:
        """Return the operator of the file that a parser made a layer from."""
        source = self.graph.nodes[index].source
        return source.operator if source and source.operator else None

    def operator_label(self, index: int) -> str:
        op, original = self.placement[index].op, self.source_operator(index)
        return op if original in (None, op) else f"{op} of {original}"

    @cached_property
    def positions(self) -> dict[str, int]:
        return {placed.layer: index for index, placed in enumerate(self.placement)}

    @property
    def bodies(self) -> list[BodyShares]:
        found: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, placed in enumerate(self.placement):
            if placed.within:
                found[placed.within[-1]][placed.backend].append(index)
        return [
            BodyShares(self.positions[owner], name, _largest_first(layers))
            for (owner, name), layers in found.items()
        ]

    @property
    def transfers_by_route(self) -> dict[tuple[str, str, str], list[Transfer]]:
        """The transfers by source, destination and kind."""
        routes = defaultdict(list)
        for transfer in self.transfers:
            routes[transfer.source, transfer.destination, str(transfer.kind)].append(transfer)
        return dict(routes)

    @property
    def unchecked_by_operator(self) -> dict[tuple[str, str], list[str]]:
        """The names of the unchecked layers, by their operator and backend."""
        names = defaultdict(list)
        for placed in map(self.placement.__getitem__, self.unchecked):
            names[placed.op, placed.backend].append(placed.layer)
        return dict(names)

    def _names_in(self, index: int) -> set[str]:
        node = self.graph.nodes[index]
        nodes = list(with_inner_nodes([node]))
        tensors = (tensor for each in nodes for tensor in (*each.reads, *each.outputs) if tensor)
        return {*(each.name for each in nodes), *(tensor.name for tensor in tensors)}

    def _by_op(self, indices: Iterable[int]) -> dict[str, list[int]]:
        by_op = defaultdict(list)
        for index in indices:
            by_op[self.placement[index].op].append(index)
        return _largest_first(by_op)


def explain(request: ModelRequest, profile: bool) -> Explanation:
    """Split the model as a `Session` would. With `profile`, run it too."""
    report = load_dynamic_backends()
    listed = list_backends(request.backends, request.pool, request.model_format)
    request.check_named_backends(listed)
    usable, skipped = _split_by_usability(listed, request)
    notes = [
        f"{record.name} is installed but not loaded ({record.status}): {record.reason}"
        for record in report
        if record.status is not LoadStatus.LOADED and record.name not in listed
    ]
    fitting = (
        id
        for id in request.pool.get_backend_ids()
        if get_model_format(request.pool.registry, id) in (None, request.model_format)
    )
    if unlisted := sorted(set(fitting) - set(listed)):
        notes.append(f"Not listed, and so never asked: {', '.join(unlisted)}.")

    transfers: Sequence[Transfer] = ()
    fallbacks: Sequence[Fallback] = ()
    timings = None
    try:
        with InspectedSession(
            request.source, **request.keywords_for(usable), profile=profile
        ) as session:
            if session.profile:
                inputs = request.make_inputs(session)
                with inputs.advising_on_errors():
                    timings = measure(lambda: session.run(inputs), session.profile)
            plan, transfers, fallbacks = session.plan, session.transfers, session.fallbacks
    except UnsupportedLayerError:
        plan, on_cpu_ref = _place_what_fits(usable, request)
        if on_cpu_ref:
            notes.append(f"List {CPU_REF} last: it runs {on_cpu_ref:,} of the layers left over.")
    graph = _flatten(plan)
    return Explanation(
        title=request.path.name,
        graph=graph,
        unchecked=_find_unchecked(graph, plan.placement),
        backends=usable,
        placement=plan.placement,
        transfers=transfers,
        fallbacks=fallbacks,
        timings=timings,
        skipped=[*skipped.values()],
        notes=notes,
    )


def _find_unchecked(graph: Graph, placement: Sequence[Placement]) -> dict[int, str]:
    """Return the layers that a session cannot check, since `CpuRef` does not run them."""
    support, unchecked = CpuRefBackend().get_layer_support(), {}
    for index, (node, placed) in enumerate(zip(graph.nodes, placement, strict=True)):
        if placed.backend not in (CPU_REF, CORE, NO_BACKEND) and not is_control_flow(node):
            answer = support.is_layer_supported(layer_of(graph, node))
            if answer.reason is not None:
                unchecked[index] = answer.reason
    return unchecked


def _flatten(plan: Plan) -> Graph:
    """Return one graph of the placed layers, those of bodies too."""
    graphs = [plan.graph]
    graphs += (b for node in with_inner_nodes(plan.graph.nodes) for b in node.bodies.values())
    graphs += {graph for graph, _ in plan.schedule.walk()}  # a split body may have gained layers
    nodes = {node.name: node for graph in graphs for node in graph.nodes}
    constants = {name: value for graph in graphs for name, value in graph.constants.items()}
    return replace(plan.graph, nodes=[nodes[p.layer] for p in plan.placement], constants=constants)


def _split_by_usability(
    listed: Sequence[str], request: ModelRequest
) -> tuple[list[str], dict[str, str]]:
    """Return the backends that can be used, and the reason for each of the others."""
    skipped = {}
    for backend_id in listed:
        try:
            with started_alone(backend_id, request.pool, request.options):
                pass
        except BackendUnavailableError as error:
            skipped[backend_id] = str(error)
    if len(skipped) == len(listed):
        raise BackendUnavailableError(" ".join(skipped.values()))
    return [id for id in listed if id not in skipped], skipped


class _AnyLayer(LayerSupport):
    def is_layer_supported(self, layer: Layer) -> Support:
        return Support.yes()


class _CatchAll(Backend):
    """Takes the layers that all others decline, so that placement ends. It is never loaded."""

    id = NO_BACKEND

    def get_layer_support(self) -> LayerSupport:
        return _AnyLayer()


def _place_what_fits(usable: Sequence[str], request: ModelRequest) -> tuple[Plan, int]:
    """Return a plan, and how many of its layers without a backend `CpuRef` would run."""
    registry = request.pool.registry.copy()
    registry.register(NO_BACKEND, _CatchAll)
    keywords = request.keywords_for([*usable, CPU_REF, NO_BACKEND])
    arguments = {name: value for name, value in keywords.items() if name in Arguments._fields}
    workers = keywords.get("workers")
    plan = plan_of(optimize(request.load_model(), registry=registry, workers=workers, **arguments))
    placement = tuple(
        replace(
            placed,
            backend=placed.backend if placed.backend in (*usable, CORE) else NO_BACKEND,
            declined={id: reason for id, reason in placed.declined.items() if id in usable},
        )
        for placed in plan.placement
    )
    on_cpu_ref = sum(placed.backend not in (*usable, CORE, NO_BACKEND) for placed in plan.placement)
    return plan._replace(placement=placement), on_cpu_ref


def _largest_first(groups: Mapping[str, list[int]]) -> dict[str, list[int]]:
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))
