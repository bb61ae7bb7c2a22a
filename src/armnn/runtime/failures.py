"""The errors that pass between the runtime's parts, and naming the backend behind an error."""

from collections.abc import Iterator
from contextlib import contextmanager

from armnn.backend.tracebacks import log_traceback
from armnn.errors import BackendUnavailableError, ExecutionError, InvalidArgumentError, describe
from armnn.plugins.signals import raised_by_signal_handler


class AbsentDeviceError(ExecutionError, BackendUnavailableError):
    """A backend found out only while loading a network that it cannot be used here."""

    backend_id: str


class UnloadedError(InvalidArgumentError):
    """A run came after the network was unloaded."""

    def __init__(self, text: str = "The network is unloaded: it was closed before this run."):
        super().__init__(text)


class CancelledError(Exception):
    """The run's cancellation is set. `LoadedNetwork.run` turns this into a public error."""


class PassThroughError(Exception):
    """Takes its `__cause__`, for which no backend is to blame, out of a run unchanged."""


def failure(backend_id: str, doing: str, error: BaseException) -> ExecutionError:
    """`doing` completes the sentence "Backend X failed ..."."""
    return ExecutionError(f"Backend {backend_id!r} failed {doing}: {describe(error)}")


@contextmanager
def blaming(backend_id: str, doing: str) -> Iterator[None]:
    """Turn an exception in the block into an `ExecutionError` that names the backend."""
    try:
        yield
    except Exception as error:
        if raised_by_signal_handler(error):
            raise
        log_traceback(backend_id, doing, error)
        blamed = failure(backend_id, doing, error)
        if isinstance(error, BackendUnavailableError):
            blamed = AbsentDeviceError(*blamed.args)
            blamed.backend_id = backend_id
        raise blamed from error
