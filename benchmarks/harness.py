"""Interleaved timing, and the table that every benchmark prints."""

import math
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice

from armnn.tools.timing import standard_error, take_turns, time_runs

_LEAST_ROUNDS = 12
_PRECISE_ENOUGH = 0.005  # a median's relative standard error: half of a printed ratio's last digit


def timed(
    action: Callable[[], object], repeats: int = 1, seconds: float = math.inf
) -> Callable[[], float]:
    """Return a measurement of the median time of `action`, which ends early after `seconds`."""

    def measure() -> float:
        return statistics.median(time_runs(action, seconds, most=repeats)[0])

    return measure


def interleave(
    measurements: Mapping[str, Callable[[], float]], rounds: int, pause: float = 0.0
) -> dict[str, float]:
    """Return each measurement's median over the rounds, whose order rotates.

    `pause` gives an engine's threads time to stop spinning before the next one's turn. The
    rounds end early once more of them would not change a printed ratio.
    """
    turns = islice(take_turns(list(measurements.values()), pause), rounds)
    for done, samples in enumerate(turns, 1):
        if done % len(samples) == 0 and done >= _LEAST_ROUNDS and all(map(_is_precise, samples)):
            break
    return dict(zip(measurements, map(statistics.median, samples), strict=True))


def _is_precise(values: list[float]) -> bool:
    return standard_error(values) <= _PRECISE_ENOUGH * statistics.median(values)


@dataclass(frozen=True)
class Row:
    """Ours against a peer. `control` is a second copy of the peer, which shows the noise."""

    measure: str
    ours: float
    peer: float
    unit: str
    control: float | None = None
    target: float | None = None


def compare(
    measure: str,
    ours: Callable[[], float],
    peer: Callable[[], float],
    control: Callable[[], float],
    *,
    rounds: int,
    pause: float = 0.0,
    target: float | None = None,
    unit: str = "ms",
) -> Row:
    """Interleave three measurements, which are in seconds or bytes, and return their row."""
    scale = {"s": 1, "ms": 1e3, "µs": 1e6, "MB": 1e-6}[unit]
    medians = interleave({"ours": ours, "peer": peer, "control": control}, rounds, pause)
    ours_value, peer_value, control_value = (value * scale for value in medians.values())
    return Row(measure, ours_value, peer_value, unit, control_value, target)


def print_header(title: str) -> None:
    print(f"\n## {title}\n\n| Measure | Ours | Peer | Ratio | Control | Target |")
    print("|---|---|---|---|---|---|", flush=True)


def print_row(row: Row) -> None:
    ratio = row.ours / row.peer
    control = "" if row.control is None else f"{row.control / row.peer:.2f}"
    target = "" if row.target is None else f"{row.target}{' (missed)' * (ratio > row.target)}"
    print(
        f"| {row.measure} | {row.ours:.4g} {row.unit} | {row.peer:.4g} {row.unit} "
        f"| {ratio:.2f} | {control} | {target} |",
        flush=True,
    )
