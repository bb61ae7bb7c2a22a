"""`optimize`: from a model and a list of backends to a network that a runtime can load."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from armnn.backend import Backend
from armnn.errors import InvalidArgumentError
from armnn.formats import Model
from armnn.formats.model import graph_of
from armnn.graph import Graph, TensorInfo
from armnn.loader import ensure_loaded
from armnn.optimizer.placement import Placement, Placer
from armnn.optimizer.selection import list_backends, prepare_backends
from armnn.optimizer.steps import Step
from armnn.registry import BackendRegistry, backend_registry, did_you_mean

_log = logging.getLogger("armnn")


@dataclass(frozen=True)
class Plan:
    """All that a runtime needs to load a network."""

    graph: Graph
    steps: Sequence[Step]
    outputs: Sequence[TensorInfo]
    backends: Mapping[str, Backend]  # those that have steps
    registry: BackendRegistry
    import_enabled: bool
    faults: Sequence[str]  # where a backend broke the interface and was passed over


class OptimizedNetwork:
    """A model whose layers are placed and compiled. It can be loaded once."""

    def __init__(self, model: Model, placement: tuple[Placement, ...], plan: Plan) -> None:
        self.inputs: Mapping[str, TensorInfo] = model.inputs
        self.outputs: Mapping[str, TensorInfo] = model.outputs
        self.placement: tuple[Placement, ...] = placement
        self._plans = [plan]


def take_plan(network: OptimizedNetwork) -> Plan:
    """Hand over the plan, whose backend instances serve one loaded network only."""
    try:
        return network._plans.pop()
    except IndexError:
        raise InvalidArgumentError(
            "This network has been loaded before. Call optimize() again for another copy."
        ) from None


def optimize(
    model: Model,
    backends: str | Iterable[str] | None = None,
    *,
    registry: BackendRegistry | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    hints: Mapping[str, str] | None = None,
    dims: Mapping[str, int] | None = None,
    import_enabled: bool = True,
    strict: bool = False,
) -> OptimizedNetwork:
    """Split a model over the backends, and let each compile its share. See `Session`."""
    if not isinstance(model, Model):
        raise InvalidArgumentError(
            f"optimize() takes what load_model() returns, not {type(model).__name__}"
        )
    options, hints = _as_dict("options", options), _as_dict("hints", hints)
    graph = graph_of(model, _as_dict("dims", dims))
    if registry is None:
        ensure_loaded()
        registry = backend_registry()

    listed = list_backends(backends, registry)
    _check_listed("options", options, listed, strict)
    _check_listed("hints", hints.values(), listed, strict)
    candidates = prepare_backends(listed, registry, options, strict)
    hints = {layer: id for layer, id in hints.items() if id in candidates}
    _check_hinted_layers(hints, graph)

    faults: list[str] = []
    steps, placement = Placer(graph, candidates, hints, faults).run()
    busy = {step.backend for step in steps}
    used = {id: candidate.backend for id, candidate in candidates.items() if id in busy}
    plan = Plan(graph, steps, graph.outputs, used, registry, import_enabled, faults)
    return OptimizedNetwork(model, placement, plan)


def _as_dict(keyword: str, value: Mapping[str, Any] | None) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InvalidArgumentError(f"{keyword} is a dict, not {value!r}")
    return dict(value or {})


def _check_listed(keyword: str, named: Iterable[str], listed: Sequence[str], strict: bool) -> None:
    for backend_id in dict.fromkeys(map(str, named)):
        if backend_id not in listed:
            message = (
                f"The {keyword} name the backend {backend_id!r}, "
                f"which is not among the listed ones ({', '.join(listed)})."
            )
            if strict:
                raise InvalidArgumentError(message)
            _log.warning("%s They are ignored.", message)


def _check_hinted_layers(hints: Iterable[str], graph: Graph) -> None:
    names = {node.name for node in graph.nodes}
    for name in hints:
        if name not in names:
            suggestion = did_you_mean(str(name), names)
            raise InvalidArgumentError(f"The hints name {name!r}, which is no layer.{suggestion}")
