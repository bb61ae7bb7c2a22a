"""Binds a plan that was made earlier to new backend instances, if it still holds for them."""

from collections.abc import Sequence

from armnn.backend import Backend, CompilerBackend
from armnn.backend.traits import traits_of
from armnn.errors import BackendUnavailableError, UnsupportedLayerError
from armnn.ir.graph import Graph
from armnn.ir.graph.views import layer_of, node_of
from armnn.ir.plan import Plan, Request, Step
from armnn.ir.plan.values import encode_value
from armnn.runtime import BoundPlan, ListedBackends
from armnn.session.compiling import compile_again


class StalePlanError(BackendUnavailableError):
    """A plan does not hold for the backends that are here."""


def restore(plan: Plan, backends: ListedBackends, *, wants_bytes: bool = False) -> BoundPlan:
    """Return the plan ready to be loaded, or raise `BackendUnavailableError`."""
    steps: dict[str, list[tuple[Graph, Step]]] = {id: [] for id in plan.busy_backends}
    for graph, step in plan.schedule.walk():
        steps[step.backend].append((graph, step))
    for backend_id in steps:
        check_target(plan, backends, backend_id)

    bound = BoundPlan(plan._replace(request=backends.request), backends, {})
    for backend_id, own in steps.items():
        backend = backends.start(backend_id)
        kinds = {step.kind for _, step in own}
        if isinstance(backend, CompilerBackend):
            must_compile = any(s.kind == "compiled" and s.compiled is None for _, s in own)
            if not must_compile:
                continue  # nothing that might need the compiler is called
        elif wants_bytes:
            continue
        else:
            must_compile = _sees_subgraphs(backend) or not kinds <= {"layer", "pattern"}
        _claim_again(backends, backend_id, own)
        if must_compile:
            try:
                bound = compile_again(bound, backend_id, wants_bytes)
            except UnsupportedLayerError as error:
                raise StalePlanError(str(error)) from error
    return bound


def check_target(plan: Plan, backends: ListedBackends, backend_id: str) -> None:
    then, now = plan.targets[backend_id], backends.get_target(backend_id)
    if not plan.fits_target(backend_id, now):
        raise StalePlanError(
            f"Backend {backend_id!r} has the target {now!r} here, and compiled for {then!r}."
        )


def find_difference(plan: Plan, backends: ListedBackends) -> str | None:
    """Return the argument for which the plan is not the answer, if the request has one."""
    then, now = plan.request, backends.request
    deciding = _deciding_backends(plan, now)
    if deciding is None:
        return "backends"
    for name in ("hints", "dims", "outputs", "refusals"):
        if getattr(then, name) != getattr(now, name):
            return name
    for id in deciding:
        if (id in then.trust) != (id in now.trust):
            return "trust"
        earlier, options = then.options.get(id, {}), now.options.get(id, {})
        changed = {k for k, v in options.items() if k not in earlier or not _same(v, earlier[k])}
        if changed and not changed.issubset(traits_of(backends.start(id)).load_options):
            return "options"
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


def _sees_subgraphs(backend: Backend) -> bool:
    """Tell whether the backend may rely on having seen its subgraphs, when it makes workloads."""
    return any(
        getattr(getattr(backend, name), "__func__", None) is not getattr(Backend, name)
        for name in ("get_optimizations", "optimize_subgraph_view")
    )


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
    claims = (each for answer in answers.values() for each in answer._with_alternatives())
    in_groups = {node_of(layer) for claim in claims for layer in claim.together}
    for node, answer in answers.items():
        if not (answer or answer.is_doubtful or node in in_groups):
            raise StalePlanError(f"Backend {backend_id!r} now declines {node}: {answer.reason}.")
