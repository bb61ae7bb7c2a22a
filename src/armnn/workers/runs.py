"""Takes the steps of all threads to one backend's worker, and repeats those that others cut off."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from armnn.backend import Cancellation
from armnn.errors import describe
from armnn.workers.channels import Head, HostStepChannel
from armnn.workers.keeper import Keeper
from armnn.workers.process import WorkerDiedError, WorkerProcess

_T = TypeVar("_T")

_INTERRUPTIONS_BEFORE_PRIORITY = 2
_POLL_SECONDS = 0.005


class _RunsOfThread(threading.local):
    def __init__(self) -> None:
        # For each run under way: the channel on which its contexts have heard `before_run`, if any.
        self.channels: list[tuple[WorkerProcess, HostStepChannel] | None] = []


class Runs:
    """A step whose worker is killed because of another run is repeated until it is done.

    Once that has happened twice, the step has priority: steps that could get the worker killed
    again wait for it.
    """

    def __init__(self, keeper: Keeper) -> None:
        self.keeper = keeper
        self.keep_one_thread = False
        """Whether all steps between `begin` and `end` use one thread in the worker."""
        self._thread = _RunsOfThread()

    def begin(self) -> None:
        self._thread.channels.append(None)

    def end(self, error: BaseException | None) -> None:
        """Send the request `("end", error text)`, if the run has had a step in the worker."""
        if (held := self._thread.channels.pop()) is None:
            return
        (process, channel), keeper = held, self.keeper
        try:
            if process.is_alive and not channel.is_abandoned:
                head = ("end", error and describe(error))
                process.ask(channel, head, (), keeper.step_seconds, None, lambda *_: None)
                keeper.count_success("end")
        except WorkerDiedError as death:  # the run has its results, and the next one a new worker
            if not death.is_bystander:
                keeper.count_death(process, "end", death)
        finally:
            process.return_channel(channel)

    def ask(
        self,
        head: Head,
        values: Sequence[Any],
        cancellation: Cancellation | None,
        read: Callable[[Sequence[Any], Any], _T],
    ) -> _T:
        """Run a step, and return what `read` makes of the answer's values and notes.

        `read` raises one of `DAMAGE` for an answer that does not fit, which ends the worker.
        """
        keeper, interruptions, token = self.keeper, 0, None
        try:
            while True:
                process, seconds = keeper.get_process(cancellation), keeper.step_seconds
                can_be_stopped = cancellation is not None or seconds is not None
                if can_be_stopped and not token and (keeper.priority_steps or process.is_congested):
                    keeper.check_wanted(cancellation)
                    time.sleep(_POLL_SECONDS)
                    continue
                try:
                    if self.keep_one_thread:
                        channel = self._get_channel_of_run(process)
                        result = process.ask(channel, head, values, seconds, cancellation, read)
                    else:
                        channel = process.take_channel()
                        try:
                            result = process.ask(channel, head, values, seconds, cancellation, read)
                        finally:
                            process.return_channel(channel)
                except WorkerDiedError as death:
                    if not death.is_bystander:
                        keeper.count_death(process, head, death)
                    if not death.is_bystander or keeper.is_closing:
                        raise
                    if (interruptions := interruptions + 1) == _INTERRUPTIONS_BEFORE_PRIORITY:
                        keeper.priority_steps.add(token := object())
                    continue
                keeper.count_success(head)
                return result
        finally:
            if token:
                keeper.priority_steps.discard(token)

    def ask_between_steps(
        self, head: Head, values: Sequence[Any], read: Callable[[Sequence[Any], Any], _T]
    ) -> _T:
        """Send a request that belongs to no run."""
        self.begin()
        try:
            return self.ask(head, values, None, read)
        finally:
            if held := self._thread.channels.pop():
                held[0].return_channel(held[1])

    def _get_channel_of_run(self, process: WorkerProcess) -> HostStepChannel:
        channels = self._thread.channels
        held = channels[-1]
        if held is None or held[0] is not process or held[1].is_abandoned:
            channels[-1] = None
            if held:
                held[0].return_channel(held[1])
            held = channels[-1] = (process, process.take_channel())
        return held[1]
