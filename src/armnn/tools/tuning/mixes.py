"""Proposes candidates that share the layers between a base and a guest backend.

The times of single layers only steer the search. The clock judges each proposal as a whole.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from armnn.ir.plan import Exclusion
from armnn.tools.tuning.candidates import Candidate, Entry, StepTime

_CLEARLY_QUICKER = 0.8
_LEAST_GAIN = 0.02  # of the base's time
_WORTH_A_TRY = 0.1  # of the base's time: what a guest may need for layers whose cost is a guess
_OPERATORS_NAMED = 3


class Offer(NamedTuple):
    """A guest's terms for the layers of one operator."""

    guest: Entry
    op: str
    layers: Sequence[str]
    seconds: float
    base_seconds: float
    is_guess: bool  # whether either time is a share of a compiled part's

    @property
    def gain(self) -> float:
        return self.base_seconds - self.seconds


class Mixer:
    def __init__(self, layers: Collection[str], reference: Entry | None) -> None:
        """A compiled part's time is shared out among its layers as `CpuRef`'s is."""
        self._layers = layers  # the model's own: placement adds copies, which no hint can name
        self._weights: Mapping[str, float] = {}
        self._weights = self._layer_times(reference.steps) if reference else {}

    def in_front(self, base: Entry, guest: Entry) -> Candidate:
        """Give the guest all that it takes."""
        backends = dict.fromkeys((guest.candidate.backend, *base.candidate.request.backends))
        name = f"{guest.candidate.name} before {base.candidate.name}"
        return _join(name, base, [guest], backends=tuple(backends))

    def by_operator(self, base: Entry, offers: Sequence[Offer]) -> Candidate:
        """Give each guest the layers of its offers."""
        hints = dict(base.candidate.request.hints)
        operators = defaultdict(list)
        for offer in offers:
            hints |= dict.fromkeys(offer.layers, offer.guest.candidate.backend)
            operators[offer.guest].append(offer.op)
        shares = (f"{_some(ops)} on {guest.candidate.name}" for guest, ops in operators.items())
        name = f"{base.candidate.name}, with {' and '.join(shares)}"
        guests = (guest.candidate.backend for guest in operators)
        backends = dict.fromkeys((*base.candidate.request.backends, *guests))
        return _join(name, base, list(operators), backends=tuple(backends), hints=hints)

    def clear_gains(self, base: Entry, guests: Sequence[Entry]) -> list[Offer]:
        """Return the best offer for each operator that a guest runs clearly quicker."""
        best: dict[str, Offer] = {}
        for offer in self._offers(base, guests):
            is_worth_it = offer.gain > _LEAST_GAIN * (base.seconds or 0)
            if is_worth_it and offer.seconds < _CLEARLY_QUICKER * offer.base_seconds:
                best.setdefault(offer.op, offer)
        return list(best.values())

    def possible_gains(self, base: Entry, guests: Sequence[Entry]) -> list[Offer]:
        """Return the offers that only a try can judge, those for the dearest layers first."""
        offers = [
            offer
            for offer in self._offers(base, guests)
            if offer.is_guess and len(offer.layers) < len(base.layers)
            if not _are_timed_singly(offer.guest, offer.layers)
            or offer.seconds < max(offer.base_seconds, _WORTH_A_TRY * (base.seconds or 0))
        ]
        return sorted(offers, key=lambda offer: -offer.base_seconds)

    def without_dear_parts(self, mix: Entry, base: Entry, guest_id: str) -> Candidate | None:
        """Take back the guest's parts that gain less than their crossings cost."""
        parts = [step for step in mix.steps if step.backend == guest_id]
        if len(parts) < 2 or mix.seconds is None or base.seconds is None:
            return None
        base_times = self._layer_times(base.steps)
        gains = {p: sum(base_times.get(name, 0) for name in p.layers) - p.seconds for p in parts}
        # What the parts' own times do not explain: crossings, and fusions that are lost to them.
        crossing = max(mix.seconds - base.seconds + sum(gains.values()), 0) / len(parts)
        kept = [part for part in parts if gains[part] > crossing]
        if not kept:  # the largest may pay all the same, once the cuts around the others are gone
            kept = [part for part in parts if gains[part] > _LEAST_GAIN * base.seconds]
        if not 0 < len(kept) < len(parts):
            return None
        dropped = {name for part in set(parts).difference(kept) for name in part.layers}
        move = Exclusion(guest_id, "its part costs more than it gains", tuple(sorted(dropped)))
        hints = mix.candidate.request.hints
        return mix.candidate.vary(
            f"but only {len(kept):,} of the {len(parts):,} parts of {guest_id}",
            hints={name: id for name, id in hints.items() if name not in dropped},
        )._replace(exclusions=(*mix.candidate.exclusions, move))

    def _offers(self, base: Entry, guests: Sequence[Entry]) -> list[Offer]:
        offers = [offer for guest in guests for offer in self._offers_of(base, guest)]
        return sorted(offers, key=lambda offer: -offer.gain)

    def _offers_of(self, base: Entry, guest: Entry) -> Iterator[Offer]:
        id = guest.candidate.backend
        base_times, times = self._layer_times(base.steps), self._layer_times(guest.steps)
        by_op = defaultdict(list)
        for name in times.keys() & base_times.keys():
            if (
                name in self._layers
                and base.layers[name].backend != id == guest.layers[name].backend
            ):
                by_op[guest.layers[name].op].append(name)
        for op, names in sorted(by_op.items()):
            totals = (sum(each[name] for name in names) for each in (times, base_times))
            is_guess = not (_are_timed_singly(base, names) and _are_timed_singly(guest, names))
            yield Offer(guest, op, sorted(names), next(totals), next(totals), is_guess)

    def _layer_times(self, steps: Sequence[StepTime]) -> dict[str, float]:
        times: dict[str, float] = {}
        for step in steps:
            weights = {name: self._weights.get(name) or 1e-9 for name in step.layers}
            scale = step.seconds / sum(weights.values())
            times |= {name: scale * weight for name, weight in weights.items()}
        return times


def _are_timed_singly(entry: Entry, layers: Sequence[str]) -> bool:
    return {step.layers[0] for step in entry.steps if len(step.layers) == 1}.issuperset(layers)


def _join(name: str, base: Entry, guests: Sequence[Entry], **arguments: Any) -> Candidate:
    """Return the base with these arguments, and with what each guest did best with."""
    request, exclusions = base.candidate.request._replace(**arguments), [*base.candidate.exclusions]
    for guest in guests:
        id, own = guest.candidate.backend, guest.candidate.request
        if id not in base.layer_counts:
            trust = {*request.trust, *{id}.intersection(own.trust)}
            options = {**request.options, **({id: own.options[id]} if id in own.options else {})}
            request = request._replace(trust=tuple(sorted(trust)), options=options)
        exclusions += [each for each in guest.candidate.exclusions if each.backend == id]
    is_low_precision = any(entry.candidate.is_low_precision for entry in (base, *guests))
    return Candidate(name, request, is_low_precision, exclusions=tuple(exclusions))


def _some(operators: Sequence[str]) -> str:
    more = len(operators) - _OPERATORS_NAMED
    return ", ".join(operators[:_OPERATORS_NAMED]) + f" and {more} more operators" * (more > 0)
