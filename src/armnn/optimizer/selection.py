"""From the user's list of ids to backends that are ready to claim layers."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from armnn.backend import Backend, LayerSupport
from armnn.errors import BackendUnavailableError, InvalidArgumentError, describe
from armnn.loader import find_rejection
from armnn.registry import CPU_REF, BackendRegistry, did_you_mean, environment_list, nearest

_log = logging.getLogger("armnn")

_OUR_FOLDERS = {
    "OnnxRuntime": "onnxruntime",
    "OpenCl": "opencl",
    "OpenVino": "openvino",
    "SampleDynamic": "sample",
}


class _UnknownBackendError(BackendUnavailableError, InvalidArgumentError):
    """The id may be a typing error, or its distribution may be missing."""


@dataclass(frozen=True)
class Candidate:
    """A backend that has its options and can be asked about layers."""

    backend: Backend
    support: LayerSupport


def create_backend(registry: BackendRegistry, backend_id: str) -> Backend:
    """Call a registered factory and check its result, or raise `BackendUnavailableError`."""
    factory = registry.get_factory(backend_id)
    try:
        backend = factory()
    except (KeyboardInterrupt, BackendUnavailableError):
        raise
    except BaseException as error:  # sys.exit() too: it must not end the application
        raise BackendUnavailableError(
            f"its factory raised {describe(error).rstrip('.')}. Mend that, or disable the backend"
        ) from error
    if not isinstance(backend, Backend):
        raise BackendUnavailableError(
            f"its factory returned {backend!r}. It must return an instance of armnn.Backend"
        )
    actual_id = getattr(backend, "id", None)
    if actual_id != backend_id:
        raise BackendUnavailableError(
            f"its factory returned a backend with the id {actual_id!r}. "
            f"Set id = {backend_id!r} in its class"
        )
    return backend


def list_backends(backends: str | Iterable[str] | None, registry: BackendRegistry) -> list[str]:
    """Return the ids to try, in order of preference."""
    if backends is None:
        backends = environment_list("ARMNN_BACKENDS") or sorted(
            registry.get_backend_ids(),
            key=lambda id: (id == CPU_REF, -registry.get_priority(id), id),
        )
        if not backends:
            raise BackendUnavailableError("No backend is registered.")
    elif isinstance(backends, str):
        backends = backends.replace(",", " ").split()
    listed = list(backends) if isinstance(backends, Iterable) else []
    if not listed or not all(isinstance(id, str) for id in listed):
        raise InvalidArgumentError(
            f"backends is a list of ids, such as ['CpuRef'], not {backends!r}"
        )
    return list(dict.fromkeys(listed))


def prepare_backends(
    listed: Iterable[str],
    registry: BackendRegistry,
    options: Mapping[str, Mapping[str, Any]],
    strict: bool,
) -> dict[str, Candidate]:
    """Return the listed backends that can be used, with a warning for each of the others."""
    usable, skipped = {}, []
    for backend_id in listed:
        try:
            usable[backend_id] = _prepare(backend_id, registry, options.get(backend_id, {}))
        except BackendUnavailableError as error:
            if strict:
                raise
            skipped.append(error)
    if not usable:
        if len(skipped) == 1:
            raise skipped[0]
        raise BackendUnavailableError(" ".join(["No listed backend is left.", *map(str, skipped)]))
    for reason in skipped:
        _log.warning("%s It is skipped.", reason)
    return usable


def _prepare(backend_id: str, registry: BackendRegistry, options: Mapping[str, Any]) -> Candidate:
    if backend_id not in registry:
        raise _explain_absence(backend_id, registry)
    try:
        backend = create_backend(registry, backend_id)
    except BackendUnavailableError as error:
        raise _unavailable(backend_id, error) from error
    _check_options(backend, options)
    try:
        backend.options = MappingProxyType({**backend.default_options, **options})
        return Candidate(backend, backend.get_layer_support())
    except Exception as error:
        if options and isinstance(error, InvalidArgumentError):
            raise
        raise _unavailable(backend_id, error) from error


def _unavailable(backend_id: str, cause: Exception) -> BackendUnavailableError:
    return BackendUnavailableError(
        f"Backend {backend_id!r} is unavailable: {describe(cause).rstrip('.')}."
    )


def _check_options(backend: Backend, options: Mapping[str, Any]) -> None:
    if not isinstance(options, Mapping):
        raise InvalidArgumentError(f"options[{backend.id!r}] is a dict, not {options!r}")
    for key in options:
        if key not in backend.default_options:
            raise InvalidArgumentError(
                f"Backend {backend.id!r} has no option {key!r}. "
                f"Its options are: {', '.join(backend.default_options) or 'none'}."
            )


def _explain_absence(backend_id: str, registry: BackendRegistry) -> BackendUnavailableError:
    record = find_rejection(registry, backend_id)
    if record is not None:
        return BackendUnavailableError(
            f"Backend {backend_id!r} was rejected by the loader ({record.status}): "
            f"{str(record.reason).rstrip('.')}."
        )
    registered = registry.get_backend_ids()
    message = (
        f"Backend {backend_id!r} is unknown; "
        f"registered are: {registry.get_backend_ids_as_string() or 'none'}."
    )
    known = {*registered, *_OUR_FOLDERS}
    message += did_you_mean(backend_id, known)
    meant = nearest(backend_id, known)
    if meant in _OUR_FOLDERS and meant not in registered:
        folder = _OUR_FOLDERS[meant]
        message += (
            f" Install armnn-backend-{folder} for it, "
            f"from sample_backends/{folder} in the armnn-core repository."
        )
    return _UnknownBackendError(message)
