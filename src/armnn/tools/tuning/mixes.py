"""Proposes candidates that share the layers between a base and an alternative backend.

The times of single layers only steer the search. Each proposal is then timed as a whole.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from armnn.ir.plan import Exclusion
from armnn.tools.tuning.candidates import Candidate, Entry, StepTime, join

_CLEARLY_FASTER = 0.8
_LEAST_GAIN = 0.02  # of the base's time
_WORTH_A_TRY = 0.1  # of the base's time: the most for layers whose cost is only estimated
_OPERATORS_NAMED = 3


class Offer(NamedTuple):
    """The times of one operator's layers on an alternative backend, and on the base."""

    alternative: Entry
    op: str
    layers: Sequence[str]
    seconds: float
    base_seconds: float
    is_estimate: bool  # whether either time is a share of a compiled part's

    @property
    def gain(self) -> float:
        return self.base_seconds - self.seconds


class Mixer:
    def __init__(self, layers: Collection[str], reference: Entry | None) -> None:
        """A compiled part's time is shared out among its layers as `CpuRef`'s is."""
        self._layers = layers  # the model's own: placement adds copies, which no hint can name
        self._weights: Mapping[str, float] = {}
        self._weights = self._layer_times(reference.steps if reference else ())

    def by_operator(self, base: Entry, offers: Sequence[Offer]) -> Candidate:
        """Move the layers of each offer to its backend."""
        hints = dict(base.candidate.request.hints)
        operators = defaultdict(list)
        for offer in offers:
            hints |= dict.fromkeys(offer.layers, offer.alternative.candidate.backend)
            operators[offer.alternative].append(offer.op)
        shares = (
            f"{_list_operators(ops)} on {entry.candidate.name}" for entry, ops in operators.items()
        )
        name = f"{base.candidate.name}, with {' and '.join(shares)}"
        others = [entry.candidate for entry in operators]
        backends = dict.fromkeys((*base.candidate.request.backends, *(c.backend for c in others)))
        return join(name, base.candidate, others, backends=tuple(backends), hints=hints)

    def clear_gains(self, base: Entry, alternatives: Sequence[Entry]) -> list[Offer]:
        """Return the best offer for each operator that an alternative runs clearly faster."""
        best: dict[str, Offer] = {}
        for offer in self._offers(base, alternatives):
            is_worth_it = offer.gain > _LEAST_GAIN * (base.seconds or 0)
            if is_worth_it and offer.seconds < _CLEARLY_FASTER * offer.base_seconds:
                best.setdefault(offer.op, offer)
        return list(best.values())

    def possible_gains(self, base: Entry, alternatives: Sequence[Entry]) -> list[Offer]:
        """Return the offers that only a try can judge, those for the slowest layers first."""
        offers = [
            offer
            for offer in self._offers(base, alternatives)
            if offer.is_estimate and len(offer.layers) < len(base.layers)
            if not _are_timed_singly(offer.alternative, offer.layers)
            or offer.seconds < max(offer.base_seconds, _WORTH_A_TRY * (base.seconds or 0))
        ]
        return sorted(offers, key=lambda offer: -offer.base_seconds)

    def drop_unprofitable_parts(self, mix: Entry, base: Entry, backend_id: str) -> Candidate | None:
        """Take back the backend's parts that gain less than their transfers cost."""
        parts = [step for step in mix.steps if step.backend == backend_id]
        if len(parts) < 2 or mix.seconds is None or base.seconds is None:
            return None
        base_times = self._layer_times(base.steps)
        gains = {p: sum(base_times.get(name, 0) for name in p.layers) - p.seconds for p in parts}
        # What the parts' own times do not explain: transfers, and fusions that are lost to them.
        overhead = max(mix.seconds - base.seconds + sum(gains.values()), 0) / len(parts)
        kept = [part for part in parts if gains[part] > overhead]
        if not kept:  # the largest may pay all the same, once the cuts around the others are gone
            kept = [part for part in parts if gains[part] > _LEAST_GAIN * base.seconds]
        if not 0 < len(kept) < len(parts):
            return None
        dropped = {name for part in set(parts).difference(kept) for name in part.layers}
        move = Exclusion(backend_id, "its part costs more than it gains", tuple(sorted(dropped)))
        hints = mix.candidate.request.hints
        return mix.candidate.vary(
            f"but only {len(kept):,} of the {len(parts):,} parts of {backend_id}",
            hints={name: id for name, id in hints.items() if name not in dropped},
        )._replace(exclusions=(*mix.candidate.exclusions, move))

    def _offers(self, base: Entry, alternatives: Sequence[Entry]) -> list[Offer]:
        offers = [offer for entry in alternatives for offer in self._offers_of(base, entry)]
        return sorted(offers, key=lambda offer: -offer.gain)

    def _offers_of(self, base: Entry, alternative: Entry) -> Iterator[Offer]:
        id = alternative.candidate.backend
        base_times, times = self._layer_times(base.steps), self._layer_times(alternative.steps)
        by_op = defaultdict(list)
        for name in times.keys() & base_times.keys():
            if (
                name in self._layers
                and base.layers[name].backend != id == alternative.layers[name].backend
            ):
                by_op[alternative.layers[name].op].append(name)
        for op, names in sorted(by_op.items()):
            totals = (sum(each[name] for name in names) for each in (times, base_times))
            is_estimate = not (
                _are_timed_singly(base, names) and _are_timed_singly(alternative, names)
            )
            yield Offer(alternative, op, sorted(names), next(totals), next(totals), is_estimate)

    def _layer_times(self, steps: Sequence[StepTime]) -> dict[str, float]:
        times: dict[str, float] = {}
        for step in steps:
            weights = {name: self._weights.get(name) or 1e-9 for name in step.layers}
            scale = step.seconds / sum(weights.values())
            times |= {name: scale * weight for name, weight in weights.items()}
        return times


def _are_timed_singly(entry: Entry, layers: Sequence[str]) -> bool:
    return {step.layers[0] for step in entry.steps if len(step.layers) == 1}.issuperset(layers)


def _list_operators(operators: Sequence[str]) -> str:
    more = len(operators) - _OPERATORS_NAMED
    return ", ".join(operators[:_OPERATORS_NAMED]) + f" and {more} more operators" * (more > 0)
