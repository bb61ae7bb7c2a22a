"""The entry points that the loader found, and the outcome of loading each."""

from collections.abc import Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from armnn.plugins.registry import BackendFactory, BackendRegistry

if TYPE_CHECKING:
    from armnn.plugins.loader.records import LoadRecord

ENTRY_POINT_GROUP = "armnn.backends"
BACKEND, PARSER = "backend", "parser"
"""The kinds of plug-in. An entry module has `get_<kind>_id` and `<kind>_factory`."""
ENTRY_POINT_GROUPS = {BACKEND: ENTRY_POINT_GROUP, PARSER: "armnn.parsers"}


class Candidate(SimpleNamespace):
    """An entry point, as discovery finds it without importing anything. The cache stores it."""

    kind: str
    name: str
    distribution: str
    distribution_version: str | None
    module: str = ""
    target: str = ""
    """`module` or `module:object`."""
    refused_as: str = ""
    """The status, if the metadata alone refuses it."""
    refused_because: str = ""

    @property
    def probe_target(self) -> str:
        """Its name in the probe and the cache. One module may be a backend and a parser."""
        return f"{self.kind} {self.target}"


class Refusal(Exception):
    """A plug-in is not loaded. The text gives the cause and the remedy."""

    def __init__(self, status: str, reason: str, details: str = "") -> None:
        super().__init__(reason)
        self.status = status
        """The value of a `LoadStatus`."""
        self.details = details


class LoadReport:
    """The records of one call of `load_dynamic_backends`, in the order of discovery."""

    def __init__(
        self,
        results: Iterable[tuple[dict[str, Any], str]],
        registry: BackendRegistry,
        factories: Mapping[str, BackendFactory],
    ) -> None:
        self._results = tuple(results)
        """The fields of each record, and its details."""
        self._registry = registry
        self._factories = dict(factories)

    @property
    def loaded(self) -> tuple[str, ...]:
        """The ids of the backends that are loaded."""
        return tuple(each["backend_id"] for each, _ in self._results if each["status"] == "loaded")

    def get_details(self, record: "LoadRecord") -> str:
        """Return the traceback or the child's last output behind a record, or an empty string."""
        return self._results[list(self).index(record)][1]

    def unload(self) -> None:
        """Deregister the loaded backends. Live sessions keep working."""
        factories, self._factories = self._factories, {}
        for backend_id, factory in factories.items():
            # The application may have given the id to something else since.
            if backend_id in self._registry and self._registry.get_factory(backend_id) is factory:
                self._registry.deregister(backend_id)

    def __iter__(self) -> "Iterator[LoadRecord]":
        from armnn.plugins.loader.records import make_record

        return (make_record(fields) for fields, _ in self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        outcomes = ", ".join(f"{record.name}: {record.status}" for record in self)
        return f"<{type(self).__name__} [{outcomes}]>"


class ParserReport(LoadReport):
    """The records of one call of `load_parsers`."""

    @property
    def factories(self) -> dict[str, BackendFactory]:
        """The guarded factory of each parser that is loaded, by id."""
        return dict(self._factories)
