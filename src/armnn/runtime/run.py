"""What the programs of one run have in common, in the bodies of loops too."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from armnn.backend import Cancellation
from armnn.runtime.instructions import Execute, Instruction
from armnn.runtime.observing import ShowStep
from armnn.runtime.profiling import Profile


class Run(NamedTuple):
    """How to make a run's calls."""

    recover: Callable[[Instruction, Exception, list[Any]], None]
    """Is given an instruction that failed. It fills in the results by other means, or raises."""

    execute: Execute = Instruction.execute
    cancellation: Cancellation | None = None
    profile: Profile | None = None
    show_step: ShowStep | None = None


class CompositeWorkload(ABC):
    """A workload that runs several steps, and reports each to `run.profile` and `run.show_step`."""

    @abstractmethod
    def __call__(self, run: Run, /, *inputs: Any) -> Any: ...
