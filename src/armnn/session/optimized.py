"""`optimize`: from a model and a list of backends to a network that can be loaded and saved."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from armnn.compile.planner import Planner
from armnn.errors import InvalidArgumentError
from armnn.ir.graph import ModelDescription, TensorInfo
from armnn.ir.graph.description import Origin
from armnn.ir.plan import Constraints, Placement, Plan
from armnn.ir.plan.file import plan_to_bytes, read_plan, write_plan
from armnn.plugins.registry import BackendRegistry
from armnn.plugins.signals import passing_signal_errors
from armnn.runtime import BoundPlan
from armnn.session.arguments import Arguments, Environment
from armnn.session.loaded import LoadedNetwork
from armnn.session.opening import Opening, StoredPlan
from armnn.verification.policy import Policy

if TYPE_CHECKING:
    from armnn.compile.formats import Model
    from armnn.workers import WorkersArgument


class CompileFaults(NamedTuple):
    """What went wrong with backends while a network was compiled, for the conformance kit."""

    broken_rules: Sequence[str] = ()
    failures: Sequence[tuple[str, str, str]] = ()  # a backend, an operator and the reason


class OptimizedNetwork:
    """A model whose layers are placed and compiled. It can be loaded many times, and pickled."""

    def __init__(
        self, plan: Plan, environment: Environment, bound: BoundPlan | None = None
    ) -> None:
        self.inputs: Mapping[str, TensorInfo] = needed_inputs(plan.description, plan.graph.inputs)
        """The type of each input that a run needs, by name."""
        self.outputs: Mapping[str, TensorInfo] = MappingProxyType(plan.description.outputs)
        """The type of each output, by name."""
        self._plan = plan
        self._environment = environment
        self._faults = CompileFaults()
        self._unloaded: list[BoundPlan] = []  # the instances that compiled it serve the first load
        if bound:
            backends = bound.backends
            self._faults = CompileFaults(backends.interface_faults, backends.compile_failures)
            self._unloaded.append(bound)

    @cached_property
    def placement(self) -> tuple[Placement, ...]:
        """Where each layer runs, as for `Session.placement`."""
        return tuple(self._plan.placement)

    @passing_signal_errors()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, with the model and its compiled parts, that `Session` opens."""
        write_plan(self._with_bytes(), path)

    def __reduce__(self) -> tuple[Any, ...]:
        environment = self._environment._replace(registry=None)
        saved = plan_to_bytes(self._with_bytes())
        return _unpickle, (saved, self._plan.description.origin, environment)

    def _with_bytes(self) -> Plan:
        plan = self._plan
        if any(s.kind == "compiled" and s.compiled is None for _, s in plan.schedule.walk()):
            planner = Planner(self._environment.create_pool())
            with planner.listing(plan.request, Constraints(needs_bytes=True)) as backends:
                self._plan = planner.reuse(plan, backends).plan
                backends.release()
        return self._plan


def _unpickle(saved: bytes, origin: Origin, environment: Environment) -> OptimizedNetwork:
    plan = read_plan(saved)
    description = plan.description._replace(origin=origin)
    return OptimizedNetwork(plan._replace(description=description), environment)


def plan_of(network: OptimizedNetwork) -> Plan:
    return network._plan


def environment_of(network: OptimizedNetwork) -> Environment:
    return network._environment


def compile_faults_of(network: OptimizedNetwork) -> CompileFaults:
    return network._faults


def take_bound_plan(network: OptimizedNetwork) -> BoundPlan | None:
    """Return the plan with the instances that compiled it, unless a load has taken those."""
    try:
        return network._unloaded.pop()
    except IndexError:
        return None


def open_optimized(
    network: OptimizedNetwork, arguments: Arguments, environment: Environment
) -> Opening:
    bound = take_bound_plan(network) if environment.has_backends_of(network._environment) else None
    pool = bound.backends.pool if bound else environment.create_pool()
    return Opening(
        planner=Planner(pool, environment.strict),
        request=arguments.to_request(pool, environment.strict, network._plan.request),
        stored=StoredPlan(network._plan, "The optimized network", arguments.names_backends, bound),
    )


def needed_inputs(
    description: ModelDescription, inputs: Iterable[TensorInfo]
) -> Mapping[str, TensorInfo]:
    """Return the inputs that a run needs, as the file declares them."""
    return MappingProxyType({tensor.name: description.inputs[tensor.name] for tensor in inputs})


def optimize(
    model: "Model",
    backends: str | Iterable[str] | None = None,
    *,
    registry: BackendRegistry | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    hints: Mapping[str, str] | None = None,
    dims: Mapping[str, int] | None = None,
    import_enabled: bool = True,
    strict: bool = False,
    outputs: Iterable[str] | None = None,
    trust: bool | Iterable[str] | None = None,
    workers: "WorkersArgument" = None,
) -> OptimizedNetwork:
    """Split a model over the backends, and let each compile its share.

    The arguments mean the same as those of `Session`. Nothing is loaded onto a device yet.
    """
    arguments = Arguments.read(
        backends,
        options=options,
        hints=hints,
        dims=dims,
        outputs=outputs,
        trust=trust,
        import_enabled=import_enabled,
    )
    return optimize_with(model, arguments, Environment.read(registry, workers, strict))


@passing_signal_errors()
def optimize_with(
    model: "Model",
    arguments: Arguments,
    environment: Environment,
    constraints: Constraints = Constraints(),  # noqa: B008
) -> OptimizedNetwork:
    """For a network that will be saved, `needs_bytes` spares an engine a second compile."""
    from armnn.compile.formats import Model

    if not isinstance(model, Model):
        raise InvalidArgumentError(
            f"optimize() takes what load_model() returns, not {type(model).__name__}"
        )
    pool = environment.create_pool()
    request = arguments.to_request(pool, environment.strict, model_format=model.format)
    planner = Planner(pool, environment.strict)
    bound = Opening(
        planner=planner, request=request, constraints=constraints, model=model
    ).find_plan()
    return OptimizedNetwork(bound.plan, environment, bound)


def checked_on(network: OptimizedNetwork, samples: Iterable[Mapping[str, Any]]) -> OptimizedNetwork:
    """Check a network on these inputs. Return one without its faults, that records the checks."""
    plan, environment = network._with_bytes(), network._environment
    if plan is not (network._unloaded[0].plan if network._unloaded else None):
        network = OptimizedNetwork(plan, environment)  # the form that is saved must be checked
    opening = open_optimized(network, Arguments.read(plan.request.backends), environment)
    opening.policy = Policy(seconds_left=math.inf)
    opening.is_remembered = False
    loaded = LoadedNetwork(opening)
    try:
        for sample in samples:
            loaded.run(sample)
    finally:
        loaded.unload()
    assert opening.plan
    return OptimizedNetwork(opening.ledger.noted_in(opening.plan), environment)
