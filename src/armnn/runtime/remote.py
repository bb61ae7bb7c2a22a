"""What the runtime has to know of a backend that lives in another process."""

from abc import ABC, abstractmethod
from typing import Any

from armnn.backend import Backend, Cancellation
from armnn.ir.plan import Step
from armnn.runtime.profiling import Stopwatch
from armnn.runtime.watching import Watcher


class RemoteBackend(Backend, ABC):
    """Stands in the host for the real backend."""

    @abstractmethod
    def stop_process(self) -> None:
        """End the process of a backend that has got no step."""

    @abstractmethod
    def hurry(self) -> None:
        """The network is closing: end the process if a step does not finish soon."""


class RemoteWorkload(ABC):
    """Stands in the host for one or more of that backend's steps."""

    @abstractmethod
    def load(self, step: Step, stopwatch: Stopwatch | None, watcher: Watcher | None) -> bool:
        """Load it there, and return whether it times and shows its steps itself."""

    @abstractmethod
    def __call__(self, cancellation: Cancellation | None, /, *inputs: Any) -> Any: ...
