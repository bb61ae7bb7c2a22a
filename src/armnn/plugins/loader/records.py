"""The records of a report, which are made only when somebody reads them."""

from dataclasses import dataclass
from enum import StrEnum
from types import SimpleNamespace
from typing import Any

from armnn.plugins.registry import BackendVersion


class LoadStatus(StrEnum):
    """The outcome of loading an entry point."""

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
    """One entry point. A field is None if the loader stopped before it learnt the value."""

    name: str
    backend_id: str | None
    """The id that the entry module declares. In a parser's record, that is the parser's id."""
    distribution: str
    distribution_version: str | None
    api_version: BackendVersion | None
    status: LoadStatus
    reason: str
    """The cause and the remedy. Empty for a backend that is loaded."""


def make_record(fields: dict[str, Any]) -> LoadRecord:
    """Return the record for the plain values that a load keeps."""
    version = fields["api_version"] and BackendVersion(*fields["api_version"])
    return LoadRecord(**fields | {"api_version": version, "status": LoadStatus(fields["status"])})
