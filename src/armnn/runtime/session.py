"""`Session`: `load_model`, `optimize` and `Runtime.load_network` in one."""

import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from armnn.errors import InvalidArgumentError
from armnn.formats import ModelSource, load_model
from armnn.graph import TensorInfo
from armnn.optimizer import Placement, Transfer, optimize
from armnn.registry import BackendRegistry, backend_registry
from armnn.runtime.profiling import Profile
from armnn.runtime.runtime import Runtime


class Session:
    """A model, split over backends and ready to run from any number of threads.

    Args:
        model: A path, bytes, an `onnx.ModelProto`, or what `load_model` returned.
        backends: Ids in order of preference. By default `ARMNN_BACKENDS`, else every registered
            backend by falling priority, with `CpuRef` last.
        registry: Used as it is. By default the process-wide one, loaded if nobody has loaded it.
        options: For each backend id, a dict of its options.
        hints: For each layer name, the backend to ask first.
        dims: Sizes for symbolic dimensions, for backends that need fixed shapes.
        import_enabled: Whether tensors may cross between backends without a copy.
        strict: Whether a listed backend that cannot be used is an error, and not a warning.
        profile: Whether to time each workload and transfer, for the `profile` attribute.
    """

    def __init__(
        self,
        model: ModelSource,
        backends: str | Iterable[str] | None = None,
        *,
        registry: BackendRegistry | None = None,
        options: Mapping[str, Mapping[str, Any]] | None = None,
        hints: Mapping[str, str] | None = None,
        dims: Mapping[str, int] | None = None,
        import_enabled: bool = True,
        strict: bool = False,
        profile: bool = False,
    ) -> None:
        loaded_model = load_model(model)
        if isinstance(backends, Iterator):
            backends = list(backends)
        network = optimize(
            loaded_model,
            backends,
            registry=registry,
            options=options,
            hints=hints,
            dims=dims,
            import_enabled=import_enabled,
            strict=strict,
        )
        runtime = Runtime()
        self._network = runtime.load_network(network, profile=profile)
        self._close = weakref.finalize(self, runtime.close)
        self.inputs: Mapping[str, TensorInfo] = network.inputs
        self.outputs: Mapping[str, TensorInfo] = network.outputs
        self.placement: tuple[Placement, ...] = network.placement
        self.transfers: tuple[Transfer, ...] = self._network.transfers
        self.profile: Profile | None = self._network.profile

        self._has_own_registry = registry is not None and registry is not backend_registry()
        self._recipe = partial(
            type(self),
            Path(model).absolute() if isinstance(model, str | os.PathLike) else loaded_model,
            backends if backends is None or isinstance(backends, str) else list(backends),
            options={id: dict(values) for id, values in (options or {}).items()},
            hints=dict(hints or {}),
            dims=dict(dims or {}),
            import_enabled=import_enabled,
            strict=strict,
            profile=profile,
        )

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the outputs by name, in the model's order. The caller owns them."""
        return self._network.run(inputs)

    def close(self) -> None:
        """Wait for the runs under way, and give the backends' memory back."""
        self._close()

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
