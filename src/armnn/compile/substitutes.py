"""Plans and loads the small networks that run a step when its own backend does not."""

from collections.abc import Sequence

from armnn.compile.planner import Planner
from armnn.ir.graph import Graph
from armnn.ir.plan import Constraints, Exclusion, Request
from armnn.plugins.registry import CPU_REF
from armnn.runtime import BoundPlan, Executor, LoadSettings
from armnn.runtime.recovery import Substitute


class Substitutes:
    """The source of the substitutes for one plan."""

    def __init__(self, bound: BoundPlan, settings: LoadSettings) -> None:
        self.planner = Planner(bound.backends.pool)
        self._request = request_for_part(bound.plan.request)
        self._constraints = bound.backends.constraints._replace(needs_bytes=False)
        # The profiling service counts only the application's own loads and runs.
        self._settings = settings._replace(service=None)

    def load_substitute(
        self, graph: Graph, exclusions: Sequence[Exclusion], *, adds_cpu_ref: bool
    ) -> Substitute:
        request = self._request
        if adds_cpu_ref and CPU_REF not in request.backends:
            request = request._replace(backends=(*request.backends, CPU_REF))
        return self._load(graph, request, self._constraints.adding(exclusions))

    def load_reference(self, graph: Graph) -> Substitute:
        return load(self.planner.plan(graph, self._request._replace(backends=(CPU_REF,))))

    def _load(self, graph: Graph, request: Request, constraints: Constraints) -> Substitute:
        return load(self.planner.plan(graph, request, constraints), self._settings)


def load(bound: BoundPlan, settings: LoadSettings = LoadSettings()) -> Executor:  # noqa: B008
    """Load a plan whose steps can fall back, and whose answers nobody checks."""
    return Executor(bound, settings, Substitutes(bound, settings))


def request_for_part(request: Request) -> Request:
    """Return a request for some of a model's layers, with the options and trust of the whole."""
    return request._replace(hints={}, dims={}, outputs=None)
