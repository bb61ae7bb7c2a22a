"""`Session`: `load_model`, `optimize` and `Runtime.load_network` in one."""

import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeGuard

from armnn.backend import Cancellation
from armnn.errors import InvalidArgumentError
from armnn.ir.graph import ModelDescription, TensorInfo
from armnn.ir.plan import Placement, Plan
from armnn.ir.plan.file import is_saved_network, read_plan
from armnn.plugins.registry import BackendRegistry, backend_registry
from armnn.runtime import Fallback, LoadedNetwork, Profile, Transfer
from armnn.session.arguments import Arguments
from armnn.session.network import OptimizedNetwork, needed_inputs
from armnn.session.opening import CacheArgument, Opened, Opener

if TYPE_CHECKING:
    from armnn.compile.formats import ModelSource
    from armnn.session.verifying import VerifyingNetwork
    from armnn.workers import WorkersArgument


class Session:
    """A model, split over backends and ready to run from any number of threads.

    Args:
        model: The path or bytes of an ONNX model or a saved network, an `onnx.ModelProto`, or what
            `load_model` or `optimize` returned.
        backends: Ids in order of preference. By default `ARMNN_BACKENDS`, else those of a saved
            network, else every registered backend by falling priority, with `CpuRef` last.
        registry: Used as it is. By default the process-wide one, loaded if nobody has loaded it.
        options: For each backend id, a dict of its options.
        hints: For each layer name, the backend to ask first.
        dims: Sizes for symbolic dimensions, for backends that need fixed shapes.
        import_enabled: Whether tensors may cross between backends without a copy.
        strict: Whether a listed backend that cannot be used, or a saved network that would have
            to be compiled anew, is an error and not a warning.
        profile: Whether to time each workload and transfer, for the `profile` attribute.
        cache: Whether to keep the compiled network for later starts, or the folder for that. By
            default `ARMNN_NETWORK_CACHE`, if it is set.
        outputs: Any values of the main graph. The layers that they do not need are dropped.
        trust: The backends that run as their engines do when called directly, or `True` for all.
        fallback: Whether a step that fails is run again on the next backend that takes it.
        observers: Objects whose hooks hear of backends, steps and fallbacks.
        workers: The backends that live in child processes, or a `Worker` for each id. By default
            `ARMNN_WORKERS`.
        verify: Whether to check the first run against `CpuRef`, or how many runs. Layers that are
            off move to the next backend.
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
        verify: bool | int = False,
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
            "observers": list(observers) if isinstance(observers, Iterator) else observers,
            "workers": list(workers) if isinstance(workers, Iterator) else workers,
        }
        if isinstance(model, OptimizedNetwork) and workers is None:
            settings["workers"] = model._workers or None
        if isinstance(model, OptimizedNetwork) and registry is None:
            registry = model._registry
        opener = Opener(registry, checks_symbols=self._checks_symbols, **settings)
        source: Any = model
        if isinstance(model, OptimizedNetwork):
            plan, network = model._open(opener, arguments)
        elif is_saved_network(model):
            label = repr(os.fspath(source)) if _is_path(model) else "The saved network"
            plan, network = opener.open_plan(read_plan(source), arguments, label)
        else:
            if not (_is_path(model) or (opener.is_caching and isinstance(model, bytes))):
                from armnn.compile.formats import load_model

                source = load_model(model)  # a pickle must not see later changes to a message
            plan, network = opener.open_model(source, arguments.to_request(opener.registry, strict))

        self._network: LoadedNetwork | VerifyingNetwork = network
        if opener.verification and opener.verification.runs_left:
            from armnn.session import verifying

            self._network = verifying.VerifyingNetwork(
                opener, Opened(plan, network), weakref.WeakMethod(self._take_over)
            )
        self._finalizer = weakref.finalize(self, self._network.unload)
        # At exit there is nothing to wait for a daemon thread's run for, but a device's memory.
        self._finalizer.atexit = network._holds_resources
        self._take_facts(plan)
        self.transfers: tuple[Transfer, ...] = network.transfers
        self.profile: Profile | None = network.profile

        self._has_own_registry = opener.registry._without_workers() is not backend_registry()
        source = Path(source).absolute() if _is_path(source) else source
        self._recipe = partial(type(self), source, **arguments._asdict(), **settings)

    def _take_over(self, plan: Plan, network: LoadedNetwork, is_verified: bool) -> None:
        """Describe a network that verification has loaded, and run the last one directly."""
        self._placement, self._targets = plan.placement, plan.targets
        self.transfers = network.transfers
        vars(self).pop("placement", None)
        if is_verified:
            self._network = network

    def _take_facts(self, plan: Plan) -> None:
        """Keep what describes the plan. The plan itself would keep all weights alive."""
        self._description, self._targets = plan.description, plan.targets
        self._inferred_outputs = plan.graph.outputs
        self._placement = plan.placement
        self.inputs: Mapping[str, TensorInfo] = needed_inputs(plan)
        self.outputs: Mapping[str, TensorInfo] = MappingProxyType(plan.description.outputs)
        self.metadata: dict[str, str] = dict(plan.description.metadata)

    @cached_property
    def placement(self) -> tuple[Placement, ...]:
        """Where each layer runs. The layers of a body follow the layer around them."""
        return tuple(self._placement)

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
    ) -> dict[str, Any]:
        """Return the outputs by name, in the model's order. The caller owns them.

        Args:
            outputs: Only these, in this order. Steps that they do not need are left out.
            timeout: The seconds after which the run is stopped with a `RunTimeoutError`.
            cancellation: Lets another thread stop the run, with an `ExecutionError`.
        """
        is_plain = outputs is None and timeout is None and cancellation is None
        return (is_plain and self._network._shortcut(inputs)) or self._network.run(
            inputs, outputs=outputs, timeout=timeout, cancellation=cancellation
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


def description_of(session: Session) -> ModelDescription:
    """Return what the model's file says about itself, for the interfaces built on sessions."""
    return session._description


def inferred_outputs_of(session: Session) -> tuple[TensorInfo, ...]:
    """Return the outputs with their inferred shapes, which may be more exact than the declared."""
    return session._inferred_outputs


def _is_path(value: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(value, str | os.PathLike)
