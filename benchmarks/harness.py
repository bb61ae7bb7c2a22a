"""Interleaved timing, and the table that every benchmark prints."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

_LEAST_ROUNDS = 12
_PRECISE_ENOUGH = 0.005  # a median's relative standard error: half of a printed ratio's last digit


def timed(
    action: Callable[[], object], repeats: int = 1, seconds: float = math.inf
) -> Callable[[], float]:
    """Return a measurement of the median time of `action`, which ends early after `seconds`."""

    def measure() -> float:
        samples, spent = [], 0.0
        while len(samples) < repeats and spent < seconds:
            start = time.perf_counter()
            action()
            samples.append(time.perf_counter() - start)
            spent += samples[-1]
        return statistics.median(samples)

    return measure


def interleave(
    measurements: Mapping[str, Callable[[], float]], rounds: int, pause: float = 0.0
) -> dict[str, float]:
    """Return each measurement's median over the rounds, whose order rotates.

    `pause` gives an engine's threads time to stop spinning before the next one's turn. The
    rounds end early once more of them would not change a printed ratio.
    """
    names = list(measurements)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for round_number in range(rounds):
        start = round_number % len(names)
        for name in names[start:] + names[:start]:
            time.sleep(pause)
            samples[name].append(measurements[name]())
        if start == len(names) - 1 and all(map(_is_precise, samples.values())):
            break
    return {name: statistics.median(values) for name, values in samples.items()}


def _is_precise(values: list[float]) -> bool:
    if len(values) < _LEAST_ROUNDS:
        return False
    low, median, high = statistics.quantiles(values, n=4)
    standard_error = 0.93 * (high - low) / math.sqrt(len(values))  # under normal noise
    return standard_error <= _PRECISE_ENOUGH * median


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
