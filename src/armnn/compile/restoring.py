"""Binds a plan that was made earlier to new backend instances, if it still holds for them."""

from collections.abc import Sequence

from armnn.backend import Backend, CompilerBackend
from armnn.backend.traits import traits_of
from armnn.backend.workloads import with_alternatives
from armnn.errors import BackendUnavailableError, UnsupportedLayerError
from armnn.ir.graph import Graph
from armnn.ir.graph.views import layer_of, node_of
from armnn.ir.plan import Plan, Request, Step
from armnn.ir.plan.values import encode_value
from armnn.runtime import BoundPlan, ListedBackends


class StalePlanError(BackendUnavailableError):
    """A plan does not hold for the backends that are here."""


def restore(plan: Plan, backends: ListedBackends) -> BoundPlan:
    """Return the plan ready to be loaded, or raise `BackendUnavailableError`."""
    steps: dict[str, list[tuple[Graph, Step]]] = {id: [] for id in plan.busy_backends}
    for graph, step in plan.schedule.walk():
        steps[step.backend].append((graph, step))
    for backend_id in steps:
        check_target(plan, backends, backend_id)

    bound = BoundPlan(plan._replace(request=backends.request), backends, {})
    for backend_id, own in steps.items():
        backend = backends.start(backend_id)
        has_bytes = all(step.kind != "compiled" or step.compiled is not None for _, step in own)
        if isinstance(backend, CompilerBackend) and has_bytes:
            continue  # nothing that might need the backend's compiler is called
        _claim_again(backends, backend_id, own)
        if _has_only_kernels(backend) and {step.kind for _, step in own} <= {"layer", "pattern"}:
            continue  # compiling again would change nothing, and the optimizer is slow to import
        from armnn.compile.optimizer import recompile

        try:
            bound = recompile(bound, backend_id)
        except UnsupportedLayerError as error:
            raise StalePlanError(str(error)) from error
    return bound


def _has_only_kernels(backend: Backend) -> bool:
    own = type(backend)
    return (
        not isinstance(backend, CompilerBackend)
        and own.get_optimizations is Backend.get_optimizations
        and own.optimize_subgraph_view is Backend.optimize_subgraph_view
    )


def check_target(plan: Plan, backends: ListedBackends, backend_id: str) -> None:
    then, now = plan.targets[backend_id], backends.get_target(backend_id)
    if not plan.fits_target(backend_id, now):
        raise StalePlanError(
            f"Backend {backend_id!r} has the target {now!r} here, and compiled for {then!r}."
        )


def find_difference(plan: Plan, backends: ListedBackends) -> str | None:
    """Return a sentence about an argument for which the plan is not the answer, if there is one."""
    then, now = plan.request, backends.request

    def differing(argument: str, before: object, after: object) -> str:
        return f"It was compiled with other {argument}: {before!r}, and is opened with {after!r}."

    deciding = _deciding_backends(plan, now)
    if deciding is None:
        return differing("backends", list(then.backends), list(now.backends))
    for name in ("hints", "dims", "outputs"):
        if getattr(then, name) != getattr(now, name):
            return differing(name, getattr(then, name), getattr(now, name))
    for id in deciding:
        if (id in then.trust) != (id in now.trust):
            return differing("trust", list(then.trust), list(now.trust))
        earlier, options = then.options.get(id, {}), now.options.get(id, {})
        changed = {k for k, v in options.items() if k not in earlier or not _same(v, earlier[k])}
        if changed and not changed.issubset(traits_of(backends.start(id)).load_options):
            return differing("options", {id: dict(earlier)}, {id: dict(options)})
    return None


def _deciding_backends(plan: Plan, request: Request) -> Sequence[str] | None:
    """Return the listed backends up to the last busy one, if those would decide as the plan has.

    Backends that took no layer may be missing, and any may follow.
    """
    busy, listed = plan.busy_backends, request.backends
    if not set(busy).issubset(listed):
        return None
    deciding = listed[: max((listed.index(id) + 1 for id in busy), default=0)]
    earlier = iter(plan.request.backends)
    return deciding if all(id in earlier for id in deciding) else None


def _same(one: object, other: object) -> bool:
    try:
        return one is other or bool(encode_value(one, repr) == encode_value(other, repr))
    except ValueError:  # no plain data
        return False


def _claim_again(
    backends: ListedBackends, backend_id: str, steps: Sequence[tuple[Graph, Step]]
) -> None:
    """Ask as the optimizer did. The backend may have changed, or keep notes from being asked."""
    backends.prepare(backend_id)
    answers = {
        node: backends.ask(backend_id, layer_of(graph, node))
        for graph, step in steps
        for node in step.origins
    }
    claims = (each for answer in answers.values() for each in with_alternatives(answer))
    in_groups = {node_of(layer) for claim in claims for layer in claim.together}
    for node, answer in answers.items():
        if not (answer or answer.is_doubtful or node in in_groups):
            raise StalePlanError(f"Backend {backend_id!r} now declines {node}: {answer.reason}.")
