"""What `armnn explain` finds out about a model, for the terminal and for the page."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from armnn.backend import Backend, LayerSupport, Support
from armnn.cli.made_up_inputs import Inputs
from armnn.cli.model_options import ModelRequest
from armnn.cli.reasons import group_reasons
from armnn.cli.timings import Timings, measure
from armnn.errors import BackendUnavailableError, UnsupportedLayerError
from armnn.formats import Model
from armnn.formats.model import graph_of
from armnn.graph import Graph, Layer
from armnn.graph.structure import with_inner_nodes
from armnn.loader import LoadStatus, load_dynamic_backends
from armnn.plan import Placement
from armnn.registry import CPU_REF, backend_registry
from armnn.runtime import Transfer
from armnn.runtime.selection import list_backends, start_alone
from armnn.session import Session, optimize

NO_BACKEND = "no backend"  # no installed backend's id has a space


@dataclass(frozen=True)
class Share:
    """What one backend got."""

    backend: str
    layers: int
    fraction: float
    declined: int


@dataclass(frozen=True)
class Refusal:
    """The layers that one backend declined for one reason."""

    reason: str
    layers_by_op: Mapping[str, Sequence[int]]  # places in the placement; commonest operator first

    @property
    def count(self) -> int:
        return sum(map(len, self.layers_by_op.values()))


@dataclass(frozen=True)
class Explanation:
    """How a model is split. `placement` and `graph.nodes` are in the same order."""

    title: str
    graph: Graph
    backends: Sequence[str]  # listed and usable, in order of preference
    placement: Sequence[Placement]
    transfers: Sequence[Transfer]
    timings: Timings | None
    skipped: Sequence[str]  # why each of the other listed backends cannot be used
    notes: Sequence[str]

    @property
    def shares(self) -> list[Share]:
        placed = Counter(placed.backend for placed in self.placement)
        declined = Counter(id for placed in self.placement for id in placed.declined)
        return [
            Share(id, placed[id], placed[id] / max(placed.total(), 1), declined[id])
            for id in dict.fromkeys([*self.backends, *placed])
        ]

    @property
    def homeless(self) -> dict[str, list[int]]:
        """The layers that every listed backend declined, by operator."""
        return self._by_op(i for i, p in enumerate(self.placement) if p.backend == NO_BACKEND)

    @property
    def refusals(self) -> dict[str, list[Refusal]]:
        """For each backend that declined a layer, its reasons, the commonest first."""
        refusals = {}
        for backend_id in self.backends:
            reasons = {
                index: placed.declined[backend_id]
                for index, placed in enumerate(self.placement)
                if backend_id in placed.declined
            }
            if groups := _largest_first(group_reasons(reasons, self._names_in)):
                refusals[backend_id] = [Refusal(why, self._by_op(i)) for why, i in groups.items()]
        return refusals

    @property
    def crossings(self) -> dict[tuple[str, str, str], list[Transfer]]:
        """The transfers by source, destination and kind."""
        routes = defaultdict(list)
        for transfer in self.transfers:
            routes[transfer.source, transfer.destination, str(transfer.kind)].append(transfer)
        return dict(routes)

    def _names_in(self, index: int) -> set[str]:
        node = self.graph.nodes[index]
        tensors = filter(None, (*node.reads, *node.outputs))
        return {self.placement[index].layer, *(tensor.name for tensor in tensors)}

    def _by_op(self, indices: Iterable[int]) -> dict[str, list[int]]:
        by_op = defaultdict(list)
        for index in indices:
            by_op[self.placement[index].op].append(index)
        return _largest_first(by_op)


def explain(request: ModelRequest, model: Model, profile: bool) -> Explanation:
    """Split the model as a `Session` would. With `profile`, run it too."""
    inputs = request.make_inputs(model) if profile else Inputs({}, {})
    report = load_dynamic_backends()
    listed = list_backends(request.backends, backend_registry())
    usable, skipped = _sift(listed, request)
    notes = [
        f"{record.name} is installed but not loaded ({record.status}): {record.reason}"
        for record in report
        if record.status is not LoadStatus.LOADED and record.name not in listed
    ]
    if unlisted := sorted(set(backend_registry().get_backend_ids()) - set(listed)):
        notes.append(f"Not listed, and so never asked: {', '.join(unlisted)}.")

    options = {id: values for id, values in request.options.items() if id not in skipped}
    transfers: Sequence[Transfer] = ()
    timings = None
    try:
        with Session(model, usable, options=options, dims=request.dims, profile=profile) as session:
            placement, transfers = session.placement, session.transfers
            if session.profile:
                with inputs.advising_on_errors():
                    timings = measure(lambda: session.run(inputs), session.profile)
    except UnsupportedLayerError:
        placement, rescued = _place_what_fits(model, usable, request)
        if rescued:
            notes.append(f"List {CPU_REF} last: it runs {rescued:,} of the layers left over.")
    graph = graph_of(model, request.dims)
    graph = replace(graph, nodes=list(with_inner_nodes(graph.nodes)))
    return Explanation(
        request.path.name, graph, usable, placement, transfers, timings, [*skipped.values()], notes
    )


def _sift(listed: Sequence[str], request: ModelRequest) -> tuple[list[str], dict[str, str]]:
    """Return the backends that can be used, and the reason for each of the others."""
    skipped = {}
    for backend_id in listed:
        try:
            start_alone(backend_id, backend_registry(), request.options)
        except BackendUnavailableError as error:
            skipped[backend_id] = str(error)
    if len(skipped) == len(listed):
        raise BackendUnavailableError(" ".join(skipped.values()))
    return [id for id in listed if id not in skipped], skipped


class _AnyLayer(LayerSupport):
    def is_layer_supported(self, layer: Layer) -> Support:
        return Support.yes()


class _StandIn(Backend):
    """Claims what is left, so that placement goes on to the end. It is never loaded."""

    id = NO_BACKEND

    def get_layer_support(self) -> LayerSupport:
        return _AnyLayer()


def _place_what_fits(
    model: Model, usable: Sequence[str], request: ModelRequest
) -> tuple[tuple[Placement, ...], int]:
    """Return the placement, and how many of its layers without a backend `CpuRef` would run."""
    registry = backend_registry().copy()
    registry.register(NO_BACKEND, _StandIn)
    options = {id: values for id, values in request.options.items() if id in usable}
    asked = [*usable, CPU_REF, NO_BACKEND]
    found = optimize(model, asked, registry=registry, options=options, dims=request.dims).placement
    placement = tuple(
        Placement(
            placed.layer,
            placed.op,
            placed.backend if placed.backend in usable else NO_BACKEND,
            {id: reason for id, reason in placed.declined.items() if id in usable},
            placed.within,
        )
        for placed in found
    )
    return placement, sum(placed.backend not in (*usable, NO_BACKEND) for placed in found)


def _largest_first(groups: Mapping[str, list[int]]) -> dict[str, list[int]]:
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))
