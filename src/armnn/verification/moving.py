"""Chooses the layers to take from a backend that was found wrong."""

from collections.abc import Sequence

from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.plan import Exclusion, Plan
from armnn.verification.comparing import Finding

_SPARING_ROUNDS = 4  # after so many rounds, all of a fusion's layers move
_NARROW_ROUNDS = 8  # and after so many, all of their step's


def choose_moves(plan: Plan, findings: Sequence[Finding], round_number: int) -> list[Exclusion]:
    """Return the fewest layers whose move may fix the findings, and more in later rounds."""
    moves = []
    for finding in findings:
        nodes = finding.nodes
        if round_number >= _NARROW_ROUNDS:
            steps = (step for _, step in plan.schedule.walk() if nodes[-1] in step.origins)
            nodes = list(with_inner_nodes(node for step in steps for node in step.origins))
        elif finding.cure and round_number < _SPARING_ROUNDS:
            nodes = [finding.cure]
        reason = f"verification found {finding.place} wrong: {finding.text}"
        moves.append(Exclusion(finding.backend, reason, tuple(node.name for node in nodes)))
    return moves
