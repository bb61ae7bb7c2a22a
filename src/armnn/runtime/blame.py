"""Names the backend behind an exception."""

from collections.abc import Iterator
from contextlib import contextmanager

from armnn.errors import (
    BackendUnavailableError,
    ExecutionError,
    describe,
)
from armnn.plugins.signals import raised_by_signal_handler


class AbsentDeviceError(ExecutionError, BackendUnavailableError):
    """A backend found, only when it came to load a network, that it cannot be used here."""

    backend_id: str


class CarrierError(Exception):
    """Takes its `__cause__`, for which no backend is to blame, out of a run unchanged."""


def failure(backend_id: str, doing: str, error: BaseException) -> ExecutionError:
    return ExecutionError(f"Backend {backend_id!r} failed {doing}: {describe(error)}")


@contextmanager
def blaming(backend_id: str, doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if raised_by_signal_handler(error):
            raise
        blamed = failure(backend_id, doing, error)
        if isinstance(error, BackendUnavailableError):
            blamed = AbsentDeviceError(*blamed.args)
            blamed.backend_id = backend_id
        raise blamed from error
