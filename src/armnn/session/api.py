"""`Session`: `load_model`, `optimize` and `Runtime.load_network` in one."""

import os
import weakref
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeGuard

from armnn.backend import Cancellation
from armnn.compile.planner import Planner
from armnn.errors import InvalidArgumentError
from armnn.ir.graph import ModelDescription, TensorInfo
from armnn.ir.parsers import format_of
from armnn.ir.plan import Placement, Plan
from armnn.ir.plan.file import is_saved_network, read_plan
from armnn.plugins.registry import BackendRegistry, backend_registry
from armnn.plugins.signals import passing_signal_errors
from armnn.runtime import Fallback, Profile, Transfer
from armnn.session.arguments import Arguments, CacheArgument, Environment, as_list, open_cache
from armnn.session.loaded import LoadedNetwork, facts_of, needs_unloading_at_exit
from armnn.session.opening import Opening, StoredPlan
from armnn.session.optimized import OptimizedNetwork, environment_of, needed_inputs, open_optimized
from armnn.verification.policy import Policy

if TYPE_CHECKING:
    from armnn.compile.formats import ModelSource
    from armnn.workers import WorkersArgument


class Session:
    """A model, split over backends and ready to run from any number of threads.

    Args:
        model: The path or bytes of an ONNX model or a saved network, an `onnx.ModelProto`, or what
            `load_model` or `optimize` returned.
        backends: Ids in order of preference. By default `ARMNN_BACKENDS`, else those of a saved
            network, else every registered backend by falling priority, with `CpuRef` last.
        registry: The backends to choose from. By default the process-wide registry, into which
            the installed backends are loaded if that has not happened yet.
        options: For each backend id, a dict of its options.
        hints: For each layer name, the backend to ask first.
        dims: Sizes for symbolic dimensions, for backends that need fixed shapes. A dimension
            without a symbol goes by its input and axis, as in `"x[2]"`.
        import_enabled: Whether tensors may pass between backends without a copy.
        strict: Whether a listed backend that cannot be used, or a saved network that would have
            to be compiled anew, is an error and not a warning.
        profile: Whether to time each workload and transfer, for the `profile` attribute.
        cache: Whether to keep the compiled network for later starts, or the folder for that. By
            default `ARMNN_NETWORK_CACHE`, if it is set.
        outputs: The names of any values of the main graph, which become the outputs. The layers
            that they do not need are dropped.
        trust: The backends that run as their engines do when called directly, or `True` for all.
        fallback: Whether a step that fails is run again on the next backend that takes it.
        observers: Objects whose methods are notified of backends, steps and fallbacks.
        workers: The backends that live in child processes, or a `Worker` for each id. By default
            `ARMNN_WORKERS`.
        verify: By default, the first runs of each untrusted backend are checked against `CpuRef`,
            once for this model, and wrong layers move to the next backend. `False` checks nothing,
            as does the default under `ARMNN_VERIFY=0`. `True` checks the first run of trusted
            backends too, without a time limit, and a number checks that many runs.
    """

    _checks_symbols = True  # whether a symbolic dimension must have one size in all inputs

    def __init__(
        self,
        model: "ModelSource | OptimizedNetwork",
        backends: str | Iterable[str] | None = None,
        *,
        registry: BackendRegistry | None = None,
        options: Mapping[str, Mapping[str, Any]] | None = None,
        hints: Mapping[str, str] | None = None,
        dims: Mapping[str, int] | None = None,
        import_enabled: bool = True,
        strict: bool = False,
        profile: bool = False,
        cache: CacheArgument = None,
        outputs: Iterable[str] | None = None,
        trust: bool | Iterable[str] | None = None,
        fallback: bool = False,
        observers: Iterable[object] = (),
        workers: "WorkersArgument" = None,
        verify: bool | int | None = None,
    ) -> None:
        arguments = Arguments.read(
            backends,
            options=options,
            hints=hints,
            dims=dims,
            outputs=outputs,
            trust=trust,
            import_enabled=import_enabled,
        )
        settings: dict[str, Any] = {
            "strict": strict,
            "profile": profile,
            "cache": Path(cache).expanduser().absolute() if cache and _is_path(cache) else cache,
            "fallback": fallback,
            "verify": verify,
            "observers": as_list(observers),
            "workers": as_list(workers),
        }
        if isinstance(model, OptimizedNetwork):
            inherited = environment_of(model)
            registry = inherited.registry if registry is None else registry
            settings["workers"] = inherited.workers if workers is None else settings["workers"]
        policy, network_cache = Policy.read(verify), open_cache(settings["cache"])
        with passing_signal_errors():
            environment = Environment.read(registry, settings["workers"], strict)
            opening = _begin_opening(model, arguments, environment, settings["observers"])
            opening.policy, opening.cache = policy, network_cache
            self._note_opening(opening)
            source: Any = model if opening.model is None else opening.model
            self._network = LoadedNetwork(
                opening,
                profile=profile,
                fallback=fallback,
                observers=settings["observers"],
                checks_symbols=self._checks_symbols,
            )
            self._finalizer = weakref.finalize(self, self._network.unload)
            self._finalizer.atexit = needs_unloading_at_exit(self._network)

        facts = facts_of(self._network)
        self.inputs: Mapping[str, TensorInfo] = needed_inputs(facts.description, facts.inputs)
        """The type of each input that a run needs, by name."""
        self.outputs: Mapping[str, TensorInfo] = MappingProxyType(facts.description.outputs)
        """The type of each output, by name."""
        self.metadata: dict[str, str] = dict(facts.description.metadata)
        """The model file's `metadata_props`."""
        self.profile: Profile | None = self._network.profile
        """The timings of the runs if the session has `profile=True`, else `None`."""
        self._has_own_registry = registry is not None and registry is not backend_registry()
        source = Path(source).absolute() if _is_path(source) else source
        self._recipe = partial(type(self), source, **arguments._asdict(), **settings)

    def _note_opening(self, opening: Opening) -> None:
        """A subclass may keep the opening, and with it the plan and all weights."""

    @property
    def placement(self) -> tuple[Placement, ...]:
        """Where each layer runs. The layers of a body follow the layer around them."""
        return tuple(facts_of(self._network).placement)

    @property
    def transfers(self) -> tuple[Transfer, ...]:
        """The tensors that one backend makes and another reads."""
        return self._network.transfers

    @property
    def fallbacks(self) -> tuple[Fallback, ...]:
        """A record for each step that another backend has had to run."""
        return self._network.fallbacks

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        outputs: Iterable[str] | None = None,
        timeout: float | None = None,
        cancellation: Cancellation | None = None,
        keep: bool | Iterable[str] = False,
    ) -> dict[str, Any]:
        """Run the model, and return its outputs by name, in its order. The caller owns them.

        Args:
            inputs: An array or a nested list for each input, by name.
            outputs: Return only these, in this order. Steps that they do not need are left out.
            timeout: The seconds after which the run is stopped with a `RunTimeoutError`.
            cancellation: Lets another thread stop the run, with an `ExecutionError`.
            keep: The outputs that stay in their backend's memory, as a `DeviceTensor` each, or
                `True` for all.
        """
        return self._network.run(
            inputs, outputs=outputs, timeout=timeout, cancellation=cancellation, keep=keep
        )

    def close(self) -> None:
        """Wait for the runs under way, and give the backends' memory back."""
        self._network.unload()
        self._finalizer.detach()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the arguments, so that the session is built again with the backends there."""
        if self._has_own_registry:
            raise InvalidArgumentError(
                "A Session with a registry of its own cannot be pickled: where it lands, it is "
                "built from the backends that are installed there."
            )
        return self._recipe, ()


class LenientSession(Session):
    """A session that lets one symbolic dimension have different sizes, as ONNX Runtime does."""

    _checks_symbols = False


class InspectedSession(Session):
    """A session that keeps its plan, for the tools that show one."""

    def _note_opening(self, opening: Opening) -> None:
        self._opening = opening

    @property
    def plan(self) -> Plan:
        assert self._opening.plan
        return self._opening.plan


def _begin_opening(
    model: Any, arguments: Arguments, environment: Environment, observers: Iterable[object]
) -> Opening:
    if isinstance(model, OptimizedNetwork):
        return open_optimized(model, arguments, environment)
    pool, strict = environment.create_pool(observers), environment.strict
    planner = Planner(pool, strict)
    if is_saved_network(model):
        plan = read_plan(model)
        label = repr(os.fspath(model)) if _is_path(model) else "The saved network"
        request = arguments.to_request(pool, strict, plan.request)
        stored = StoredPlan(plan, label, arguments.names_backends)
        return Opening(planner=planner, request=request, stored=stored)
    if not (_is_path(model) or isinstance(model, bytes)):
        from armnn.compile.formats import load_model

        model = load_model(model)  # a pickle must not see later changes to a message
    request = arguments.to_request(pool, strict, model_format=format_of(model))
    return Opening(planner=planner, request=request, model=model)


def description_of(session: Session) -> ModelDescription:
    """Return what the model's file says about itself, for the interfaces built on sessions."""
    return facts_of(session._network).description


def inferred_outputs_of(session: Session) -> tuple[TensorInfo, ...]:
    """Return the outputs with their inferred shapes, which may be more exact than the declared."""
    return facts_of(session._network).outputs


def _is_path(value: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(value, str | os.PathLike)
