"""The order in which candidates are tried: first those that win most often."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from armnn.ir.plan import Request
from armnn.plugins.registry import CPU_REF
from armnn.tools.tuning.candidates import Candidate, Entry, alone, in_front, with_offered_options
from armnn.tools.tuning.contest import Contest
from armnn.tools.tuning.mixes import Mixer

_WITHIN_REACH = 1.5  # times the leader's time: an option may make up for that much
_MOST_GUESSES = 6  # for each backend: tries of one operator whose gain no profile can tell
_MOST_PRUNINGS = 3
_RESERVE = 0.1  # of the budget: with less left, a mix would hardly be timed and verified


class Search:
    def __init__(
        self,
        contest: Contest,
        request: Request,
        ranked: Sequence[str],
        layers: Collection[str],
        sizes: Mapping[str, int],
        allows_fixed_shapes: bool,
        allows_low_precision: bool,
    ) -> None:
        """Prepare a search within the user's `request`.

        Args:
            ranked: The listed backends, the most promising first.
            sizes: Those of the symbolic dimensions on which all samples agree.
        """
        self._contest = contest
        self._request = request
        self._ranked = ranked
        self._layers = layers
        self._sizes = sizes
        self._allows_fixed_shapes = allows_fixed_shapes
        self._allows_low_precision = allows_low_precision
        self._reserve = _RESERVE * contest.seconds_left
        self._kept_to_verify = contest.seconds_left / 2
        self._needs_all = False  # whether some layer has a backend only if all are listed

    def run(self) -> None:
        contest = self._contest
        engines = [self._try_alone(id, is_users_own=True) for id in self._ranked if id != CPU_REF]
        if self._allows_fixed_shapes:
            while engines and contest.seconds_left > self._kept_to_verify:
                self._try_fixed_shapes(engines.pop(0))
        self._verify_and_compute_reference()
        for entry in [entry for entry in contest.entries if entry.candidate.corrections]:
            self._retry_with_all_backends(entry)
        for entry in engines if self._allows_fixed_shapes or contest.winner else ():
            self._try_fixed_shapes(self._best_of(entry.candidate.backend) or entry)
        mixer = Mixer(self._layers, contest.reference)
        self._try_options()
        self._try_splits(mixer)
        self._try_mixes(mixer)
        self._try_slow_compilers()

    @property
    def _has_time(self) -> bool:
        return self._contest.seconds_left > self._reserve

    def _try_alone(self, backend_id: str, **keywords: Any) -> Entry:
        listed = self._request.backends
        candidate = alone(backend_id, self._request)._replace(may_win=backend_id in listed)
        if self._needs_all:
            candidate = candidate.backed_by(listed, self._request)
        entry = self._contest.enter(candidate, **keywords)
        self._needs_all |= entry.is_unplaced and entry.candidate is candidate
        return self._retry_with_all_backends(entry, **keywords)

    def _retry_with_all_backends(self, entry: Entry, **keywords: Any) -> Entry:
        """If a layer found no backend, put all listed backends behind the candidate's own."""
        candidate = entry.candidate.backed_by(self._request.backends, self._request)
        if not entry.is_unplaced or candidate.request.backends == entry.candidate.request.backends:
            return entry
        return self._contest.enter(candidate, replaces=entry, **{"share": 1 / 2, **keywords})

    def _try_fixed_shapes(self, entry: Entry) -> None:
        """Fixed shapes matter to a backend that compiles, or that has declined a layer."""
        id, split = entry.candidate.backend, entry.split
        if (
            self._sizes
            and self._has_time
            and (not split or id in split.compilers | split.declining)
        ):
            candidate = entry.candidate.with_fixed_shapes(self._sizes)
            fixed = self._contest.enter(candidate._replace(may_win=self._allows_fixed_shapes))
            if fixed is not entry and fixed.seconds is None and fixed.reason == entry.reason:
                self._contest.entries.remove(fixed)  # its row would say nothing new

    def _verify_and_compute_reference(self) -> None:
        """Run `CpuRef` as little as possible, since it may be a hundred times slower."""
        contest, leader = self._contest, self._contest.leader
        # The reference's answers cannot vouch for the inner steps of a split network.
        if leader and len(leader.steps) > 1:
            before = contest.seconds_left
            contest.start_verifying()
            spent, winner = before - (left := contest.seconds_left), contest.winner
            is_too_slow = winner and spent > max(left / 2, 10 * _seconds(winner.entry))
            if is_too_slow and not self._allows_low_precision:
                reason = "it was not tried: it would take most of the remaining budget"
                contest.entries.append(Entry(alone(CPU_REF, self._request), reason=reason))
                return
        # Nothing can be verified in less time than CpuRef takes, so it may take all.
        share = 1 / 2 if contest.winner else 1
        self._try_alone(CPU_REF, share=share, is_reference=True, is_users_own=True)
        contest.start_verifying()

    def _best_of(self, backend_id: str) -> Entry | None:
        """Return the best of the backend's tries by itself."""
        own = [
            entry
            for entry in self._contest.entries
            if entry.candidate.backend == backend_id and entry.is_working
            if entry.candidate.may_win and not entry.candidate.is_mix
        ]
        leader = self._contest.leader
        return leader if leader in own else min(own, key=_seconds, default=None)

    def _best_of_each(self) -> list[Entry]:
        return sorted(filter(None, map(self._best_of, self._ranked)), key=_seconds)

    def _try_options(self) -> None:
        for is_low_precision in (False, True)[: 1 + self._allows_low_precision]:
            # Chosen in advance, since an option that helps the leader may help the others as much.
            leader = self._contest.leader
            reach = _WITHIN_REACH * _seconds(leader) if leader else 0
            for entry in [
                e for e in self._best_of_each() if is_low_precision or _seconds(e) < reach
            ]:
                self._vary(entry.candidate.backend, is_low_precision)

    def _vary(self, backend_id: str, is_low_precision: bool) -> None:
        """Try each option that is offered. Once one has won, the others are tried on top of it."""
        best, leader = self._best_of(backend_id), self._contest.leader
        if best and leader:
            tried = self._enter_all(with_offered_options(best, is_low_precision))
            if self._contest.leader is not leader and self._contest.leader in tried:
                self._vary(backend_id, is_low_precision)

    def _try_splits(self, mixer: Mixer) -> None:
        """Put each backend that runs only some layers in front of the best of the others."""
        for entry in self._best_of_each():
            id = entry.candidate.backend
            bases = (each for each in (self._contest.leader, *self._best_of_each()) if each)
            base = next((each for each in bases if each.candidate.backend != id), None)
            if base and id != CPU_REF and len(entry.layer_counts) > 1:
                for mix in self._enter_all([in_front(entry.candidate, base.candidate)]):
                    self._prune(mixer, mix, base, id)

    def _try_mixes(self, mixer: Mixer) -> None:
        if not (base := self._contest.leader):
            return
        alternatives = self._best_of_each()
        if offers := mixer.clear_gains(base, alternatives):
            for mix in self._enter_all([mixer.by_operator(base, offers)]):
                for id in dict.fromkeys(offer.alternative.candidate.backend for offer in offers):
                    self._prune(mixer, mix, base, id)
        for alternative in alternatives:
            tried: set[str] = set()
            while len(tried) < _MOST_GUESSES and (base := self._contest.leader) and self._has_time:
                offers = [o for o in mixer.possible_gains(base, [alternative]) if o.op not in tried]
                if not offers:
                    break
                tried.add(offers[0].op)
                self._contest.enter(mixer.by_operator(base, offers[:1]))

    def _prune(self, mixer: Mixer, mix: Entry, base: Entry, backend_id: str) -> None:
        for _ in range(_MOST_PRUNINGS):
            pruned = mix.is_working and mixer.drop_unprofitable_parts(mix, base, backend_id)
            if not (pruned and self._has_time):
                return
            mix = self._contest.enter(pruned)

    def _try_slow_compilers(self) -> None:
        """Give what is left of the budget to those that could not compile in their share."""
        contest = self._contest
        for entry in [entry for entry in contest.entries if not entry.candidate.is_mix]:
            if entry.compile_limit and contest.seconds_left > 1.5 * entry.compile_limit:
                contest.enter(entry.candidate, share=0.85, replaces=entry)

    def _enter_all(self, candidates: Iterable[Candidate]) -> list[Entry]:
        return [self._contest.enter(candidate) for candidate in candidates if self._has_time]


def _seconds(entry: Entry) -> float:
    return math.inf if entry.seconds is None else entry.seconds
