"""Decides which of two candidates is quicker, on a machine whose speed drifts."""

import math
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

_TIE = math.log(1.02)
_CLOSE = math.log(1.15)  # a machine's moods can favour one of two engines by this much
_MOST_ROUNDS = 40
_ROUNDS_IF_CLOSE = 12
_ROUNDS_FOR_STATISTICS = 5
# After so many rounds, ratios beyond this need no statistics.
_PLAIN_RATIOS = {1: math.log(4), 2: math.log(2), 3: math.log(1.5)}


class Duel(NamedTuple):
    ratio: float  # the challenger's time over the leader's
    is_tie: bool
    challenger_seconds: float
    leader_seconds: float


def hold_duel(
    challenger_turn: Callable[[], float], leader_turn: Callable[[], float], deadline: float
) -> Duel:
    """Let them take turns until the answer is clear, or the time is up. There is one round."""
    ours: list[float] = []
    theirs: list[float] = []
    logs: list[float] = []  # of the ratio in each round, from which drift cancels
    turns = [(ours, challenger_turn), (theirs, leader_turn)]
    while True:
        start = time.monotonic()
        for times, turn in turns:
            times.append(max(turn(), 1e-9))
        turns.reverse()
        logs.append(math.log(ours[-1] / theirs[-1]))
        middle, uncertainty = statistics.median(logs), _standard_error(logs)
        if len(logs) < _ROUNDS_FOR_STATISTICS:
            plain = _PLAIN_RATIOS.get(len(logs), math.inf)
            is_clear = min(logs) > plain or max(logs) < -plain
        else:
            is_clear = abs(abs(middle) - _TIE) > 3 * uncertainty or uncertainty < _TIE / 3
            is_clear &= abs(middle) > _CLOSE or len(logs) >= _ROUNDS_IF_CLOSE
        now = time.monotonic()
        if is_clear or len(logs) == _MOST_ROUNDS or now + (now - start) > deadline:
            is_tie = abs(middle) < min(max(_TIE, 1.5 * uncertainty), _CLOSE)
            return Duel(math.exp(middle), is_tie, *map(statistics.median, (ours, theirs)))


def _standard_error(values: list[float]) -> float:
    """Return that of their median, from their middle half, which one stall does not widen."""
    if len(values) < 2:
        return 0.0
    low, _, high = statistics.quantiles(values, n=4)
    return 0.93 * (high - low) / math.sqrt(len(values))
