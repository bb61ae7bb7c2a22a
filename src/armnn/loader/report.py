"""What the loader found, and what became of it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from types import SimpleNamespace

from armnn.registry import BackendFactory, BackendRegistry, BackendVersion

ENTRY_POINT_GROUP = "armnn.backends"


class Candidate(SimpleNamespace):
    """An entry point, as discovery finds it without importing anything. It is remembered."""

    name: str
    distribution: str
    distribution_version: str | None
    module: str = ""
    target: str = ""
    """`module` or `module:object`."""
    refused_as: str = ""
    """The status, if the metadata alone refuses it."""
    refused_because: str = ""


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


class Refusal(Exception):
    """A backend is not loaded. The text gives the cause and the remedy."""

    def __init__(self, status: LoadStatus, reason: str, details: str = "") -> None:
        super().__init__(reason)
        self.status = status
        self.details = details


# The methods come from SimpleNamespace: generating them would take a tenth of a warm start.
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


class LoadReport:
    """The records of one call of `load_dynamic_backends`, in the order of discovery."""

    def __init__(
        self,
        records: Iterable[LoadRecord],
        registry: BackendRegistry,
        factories: Mapping[str, BackendFactory],
        details: Iterable[str],
    ) -> None:
        self._records = tuple(records)
        self._registry = registry
        self._factories = dict(factories)
        self._details = tuple(details)

    @property
    def loaded(self) -> tuple[str, ...]:
        """The ids of the backends that are loaded."""
        return tuple(
            record.backend_id
            for record in self._records
            if record.status is LoadStatus.LOADED and record.backend_id
        )

    def get_details(self, record: LoadRecord) -> str:
        """Return the traceback or the child's last output behind a record, or an empty string."""
        return self._details[self._records.index(record)]

    def unload(self) -> None:
        """Deregister the loaded backends. Live sessions keep working."""
        factories, self._factories = self._factories, {}
        for backend_id, factory in factories.items():
            # The application may have given the id to something else since.
            if backend_id in self._registry and self._registry.get_factory(backend_id) is factory:
                self._registry.deregister(backend_id)

    def __iter__(self) -> Iterator[LoadRecord]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def __repr__(self) -> str:
        outcomes = ", ".join(f"{record.name}: {record.status}" for record in self._records)
        return f"<LoadReport [{outcomes}]>"
