"""A plan together with the live objects that one load of it needs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from armnn.backend import Workload
from armnn.ir.graph import Array, SubgraphView
from armnn.ir.plan import Plan, Step
from armnn.runtime.selection import ListedBackends


class LiveStep(NamedTuple):
    """What a backend instance has made of a step, which a plan cannot hold."""

    view: SubgraphView  # as the backend saw it, which is after its rewrites
    workload: Workload | None = None  # None: one layer, for the workload factory
    constants: Sequence[Array] = ()  # passed to the workload after its inputs


class BoundPlan(NamedTuple):
    """A plan that can be loaded once, since a backend instance serves one network."""

    plan: Plan
    backends: ListedBackends
    live_steps: Mapping[Step, LiveStep]
