"""The records of a report, which are made only when somebody reads them."""

from dataclasses import dataclass
from enum import StrEnum
from types import SimpleNamespace
from typing import Any

from armnn.plugins.registry import BackendVersion


class LoadStatus(StrEnum):
    """The outcome of loading an entry point."""

    LOADED = "loaded"
    """The backend's factory is registered, and has not been called yet."""
    DISABLED = "disabled"
    """An argument, a variable or an observer left the backend out. It was not imported."""
    INCOMPATIBLE = "incompatible"
    """The backend needs another version of the Backend API or of the core."""
    DUPLICATE = "duplicate"
    """Another backend already has the id."""
    INVALID = "invalid"
    """The entry module breaks the loader's contract, or the metadata is damaged."""
    FAILED = "failed"
    """The import, `get_version` or `get_backend_id` raised an exception."""
    CRASHED = "crashed"
    """The backend killed the child process in which it was tried."""
    TIMED_OUT = "timed_out"
    """The backend hung the child process in which it was tried."""


@dataclass(init=False, repr=False, eq=False)
class LoadRecord(SimpleNamespace):
    """One entry point. A field is None if the loader stopped before it learnt the value."""

    name: str
    """The name of the entry point."""
    backend_id: str | None
    """The id that the entry module declares. In a parser's record, that is the parser's id."""
    distribution: str
    """The name of the distribution that has the entry point."""
    distribution_version: str | None
    """The version of that distribution."""
    api_version: BackendVersion | None
    """The Backend API version that `get_version()` returned."""
    status: LoadStatus
    """Whether the backend is loaded, and if not, the kind of cause."""
    reason: str
    """The cause and the remedy. Empty for a backend that is loaded."""


def make_record(fields: dict[str, Any]) -> LoadRecord:
    """Return the record for the plain values that a load keeps."""
    version = fields["api_version"] and BackendVersion(*fields["api_version"])
    return LoadRecord(**fields | {"api_version": version, "status": LoadStatus(fields["status"])})
