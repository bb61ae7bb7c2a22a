"""Objects through which a backend follows the life of its network."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class NetworkEvent:
    """What a context is told. Later versions may add fields."""

    network_id: int
    """The `id` of the loaded network."""
    error: BaseException | None = None
    """In `after_load_network` and `after_run`: what went wrong, if anything did."""


class BackendContext:
    """Is notified about its own network. Each "before" that returned gets its "after".

    The two run hooks are called in the running thread, and so from several threads at once.
    """

    def before_load_network(self, event: NetworkEvent) -> None:
        """No memory is acquired and no workload is made yet."""

    def after_load_network(self, event: NetworkEvent) -> None:
        """The network is ready, or has failed to load and holds no memory."""

    def before_run(self, event: NetworkEvent) -> None:
        """The inputs are checked, and no workload has run."""

    def after_run(self, event: NetworkEvent) -> None:
        """The outputs are in host memory, or the run has failed."""

    def before_unload_network(self, event: NetworkEvent) -> None:
        """No run is under way, and none will start."""

    def after_unload_network(self, event: NetworkEvent) -> None:
        """All memory is given back."""


class BackendProfilingContext:
    """Lets a backend take part in profiling. It is called in the running thread."""

    def synchronize(self) -> None:
        """Wait for queued work. With `profile=True`, called before a workload's clock stops."""

    def report_counters(self) -> Mapping[str, float]:
        """Return what to add to the counters `<backend id>.<name>`. Called after each run."""
        return {}
