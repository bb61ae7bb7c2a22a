"""Takes the layers that are off from their backends."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from armnn.compile.optimizer import make_plan
from armnn.errors import UnsupportedLayerError
from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.plan import Plan, Request
from armnn.plugins.registry import CPU_REF
from armnn.runtime import BoundPlan, ListedBackends
from armnn.verification.steps import Finding

_SPARING_ROUNDS = 4  # after so many rounds, all of a fusion's layers move
_NARROW_ROUNDS = 8  # and after so many, all of their step's


class Move(NamedTuple):
    backend: str
    layers: tuple[str, ...]
    reason: str


def choose_moves(plan: Plan, findings: Sequence[Finding], round_number: int) -> list[Move]:
    """Return the fewest layers whose move may mend the findings, and more in later rounds."""
    moves = []
    for finding in findings:
        nodes = finding.nodes
        if round_number >= _NARROW_ROUNDS:
            steps = (step for _, step in plan.schedule.walk() if nodes[-1] in step.origins)
            nodes = list(with_inner_nodes(node for step in steps for node in step.origins))
        elif finding.cure and round_number < _SPARING_ROUNDS:
            nodes = [finding.cure]
        reason = f"verification found {finding.place} wrong: {finding.text}"
        moves.append(Move(finding.backend, tuple(node.name for node in nodes), reason))
    return moves


def request_after(request: Request, moves: Sequence[Move]) -> Request:
    refusals = {name: dict(reasons) for name, reasons in request.refusals.items()}
    for move in moves:
        for name in move.layers:
            refusals.setdefault(name, {})[move.backend] = move.reason
    return request._replace(refusals=refusals)


def plan_with(
    plan: Plan,
    moves: Sequence[Move],
    list_backends: Callable[[Request], ListedBackends],
    wants_bytes: bool,
) -> BoundPlan:
    """Place and compile anew. What no listed backend is left for goes to `CpuRef`."""
    names = {placed.layer for placed in plan.placement}
    hints = {name: id for name, id in plan.request.hints.items() if name in names}
    request = request_after(plan.request, moves)._replace(hints=hints)

    def make(request: Request) -> BoundPlan:
        backends = list_backends(request)
        try:
            return make_plan(plan.graph, backends, plan.description, wants_bytes=wants_bytes)
        except BaseException:
            backends.stop_workers()
            raise

    try:
        return make(request)
    except UnsupportedLayerError:
        if CPU_REF in request.backends:
            raise
    return make(request._replace(backends=(*request.backends, CPU_REF)))
