"""The warnings about a placement that works, but may disappoint."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from armnn.compile.optimizer.placement import Partition
from armnn.ir.graph import Node
from armnn.ir.plan import Placement, Schedule

# A few kernels beside an engine stay under this. An engine that is cut up goes far over it.
_MANY_RETURNS = 32


def temporary_error_warnings(errors: Mapping[str, str]) -> Iterator[str]:
    for backend_id, reason in errors.items():
        yield (
            f"Backend {backend_id!r} failed to compile some layers, for a reason that may be "
            f"temporary: {reason}. The resulting placement is not cached."
        )


def _list_doubts(partition: Partition) -> Iterator[tuple[Node, str, str]]:
    for node in partition.graph.nodes:
        assignment = partition.assignments[node]
        if assignment.doubt is not None:
            yield node, assignment.backend, assignment.doubt
        for body in (assignment.bodies or {}).values():
            yield from _list_doubts(body)


def doubt_warnings(partition: Partition) -> Iterator[str]:
    by_backend: dict[str, list[tuple[Node, str]]] = {}
    for node, backend_id, reason in _list_doubts(partition):
        by_backend.setdefault(backend_id, []).append((node, reason))
    for backend_id, ((node, reason), *others) in by_backend.items():
        more = f" and {len(others):,} more" if others else ""
        yield (
            f"Backend {backend_id!r} runs {node}{more} with a doubt, since no later backend takes "
            f"it: {reason.rstrip('.')}. List CpuRef behind it for exact answers, or accept that "
            f"with trust=[{backend_id!r}]."
        )


def transfer_warnings(schedule: Schedule, placement: Sequence[Placement]) -> Iterator[str]:
    """Warn of a split that goes back and forth, with what cuts the first backend's share up."""
    stretches = Counter(id for id, _ in groupby(step.backend for _, step in schedule.walk()))
    if max(stretches.values(), default=0) <= _MANY_RETURNS:
        return
    cut_up = {id for id, count in stretches.items() if count > 1}
    refusals: dict[str, list[Placement]] = {}
    for placed in placement:
        for backend_id in cut_up.intersection(placed.declined):
            refusals.setdefault(backend_id, []).append(placed)
    message = f"A run changes between backends {stretches.total() - 1:,} times, which is slow."
    if not refusals:
        yield f"{message} The cause is the hints. Give fewer."
        return
    backend_id, declined = max(sorted(refusals.items()), key=lambda item: len(item[1]))
    ((op, count),) = Counter(placed.op for placed in declined).most_common(1)
    example = next(placed for placed in declined if placed.op == op)
    yield (
        f"{message} {backend_id!r} declines {len(declined):,} layers, {count:,} of them {op} "
        f"({example.declined[backend_id].rstrip('.')}). If that is only a doubt, pass "
        f"trust=[{backend_id!r}]. Otherwise list {example.backend!r} first. "
        "`armnn explain` shows the split."
    )
