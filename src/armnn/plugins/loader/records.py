"""The records of a report, which are made only when somebody reads them."""

from dataclasses import dataclass
from enum import StrEnum
from types import SimpleNamespace

from armnn.plugins.registry import BackendVersion


class LoadStatus(StrEnum):
    """What became of an entry point."""

    LOADED = "loaded"
    DISABLED = "disabled"
    INCOMPATIBLE = "incompatible"
    DUPLICATE = "duplicate"
    INVALID = "invalid"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMED_OUT = "timed_out"


@dataclass(init=False, repr=False, eq=False)
class LoadRecord(SimpleNamespace):
    """One entry point. What the loader did not get far enough to learn is None."""

    name: str
    backend_id: str | None
    distribution: str
    distribution_version: str | None
    api_version: BackendVersion | None
    status: LoadStatus
    reason: str
    """The cause and the remedy. Empty for a backend that is loaded."""
