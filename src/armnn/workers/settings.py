"""Which backends live in workers, and how."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

from armnn.errors import InvalidArgumentError
from armnn.plugins.registry import environment_list, split_names


@dataclass(frozen=True, slots=True, kw_only=True)
class Worker:
    """How to run a backend in a child process."""

    python: str | os.PathLike[str] | None = None
    """Another interpreter, which has the backend and this version of armnn-core."""

    timeout: float | None = None
    """The seconds that each step may take."""

    def __post_init__(self) -> None:
        if self.timeout is not None and not (isinstance(self.timeout, Real) and self.timeout > 0):
            raise InvalidArgumentError(f"timeout is a number of seconds, not {self.timeout!r}")
        if self.python is not None:
            if not isinstance(self.python, str | os.PathLike) or not os.fspath(self.python):
                raise InvalidArgumentError(f"python is an interpreter's path, not {self.python!r}")
            # Not resolved: a virtual environment's interpreter is a link out of it.
            path = os.path.expanduser(self.python)
            object.__setattr__(self, "python", os.path.abspath(path) if os.sep in path else path)


WorkersArgument: TypeAlias = str | Iterable[str] | Mapping[str, Worker] | None


def read_workers(workers: WorkersArgument) -> dict[str, Worker]:
    """Return the workers by backend id. For `None` they are those of `ARMNN_WORKERS`."""
    if workers is None:
        workers = environment_list("ARMNN_WORKERS")
    if isinstance(workers, str):
        workers = split_names(workers)
    if isinstance(workers, Iterable):
        pairs = (
            workers.items() if isinstance(workers, Mapping) else ((i, Worker()) for i in workers)
        )
        listed = list(pairs)
        if all(isinstance(id, str) and isinstance(worker, Worker) for id, worker in listed):
            return dict(listed)
    raise InvalidArgumentError(
        f"workers is a list of backend ids, or a dict from ids to armnn.Worker, not {workers!r}"
    )
