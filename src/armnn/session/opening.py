"""Finds the plan for a model: a stored one if it still fits, or a new one from the planner."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from armnn.compile.planner import Planner
from armnn.compile.restoring import find_difference
from armnn.errors import (
    ArmNNError,
    BackendUnavailableError,
    ExecutionError,
    InvalidArgumentError,
)
from armnn.ir.graph import Graph, ModelDescription
from armnn.ir.plan import Constraints, Exclusion, Plan, Request
from armnn.ir.plan.cache import NetworkCache
from armnn.plugins.digests import digest_json
from armnn.runtime import BoundPlan
from armnn.runtime.failures import AbsentDeviceError
from armnn.runtime.selection import list_backends
from armnn.session.caching import CacheSlot
from armnn.session.keys import RequestKey, digest_graph
from armnn.verification.ledger import Ledger
from armnn.verification.policy import Policy

if TYPE_CHECKING:
    from armnn.compile.formats import ModelSource

_log = logging.getLogger("armnn")


class StoredPlan(NamedTuple):
    """A saved or optimized network."""

    plan: Plan
    label: str  # names it in a message
    has_named_backends: bool  # whether the user chose the backends, or left that to the plan
    bound: BoundPlan | None = None  # with the instances that compiled it, if none has loaded it yet


@dataclass(kw_only=True)
class Opening:
    """One model on its way to a plan. Each failure changes the constraints for the next attempt.

    The model is given as `stored`, as `model` or as `graph`, and moves on in that order.
    """

    planner: Planner
    request: Request
    constraints: Constraints = Constraints()  # noqa: RUF009
    stored: StoredPlan | None = None
    model: "ModelSource | None" = None
    graph: Graph | None = None
    description: ModelDescription | None = None
    cache: NetworkCache | None = None
    policy: Policy | None = None
    is_remembered: bool = True  # whether the results of checks are shared with other processes

    def __post_init__(self) -> None:
        self.ledger = Ledger()
        self.plan: Plan | None = None  # the latest
        self._model_digest: str | None = None  # of the model that the ledger is about
        self._slot: CacheSlot | None = None
        self._reads_cache = True
        self._is_from_cache = False
        self._warned: set[str] = set()
        if self.stored:
            self.constraints = self.constraints.adding(self.stored.plan.exclusions)
            self._warned.update(self.stored.plan.warnings if self.stored.bound else ())

    def find_plan(self) -> BoundPlan:
        """Return a plan that meets the request and the constraints so far."""
        bound = self._reuse_stored() or self._read_cache() or self._plan_anew()
        for warning in bound.plan.warnings:
            if warning not in self._warned:
                _log.warning("%s", warning)
        self._warned.update(bound.plan.warnings)
        self.plan = bound.plan
        return bound

    def note_failed_load(self, plan: Plan, error: ExecutionError) -> None:
        """Make sure that the next plan avoids this error, or raise it."""
        is_absent = isinstance(error, AbsentDeviceError) and not self.planner.strict
        if isinstance(error, AbsentDeviceError) and is_absent:
            is_absent = error.backend_id not in self.constraints.on_backends
            self.constraints = self.constraints.adding(
                [Exclusion(error.backend_id, str(error.__cause__))]
            )
        if self.stored:
            self._give_up_stored(error)
        elif self._is_from_cache and not isinstance(error, AbsentDeviceError):
            _log.debug("The cached network does not load, and is compiled anew: %s", error)
            self._reads_cache = False
        elif is_absent:
            self.start_from(plan)
        else:
            raise error

    def note_moves(self, plan: Plan, moves: Iterable[Exclusion]) -> None:
        """Keep these layers from their backends, in the next plan and in later processes."""
        self.ledger.moves |= {move: plan.targets.get(move.backend) for move in moves}
        self.ledger.save()
        self.constraints = self.constraints.adding(self.ledger.moves)
        self.start_from(plan)

    def start_from(self, plan: Plan) -> None:
        """Make any further plan from this plan's graph, whatever the model's file holds by now."""
        self.stored, self.model, self._reads_cache = None, None, False
        self.graph, self.description = plan.graph, plan.description
        self.request = _without_spent_hints(plan, self.request)
        if any(step.compiled is not None for _, step in plan.schedule.walk()):
            self.constraints = self.constraints._replace(needs_bytes=True)

    def _reuse_stored(self) -> BoundPlan | None:
        if self.stored is None:
            return None
        plan, bound = self.stored.plan, self.stored.bound
        self.stored = self.stored._replace(bound=None)
        try:
            with self.planner.listing(self.request, self.constraints) as backends:
                if bound and not backends.take_over(bound.backends):
                    bound = None
                if difference := find_difference(plan, backends):
                    raise _OtherArgumentsError(difference)
                if self._recall(lambda: plan.digest or digest_graph(plan.graph)):
                    backends.release()
                    self.start_from(plan)
                    return None
                if bound:
                    for backend_id in plan.busy_backends:
                        backends.start(backend_id)
                    return BoundPlan(
                        plan._replace(request=self.request), backends, bound.live_steps
                    )
                return self.planner.reuse(plan, backends)
        except BackendUnavailableError as error:
            self._give_up_stored(error)
        return None

    def _give_up_stored(self, error: ArmNNError) -> None:
        """Go on with the model inside the stored plan."""
        assert self.stored
        plan, label, has_named_backends, _ = self.stored
        if self.planner.strict:
            kind = ExecutionError if type(error) is ExecutionError else BackendUnavailableError
            raise kind(f"{label} cannot be loaded as it was compiled. {error}") from error.__cause__
        _log.warning("%s is placed and compiled anew. %s", label, error)
        for name, size in plan.request.dims.items():
            if self.request.dims[name] != size:
                raise InvalidArgumentError(
                    f"{label} has the dimension {name!r} fixed at {size}. "
                    f"For {self.request.dims[name]}, compile the ONNX model again."
                )
        from armnn.compile.formats.model import model_of

        request, pool = _without_spent_hints(plan, self.request), self.planner.pool
        is_about_arguments = isinstance(error, _OtherArgumentsError)
        if not (has_named_backends or is_about_arguments) and pool.get_backend_ids():
            listed = dict.fromkeys((*request.backends, *list_backends(None, pool)))
            request = request._replace(backends=tuple(listed))
        self.stored, self.model, self.request = None, model_of(plan, label), request
        vars(self).pop("_request_key", None)
        self._model_digest = None

    def _read_cache(self) -> BoundPlan | None:
        self._is_from_cache = False
        if self._reads_cache and self.cache and self.model is not None and not self._slot:
            key = self._request_key
            self._slot = CacheSlot.find(self.cache, self.model, key) if key else None
            if self._slot:
                self.constraints = self.constraints._replace(needs_bytes=True)
        while self._reads_cache and (slot := self._slot):
            with self.planner.listing(self.request, self.constraints) as backends:
                bound = slot.read(self.planner, backends)
                if bound and not self._recall(lambda: slot.model_digest):
                    self._is_from_cache = True
                    return bound
                backends.release()
            self._reads_cache = bound is not None  # now with the layers that checks have moved
        return None

    def _plan_anew(self) -> BoundPlan:
        slot = self._slot
        if self.graph is None:
            from armnn.compile.formats.model import description_of, load_model
            from armnn.compile.optimizer.folding import shaped_graph_of

            assert self.model is not None
            model = slot.load_model() if slot else load_model(self.model)
            self.graph = shaped_graph_of(model, self.request.dims)
            self.model, self.description = None, description_of(model)
        graph = self.graph
        if slot or self._model_digest is None:
            self._recall(lambda: slot.model_digest if slot else digest_graph(graph))
        bound = self.planner.plan(graph, self.request, self.constraints, self.description)
        if slot and not bound.backends.interface_faults:  # those warn at each start until fixed
            slot.write(bound, self.constraints)
        return bound

    def _recall(self, get_model_digest: Callable[[], str | None]) -> bool:
        """Read what earlier checks of the model found. Tell whether that adds constraints."""
        policy = self.policy
        # An explicit `verify=` checks in every session, unless the network is cached.
        is_remembered = self.is_remembered and policy and (policy.runs is None or self._slot)
        if not (policy and is_remembered and policy.checked_backends(self.request)):
            return False
        if (key := self._request_key) is None or (
            model := get_model_digest()
        ) == self._model_digest:
            return False
        explicit = policy.runs and self.cache and [policy.runs, str(self.cache.folder)]
        self._model_digest = model
        self.ledger = Ledger(model and digest_json([model, key.digest, explicit]))
        if not self.ledger.moves:
            return False
        with self.planner.listing(self.request, self.constraints) as backends:
            for move, target in list(self.ledger.moves.items()):
                try:
                    if backends.get_target(move.backend) != target:
                        self.ledger.drop(move)
                except BackendUnavailableError:  # the planner will say so
                    pass
            backends.release()
        before, self.constraints = self.constraints, self.constraints.adding(self.ledger.moves)
        return self.constraints != before

    @cached_property
    def _request_key(self) -> RequestKey | None:
        try:
            folder = self.cache.folder if self.cache else None
            return RequestKey(self.request, self.planner.pool, folder)
        except (InvalidArgumentError, OSError) as error:
            if self.cache and not self.stored:
                _log.warning("The network is not cached: %s.", str(error).rstrip("."))
            return None


class _OtherArgumentsError(BackendUnavailableError):
    """A stored plan is not the answer to the arguments that it is opened with."""


def _without_spent_hints(plan: Plan, request: Request) -> Request:
    """Drop the hints on layers that the plan's model has lost, to folding or to `outputs`."""
    if not plan.request.hints:
        return request
    spent = plan.request.hints.keys() - {placed.layer for placed in plan.placement}
    return request._replace(hints={n: id for n, id in request.hints.items() if n not in spent})
