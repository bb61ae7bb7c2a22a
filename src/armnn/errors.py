"""Every error that the package raises on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class ArmNNError(Exception):
    """The base of all errors of this package."""


class InvalidArgumentError(ArmNNError, ValueError):
    """An argument, an option or an input cannot be used. It is also a `ValueError`."""


class BackendLoadError(ArmNNError):
    """`load_dynamic_backends(strict=True)` found a backend that it could not load."""

    def __init__(self, message: str, report: Any = None) -> None:
        super().__init__(message)
        self.report = report
        """The `LoadReport` of the load, with the reason for each backend."""


class BackendUnavailableError(ArmNNError):
    """A backend cannot be used here: it is unknown or rejected, or its factory failed."""


class ModelError(ArmNNError):
    """The model cannot be read, or is not a valid ONNX model."""


class UnsupportedLayerError(ArmNNError):
    """Every listed backend declined a layer.

    A backend's `compile` may raise it too, with the `layers` that it knows to be at fault.
    """

    def __init__(self, *args: object, layers: Iterable[Any] = ()) -> None:
        super().__init__(*args)
        self.layers = tuple(layers)


class ExecutionError(ArmNNError):
    """A backend failed while it loaded or ran a network."""


class RunTimeoutError(ExecutionError):
    """A run took longer than its `timeout`."""


class RunDeclinedError(ArmNNError):
    """Raised by a workload, with the reason, to have another backend run its step this once."""


class MissingPackageError(ArmNNError, ModuleNotFoundError):
    """A package is needed that a run-only install leaves out."""


@contextmanager
def needing_packages(purpose: str) -> Iterator[None]:
    """If an import in the block finds no module, say that `purpose` needs its package."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "armnn").partition(".")[0]
        if isinstance(error, MissingPackageError) or package == "armnn":
            raise
        raise MissingPackageError(
            f"{purpose} needs the package {package}, which is not installed. Install it, or "
            "install armnn-core with all its dependencies.",
            name=package,
        ) from error


def describe(error: BaseException) -> str:
    """Return an exception as the words of a reason."""
    if isinstance(error, ArmNNError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")
