"""The order in which candidates are tried: first those that win most often."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from armnn.ir.plan import Request
from armnn.plugins.registry import CPU_REF
from armnn.tools.tuning.candidates import Candidate, Entry, with_offered_options
from armnn.tools.tuning.contest import Contest
from armnn.tools.tuning.mixes import Mixer

_WITHIN_REACH = 1.5  # times the leader's time: an option may make up for that much
_MOST_GUESSES = 6  # for each guest: tries of one operator whose gain no profile can tell
_MOST_PRUNINGS = 3
_RESERVE = 0.1  # of the budget: with less left, a mix would hardly be timed and verified


class Search:
    def __init__(
        self,
        contest: Contest,
        request: Request,
        ranked: Sequence[str],
        layers: Collection[str],
        allows_low_precision: bool,
    ) -> None:
        """`ranked` has the listed backends, the most promising first."""
        self._contest = contest
        self._request = request
        self._ranked = ranked
        self._layers = layers
        self._allows_low_precision = allows_low_precision
        self._reserve = _RESERVE * contest.seconds_left
        self._needs_all = False  # whether some layer has a backend only if all are listed
        self._own: dict[str, list[Entry]] = {id: [] for id in ranked}  # each backend's tries alone

    def run(self) -> None:
        self._try_the_reference()
        for id in (id for id in self._ranked if id != CPU_REF):
            self._own[id].append(self._try_alone(self._alone(id), is_users_own=True))
            self._try_trusted(self._own[id][0])
        mixer = Mixer(self._layers, self._contest.reference)
        self._try_options()
        self._try_splits(mixer)
        self._try_mixes(mixer)
        self._try_slow_compilers()

    @property
    def _leader(self) -> Entry | None:
        winner = self._contest.winner
        return winner.entry if winner else None

    @property
    def _has_time(self) -> bool:
        return self._contest.seconds_left > self._reserve

    def _alone(self, backend_id: str) -> Candidate:
        """`CpuRef` gets what the backend declines, and the others only what that declines too."""
        listed = self._request.backends
        candidate = Candidate(
            backend_id, self._request._replace(backends=(backend_id,), options={})
        )
        return self._backed_by(
            candidate, [CPU_REF] * (CPU_REF in listed) + [*listed] * self._needs_all
        )

    def _backed_by(self, candidate: Candidate, others: Sequence[str]) -> Candidate:
        backends = tuple(dict.fromkeys((*candidate.request.backends, *others)))
        options = {id: each for id, each in self._request.options.items() if id in backends}
        request = candidate.request._replace(backends=backends, options=options)
        return candidate._replace(request=request)

    def _try_alone(self, candidate: Candidate, **keywords: Any) -> Entry:
        entry, listed = self._contest.enter(candidate, **keywords), self._request.backends
        if entry.is_unplaced and set(listed) - set(entry.candidate.request.backends):
            self._contest.entries.remove(entry)
            self._needs_all |= entry.candidate is candidate  # and not just once it is mended
            keywords["share"] = 1 / 2
            return self._contest.enter(self._backed_by(entry.candidate, listed), **keywords)
        return entry

    def _try_the_reference(self) -> None:
        # Nothing can be verified in less time than CpuRef takes, so it may take all.
        is_listed = CPU_REF in self._own
        keywords = {"is_reference": True, "may_win": is_listed, "is_users_own": True}
        entry = self._try_alone(self._alone(CPU_REF), share=1, **keywords)
        if is_listed:
            self._own[CPU_REF].append(entry)

    def _try_trusted(self, untrusted: Entry) -> None:
        id, split = untrusted.candidate.backend, untrusted.split
        is_swayed = split is not None and id in split.compilers | split.declining
        if is_swayed or untrusted.is_unplaced or untrusted.compile_limit:
            self._own[id].append(self._try_alone(self._alone(id).vary("trusted", trust=(id,))))

    def _best_of(self, backend_id: str) -> Entry | None:
        own = (entry for entry in self._own[backend_id] if entry.candidate.backend == backend_id)
        sound = [entry for entry in own if entry.is_sound]
        return self._leader if self._leader in sound else min(sound, key=_seconds, default=None)

    def _guests(self) -> list[Entry]:
        return sorted(filter(None, map(self._best_of, self._own)), key=_seconds)

    def _try_options(self) -> None:
        for is_low_precision in (False, True)[: 1 + self._allows_low_precision]:
            for id in [guest.candidate.backend for guest in self._guests()]:
                self._vary(id, is_low_precision)

    def _vary(self, backend_id: str, is_low_precision: bool) -> None:
        """Try each option that is offered. Once one has won, the others are tried on top of it."""
        best, leader = self._best_of(backend_id), self._leader
        if best and leader:
            if is_low_precision or _seconds(best) < _WITHIN_REACH * _seconds(leader):
                self._own[backend_id] += self._enter_all(
                    with_offered_options(best, is_low_precision)
                )
            if self._leader is not leader and self._leader in self._own[backend_id]:
                self._vary(backend_id, is_low_precision)

    def _try_splits(self, mixer: Mixer) -> None:
        """Put each backend that runs only some layers in front of the best of the others."""
        for guest in self._guests():
            id = guest.candidate.backend
            bases = (each for each in (self._leader, *self._guests()) if each)
            base = next((each for each in bases if each.candidate.backend != id), None)
            if base and id != CPU_REF and len(guest.layer_counts) > 1:
                for mix in self._enter_all([mixer.in_front(base, guest)]):
                    self._prune(mixer, mix, base, id)

    def _try_mixes(self, mixer: Mixer) -> None:
        if not (base := self._leader):
            return
        guests = self._guests()
        if offers := mixer.clear_gains(base, guests):
            for mix in self._enter_all([mixer.by_operator(base, offers)]):
                for id in dict.fromkeys(offer.guest.candidate.backend for offer in offers):
                    self._prune(mixer, mix, base, id)
        for guest in guests:
            tried: set[str] = set()
            while len(tried) < _MOST_GUESSES and (base := self._leader) and self._has_time:
                offers = [o for o in mixer.possible_gains(base, [guest]) if o.op not in tried]
                if not offers:
                    break
                tried.add(offers[0].op)
                self._contest.enter(mixer.by_operator(base, offers[:1]))

    def _prune(self, mixer: Mixer, mix: Entry, base: Entry, guest_id: str) -> None:
        for _ in range(_MOST_PRUNINGS):
            pruned = mixer.without_dear_parts(mix, base, guest_id) if mix.is_sound else None
            if not (pruned and self._has_time):
                return
            mix = self._contest.enter(pruned)

    def _try_slow_compilers(self) -> None:
        """Give what is left of the budget to those that could not compile in their share."""
        contest = self._contest
        for entry in [entry for entries in self._own.values() for entry in entries]:
            if entry.compile_limit and contest.seconds_left > 1.5 * entry.compile_limit:
                contest.entries.remove(entry)
                contest.enter(entry.candidate, share=0.85)

    def _enter_all(self, candidates: Iterable[Candidate]) -> list[Entry]:
        return [self._contest.enter(candidate) for candidate in candidates if self._has_time]


def _seconds(entry: Entry) -> float:
    return math.inf if entry.seconds is None else entry.seconds
