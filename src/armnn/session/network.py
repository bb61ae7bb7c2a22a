"""`optimize`: from a model and a list of backends to a network that can be loaded and saved."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from armnn.errors import InvalidArgumentError
from armnn.ir.graph import TensorInfo
from armnn.ir.plan import Placement, Plan
from armnn.ir.plan.file import plan_to_bytes, read_plan, write_plan
from armnn.plugins.registry import BackendRegistry
from armnn.plugins.signals import passing_signal_errors
from armnn.runtime import BoundPlan
from armnn.session.arguments import Arguments
from armnn.session.compiling import compile_model
from armnn.session.opening import Opened, Opener
from armnn.session.restoring import find_difference, restore

if TYPE_CHECKING:
    from armnn.compile.formats import Model
    from armnn.workers import Worker, WorkersArgument


class OptimizedNetwork:
    """A model whose layers are placed and compiled. It can be loaded many times, and pickled."""

    def __init__(
        self,
        plan: Plan,
        registry: BackendRegistry | None = None,
        strict: bool = False,
        bound: BoundPlan | None = None,
    ) -> None:
        self.inputs: Mapping[str, TensorInfo] = needed_inputs(plan)
        self.outputs: Mapping[str, TensorInfo] = MappingProxyType(plan.description.outputs)
        self._plan = plan
        self._registry = registry
        self._workers: dict[str, Worker] = {} if registry is None else registry._workers
        self._strict = strict
        self._interface_faults = tuple(bound.backends.interface_faults) if bound else ()
        self._compile_failures = tuple(bound.backends.compile_failures) if bound else ()
        # The backend instances that compiled it serve the first load.
        self._unloaded = [] if bound is None else [bound]

    @cached_property
    def placement(self) -> tuple[Placement, ...]:
        return tuple(self._plan.placement)

    @passing_signal_errors()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, with the model and its compiled parts, that `Session` opens."""
        write_plan(self._with_bytes(), path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (plan_to_bytes(self._with_bytes()), self._strict, self._workers)

    def _with_bytes(self) -> Plan:
        plan = self._plan
        if any(
            step.kind == "compiled" and step.compiled is None for _, step in plan.schedule.walk()
        ):
            backends = Opener(self._registry).list_backends(plan.request)
            plan = self._plan = restore(plan, backends, wants_bytes=True).plan
            backends.stop_workers()
        return plan

    def _open(self, opener: Opener, arguments: Arguments) -> Opened:
        try:
            bound = self._unloaded.pop()
        except IndexError:
            pass
        else:
            request = arguments.to_request(opener.registry, False, self._plan.request)
            backends = opener.list_backends(request)
            is_unchanged = backends.excluded.keys().isdisjoint(bound.plan.busy_backends) and (
                opener.registry is bound.backends.registry
                and not arguments.options
                and not find_difference(bound.plan, backends)
            )
            if is_unchanged:
                return opener.load(bound._replace(plan=bound.plan._replace(request=request)))
        return opener.open_plan(self._plan, arguments, "The optimized network")


def _unpickle(saved: bytes, strict: bool, workers: "dict[str, Worker]") -> OptimizedNetwork:
    network = OptimizedNetwork(read_plan(saved), strict=strict)
    network._workers = workers
    return network


def needed_inputs(plan: Plan) -> Mapping[str, TensorInfo]:
    """Return the inputs that a run needs, as the file declares them."""
    declared = plan.description.inputs
    return MappingProxyType({tensor.name: declared[tensor.name] for tensor in plan.graph.inputs})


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
    """Split a model over the backends, and let each compile its share. See `Session`."""
    arguments = Arguments.read(
        backends,
        options=options,
        hints=hints,
        dims=dims,
        outputs=outputs,
        trust=trust,
        import_enabled=import_enabled,
    )
    return optimize_with(model, arguments, registry, strict, workers=workers)


@passing_signal_errors()
def optimize_with(
    model: "Model",
    arguments: Arguments,
    registry: BackendRegistry | None = None,
    strict: bool = False,
    *,
    wants_bytes: bool = False,
    workers: "WorkersArgument" = None,
) -> OptimizedNetwork:
    """`wants_bytes` spares an engine a second compile, when the network is going to be saved."""
    from armnn.compile.formats import Model

    if not isinstance(model, Model):
        raise InvalidArgumentError(
            f"optimize() takes what load_model() returns, not {type(model).__name__}"
        )
    opener = Opener(registry, strict=strict, workers=workers)
    backends = opener.list_backends(arguments.to_request(opener.registry, strict))
    bound = compile_model(model, backends, wants_bytes)
    return OptimizedNetwork(bound.plan, opener.registry, strict, bound)
