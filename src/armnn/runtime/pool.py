"""The owner of a session's backend instances."""

from collections.abc import Iterator
from contextlib import contextmanager

from armnn.backend import Backend
from armnn.backend.tracebacks import log_traceback
from armnn.errors import BackendUnavailableError, describe
from armnn.plugins.registry import BackendRegistry


class BackendPool:
    """Creates backend instances from a registry, and releases them.

    An instance in this process needs no release. The pool of `armnn.workers` creates some in child
    processes, and ends those.
    """

    def __init__(self, registry: BackendRegistry) -> None:
        self.registry = registry

    def __contains__(self, backend_id: str) -> bool:
        return backend_id in self.registry

    def get_backend_ids(self) -> set[str]:
        return self.registry.get_backend_ids()

    def get_priority(self, backend_id: str) -> int:
        return self.registry.get_priority(backend_id) if backend_id in self.registry else 0

    def create(self, backend_id: str) -> Backend:
        """Return a new instance, or raise `BackendUnavailableError`."""
        return create_backend(self.registry, backend_id)

    def fingerprint(self, backend_id: str) -> str | None:
        """Return a digest of the backend's code, or `None` if a change could go unseen."""
        from armnn.plugins.registry.fingerprint import backend_fingerprint

        return backend_fingerprint(self.registry, backend_id)

    def release(self, backend: Backend) -> None:
        """Take back an instance whose network is unloaded, or that got no layer."""

    @contextmanager
    def reusing(self) -> Iterator[None]:
        """Let new instances take over what released ones held, for the length of the block."""
        yield

    def close(self) -> None:
        """The session is closing: make sure that no hung instance holds up the runs under way."""


def create_backend(registry: BackendRegistry, backend_id: str) -> Backend:
    """Call a registered factory and check its result, or raise `BackendUnavailableError`."""
    factory = registry.get_factory(backend_id)
    try:
        backend = factory()
    except (KeyboardInterrupt, BackendUnavailableError):
        raise
    except BaseException as error:  # sys.exit() too: it must not end the application
        log_traceback(backend_id, "in its factory", error)
        raise BackendUnavailableError(
            f"its factory raised {describe(error).rstrip('.')}. Fix that, or disable the backend"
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
