"""Spreads series of cases over the child processes, and over the time that there is."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeAlias

from armnn.testing.runner import CaseRunner
from armnn.testing.series import Series

Progress: TypeAlias = Callable[[str, int, int], None]
"""Receives the name of a stage, the amount of it that is done, and its total."""

_SECONDS_BETWEEN_REPORTS = 0.25


class Scheduler:
    """With a budget, the series take turns, so that each gets its share of the cases."""

    def __init__(
        self, runners: Sequence[CaseRunner], budget: float | None, progress: Progress
    ) -> None:
        self._runners = runners
        self._budget = budget
        self._progress = progress
        self._start = time.monotonic()

    def run(self, stage: str, all_series: Sequence[Series], share: float | None = None) -> None:
        """Run the series to their ends, or for that share of what is left of the budget."""
        waiting = deque(series for series in all_series if not series.is_finished())
        finished: list[Series] = []
        total, now = len(waiting), time.monotonic()
        end = self._start + (self._budget or math.inf)
        deadline = math.inf if share is None else now + share * (end - now)

        def work(runner: CaseRunner) -> None:
            while time.monotonic() < deadline:
                try:
                    series = waiting.popleft()
                except IndexError:
                    return
                series.run_next(runner, end)
                while not self._budget and not series.is_finished():
                    series.run_next(runner, end)
                (finished if series.is_finished() else waiting).append(series)

        def report() -> None:
            if self._budget:
                seconds = math.ceil(self._budget)
                self._progress(stage, min(int(time.monotonic() - self._start), seconds), seconds)
            else:
                self._progress(stage, len(finished), total)

        with ThreadPoolExecutor(len(self._runners)) as pool:
            try:
                running = {pool.submit(work, runner) for runner in self._runners if total}
                while running:
                    report()
                    ended, running = wait(running, _SECONDS_BETWEEN_REPORTS, FIRST_EXCEPTION)
                    for future in ended:
                        future.result()
            except BaseException:  # Ctrl-C too: the pool would wait for every series
                for runner in self._runners:
                    runner.abort()
                raise
