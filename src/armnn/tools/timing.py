"""The timing harness of `tune`, `bench`, `explain --profile` and the project's benchmarks.

A machine's speed drifts, so things that are compared take turns.
"""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

_Result = TypeVar("_Result")

Measure = Callable[[], float]

_TIE = math.log(1.02)
_CLOSE = math.log(1.15)  # other load on the machine can favour one of two engines by this much
_MOST_ROUNDS = 40
_ROUNDS_IF_CLOSE = 12
_ROUNDS_FOR_STATISTICS = 5
# After so many rounds, ratios beyond this need no statistics.
_OBVIOUS_RATIOS = {1: math.log(4), 2: math.log(2), 3: math.log(1.5)}


def time_runs(
    run: Callable[[], _Result], seconds: float, *, least: int = 1, most: float = math.inf
) -> tuple[list[float], _Result]:
    """Call `run` for about so long. Return the seconds of each call, and the last result."""
    durations = []
    deadline = time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        result = run()
        end = time.perf_counter()
        durations.append(end - start)
        if len(durations) >= most or (len(durations) >= least and end > deadline):
            return durations, result


def take_turns(measures: Sequence[Measure], pause: float = 0.0) -> Iterator[list[list[float]]]:
    """Call each measure once a round, in rotating order. After each round, yield all their values.

    `pause` gives an engine's threads time to stop spinning before the next one's turn.
    """
    values: list[list[float]] = [[] for _ in measures]
    order = list(range(len(measures)))
    while True:
        for index in order:
            time.sleep(pause)
            values[index].append(measures[index]())
        order.append(order.pop(0))
        yield values


def standard_error(values: Sequence[float]) -> float:
    """Return the standard error of the median. It uses quartiles, so one stall does not count."""
    if len(values) < 2:
        return 0.0
    low, _, high = statistics.quantiles(values, n=4)
    return 0.93 * (high - low) / math.sqrt(len(values))  # the factor for normal noise


class PairedTiming(NamedTuple):
    ratio: float  # the challenger's time over the leader's
    is_tie: bool
    challenger_seconds: float
    leader_seconds: float


def paired_timing(challenger: Measure, leader: Measure, deadline: float) -> PairedTiming:
    """Take turns until it is clear which is faster, or until the deadline, but at least once."""
    rounds = take_turns([challenger, leader])
    logs: list[float] = []  # of the ratio in each round, from which drift cancels
    while True:
        start = time.monotonic()
        ours, theirs = next(rounds)
        logs.append(math.log(max(ours[-1], 1e-9) / max(theirs[-1], 1e-9)))
        middle, uncertainty = statistics.median(logs), standard_error(logs)
        if len(logs) < _ROUNDS_FOR_STATISTICS:
            obvious = _OBVIOUS_RATIOS.get(len(logs), math.inf)
            is_clear = min(logs) > obvious or max(logs) < -obvious
        else:
            is_clear = abs(abs(middle) - _TIE) > 3 * uncertainty or uncertainty < _TIE / 3
            is_clear &= abs(middle) > _CLOSE or len(logs) >= _ROUNDS_IF_CLOSE
        now = time.monotonic()
        if is_clear or len(logs) == _MOST_ROUNDS or now + (now - start) > deadline:
            is_tie = abs(middle) < min(max(_TIE, 1.5 * uncertainty), _CLOSE)
            return PairedTiming(math.exp(middle), is_tie, *map(statistics.median, (ours, theirs)))
