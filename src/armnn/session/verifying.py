"""`verify=`: checks the first runs of a network, and moves the layers that are off."""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import TYPE_CHECKING, Any

from armnn.errors import InvalidArgumentError
from armnn.ir.plan import Plan
from armnn.ir.plan.records import list_some
from armnn.runtime import BoundPlan, Fallback, LoadedNetwork, LoadSettings
from armnn.runtime.fallbacks import FallbackLog
from armnn.runtime.shortcut import no_shortcut
from armnn.session.restoring import restore

if TYPE_CHECKING:
    from armnn.session.caching import CacheSlot
    from armnn.session.opening import Opened, Opener
    from armnn.verification.steps import StepChecker

_log = logging.getLogger("armnn")

_MOVED = "Layers %s move from backend %r to the next one for good, since %s."


class Verification:
    """What is left to check of one network, and what has been learned. The cache keeps both."""

    def __init__(self, runs: int, settings: LoadSettings, observers: Iterable[object]) -> None:
        if not isinstance(runs, int) or runs < 0:
            raise InvalidArgumentError(f"verify is True, False or a number of runs, not {runs!r}")
        self.runs = self.runs_left = int(runs)
        self.slot: CacheSlot | None = None
        self.checker: StepChecker | None = None
        self.log = FallbackLog(settings.watcher.tell_of_fallback if settings.watcher else None)
        self._settings = settings._replace(log=self.log)
        self._observers = observers
        self._moves: list[tuple[str, tuple[str, ...], str]] = []
        self._unchecked: list[str] = []

    @property
    def settings(self) -> LoadSettings:
        """Those for the next load. Once the checks are over, nothing watches for them."""
        if not self.runs_left:
            return self._settings
        from armnn.verification.steps import StepChecker

        self.checker = self.checker or StepChecker()
        return self.checker.watching(self._settings, self._observers)

    @property
    def notes(self) -> dict[str, Any]:
        return {"runs_left": self.runs_left, "moves": self._moves, "unchecked": self._unchecked}

    def recall(self, notes: Mapping[str, Any]) -> None:
        for backend, layers, reason in notes["moves"]:
            self.note_move(backend, tuple(layers), reason)
        for text in notes["unchecked"]:
            self.note_unchecked(text)

    def note_move(self, backend: str, layers: tuple[str, ...], reason: str) -> None:
        self._moves.append((backend, layers, reason))
        _log.warning(_MOVED, list_some(layers), backend, reason.rstrip("."))
        self.log.add_move(backend, layers, reason)

    def note_unchecked(self, text: str) -> None:
        if text not in self._unchecked:
            self._unchecked.append(text)
            _log.warning("%s", text)


class VerifyingNetwork:
    """Stands for a `LoadedNetwork` until the checked runs are over. They take turns."""

    _shortcut = staticmethod(no_shortcut)

    def __init__(
        self,
        opener: "Opener",
        opened: "Opened",
        tell: Callable[[], Callable[[Plan, LoadedNetwork, bool], None] | None],
    ) -> None:
        """`tell` is a weak method, which hears of each new network and whether it is the last."""
        assert opener.verification
        self._opener = opener
        self._verification = opener.verification
        self._plan: Plan | None = opened.plan
        self._network = opened.network
        self._tell = tell
        self._lock = threading.RLock()
        self._is_unloaded = False

    @property
    def fallbacks(self) -> tuple[Fallback, ...]:
        return self._network.fallbacks

    def run(self, inputs: Mapping[str, Any], **keywords: Any) -> dict[str, Any]:
        with self._lock:
            if self._plan is not None and not self._is_unloaded:
                return self._run_checked(self._plan, inputs, keywords)
        return self._network.run(inputs, **keywords)

    def unload(self) -> None:
        self._is_unloaded = True
        self._network.unload()

    def _run_checked(
        self, plan: Plan, inputs: Mapping[str, Any], keywords: dict[str, Any]
    ) -> dict[str, Any]:
        from armnn.verification.moving import choose_moves, plan_with
        from armnn.verification.steps import describe_unchecked

        opener, state = self._opener, self._verification
        assert state.checker
        if isinstance(keywords.get("outputs"), Iterable) and not isinstance(
            keywords["outputs"], str
        ):
            keywords["outputs"] = list(keywords["outputs"])
        for round_number in count():
            found = state.checker.check(plan, opener.registry, self._network, inputs, **keywords)
            if not found.off or self._is_unloaded:
                break
            moves = choose_moves(plan, found.off, round_number)
            plan = self._switch(plan_with(plan, moves, opener.list_backends, bool(state.slot)))
            for move in moves:
                state.note_move(*move)
        if found.error:
            raise found.error
        for text in describe_unchecked(found):
            state.note_unchecked(text)
        state.runs_left -= 1
        if state.slot and (round_number or not state.runs_left):
            state.slot.write(plan, state.notes)
        if not state.runs_left and not self._is_unloaded:
            self._switch(restore(plan, opener.list_backends(plan.request)))
            state.slot = None
        return found.outputs

    def _switch(self, bound: BoundPlan) -> Plan:
        self._network.unload()  # first, since a device may not hold the weights twice
        plan, self._network = self._opener.load(bound)
        is_last = not self._verification.runs_left
        self._plan = None if is_last else plan
        if self._is_unloaded:  # by another thread, meanwhile
            self._network.unload()
        if tell := self._tell():
            tell(plan, self._network, is_last)
        return plan
