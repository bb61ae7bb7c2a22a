"""The one way to a plan: from a graph, a request and constraints."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from armnn.compile.restoring import restore
from armnn.errors import BackendUnavailableError, UnsupportedLayerError
from armnn.ir.graph import Graph, ModelDescription
from armnn.ir.plan import Constraints, Plan, Request
from armnn.plugins.registry import CPU_REF
from armnn.runtime import BackendPool, BoundPlan, ListedBackends


class Planner(NamedTuple):
    """Makes plans for the backends of one pool."""

    pool: BackendPool
    strict: bool = False  # whether a listed backend that cannot be used is an error

    def plan(
        self,
        graph: Graph,
        request: Request,
        constraints: Constraints = Constraints(),  # noqa: B008
        description: ModelDescription | None = None,
    ) -> BoundPlan:
        """Place and compile a graph. An excluded layer that nobody else takes goes to `CpuRef`."""
        from armnn.compile.optimizer import make_plan  # a saved network starts without it

        try:
            with self.listing(request, constraints) as backends:
                return make_plan(graph, backends, description)
        except (UnsupportedLayerError, BackendUnavailableError):
            if CPU_REF in request.backends or not constraints.on_layers:
                raise
        request = request._replace(backends=(*request.backends, CPU_REF))
        return self.plan(graph, request, constraints, description)

    def reuse(self, plan: Plan, backends: ListedBackends) -> BoundPlan:
        """Bind an earlier plan to instances from `listing`, or raise `BackendUnavailableError`."""
        return restore(plan, backends)

    @contextmanager
    def listing(self, request: Request, constraints: Constraints) -> Iterator[ListedBackends]:
        """Give the backend instances for one plan, and release them if the block fails."""
        backends = ListedBackends(request, self.pool, constraints, strict=self.strict)
        try:
            yield backends
        except BaseException:
            backends.release()
            raise
