"""Decides what runs a program's model: a saved network, a winner, our backends or the engine."""

import logging
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING, Any

from armnn.dropin.backends import BackendList
from armnn.dropin.model_file import ModelFile
from armnn.dropin.settings import SAMPLES_VARIABLE, counters_folder, user_keywords
from armnn.dropin.winners import Winner, find_winners
from armnn.errors import ArmNNError, ModelError, UnsupportedLayerError, describe
from armnn.plugins.locks import fork_safe_lock

if TYPE_CHECKING:
    from armnn.dropin.samples import Baseline, Recorder
    from armnn.session import Session

_log = logging.getLogger("armnn")

_DONE_ONLY_BY_THE_CORE = ("cache", "dims", "fallback", "hints", "observers", "profile", "verify")
_DECIDED_BY_TUNING = ("backends", "cache", "dims", "hints", "options", "trust")


def called_by_core() -> bool:
    """Tell whether the caller is a backend or a kernel, which must get the engine's own object."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith("armnn.") and not module.startswith(("armnn.dropin", "armnn.ort")):
            return True
        frame = frame.f_back
    return False


class Router:
    """One model that a program opened. Where a method gives `None`, the engine's object runs it.

    Args:
        model: The path or the bytes that the program passed.
        engine: The name that the engine's backend has as `ENGINE` in its entry module.
        is_installed: Whether the engine itself is there. If not, no method gives `None`.
        needs_core: Whether the program asks for something that only the engine's backend does.
        before: Backends that the program asks for ahead of its engine.
        after: Backends that the program asks for behind its engine.
        options: The program's options for backends that it names. They need the core.
        engine_options: The program's settings for its engine, as options of the engine's backend.
        threads: The number of threads that the program asks for, or 0.
        keywords: Keywords of `Session` that the program's settings imply, such as `profile`.
        prepare: Returns the model for our backends, if that is not the file as it is.
        variant: A JSON value with the settings that make another winner necessary. With `None`,
            the model is never tuned.
    """

    def __init__(
        self,
        model: "str | os.PathLike[str] | bytes",
        engine: str,
        *,
        is_installed: bool = True,
        needs_core: bool = False,
        before: Sequence[str] = (),
        after: Sequence[str] = (),
        options: Mapping[str, Mapping[str, Any]] | None = None,
        engine_options: Mapping[str, Any] | None = None,
        threads: int = 0,
        keywords: Mapping[str, Any] | None = None,
        prepare: Callable[[ModelFile], Any] | None = None,
        variant: Any = "",
    ) -> None:
        self.model = ModelFile(model)
        """The model's file. `reopen()` gives its path or bytes, and `keep()` holds it in memory."""
        self.session: Session | None = None
        """What `open` returned."""
        self.winner: Winner | None = None
        """The stored result of tuning that is in use, or `None`."""
        self.engine_threads = 0
        """If not 0, tuning found the engine's own object fastest with this many threads."""

        given = user_keywords()
        self._given = given | {"options": _merged(options or {}, given.get("options", {}))}
        self._keywords = self._given | dict(keywords or {})
        self._backends = BackendList(given, engine, before, after)
        self.engine_backend = self._backends.engine_backend
        """The id of the backend that wraps the engine, if one is installed."""
        self._may_use_engine = is_installed and self._backends.has_engine
        self._engine_options, self._threads = dict(engine_options or {}), threads
        self._prepare, self._variant = prepare, variant
        self._program_needs_core = needs_core
        self._note = ""
        self._later: dict[str, Session | None] = {}
        self._opening = fork_safe_lock()

        self._recorder: Recorder | None = None
        self._usage = None
        if folder := counters_folder():
            from armnn.dropin.counting import Usage

            self._usage = Usage(folder, self.model.name, self.engine_backend or engine)

    def open(self) -> "Session | None":
        """Return the session that runs the model. Call it once."""
        if self.model.is_saved_network():
            self._variant, self.session = None, self._open_saved()
        elif SAMPLES_VARIABLE in os.environ or not self._open_winner():
            self.session = self._open_unless_idle()
        return self.session

    def open_untuned(self, model: Callable[[], Any]) -> "Session | None":
        """Return what runs a model without a winner. `model` gives it, if a backend must see it."""
        backends = self._backends
        prefers_engine = self._may_use_engine and not self._needs_core()
        if prefers_engine and not backends.ahead and not self._has_names_to_check():
            return None
        try:
            session = _new_session(model(), self._session_keywords())
        except (ModelError, UnsupportedLayerError) as error:
            if not self._may_use_engine:
                raise
            self._note = f"The core cannot load the model. {error}"
            _log.warning("The engine runs %s alone. %s", self.model.name, error)
            return None
        if prefers_engine and not any(p.backend in backends.ahead for p in session.placement):
            session.close()
            return None
        return session

    def open_without_engine(self) -> "Session":
        """Return a session on our backends, after the engine's own object refused the model."""
        self._may_use_engine = False
        self.session = _new_session(self._prepared(self.model.source)(), self._session_keywords())
        return self.session

    def session_for(self, inputs: Mapping[str, Any]) -> "Session | None":
        """Return what runs these arrays. That is `session`, unless a winner has fixed shapes."""
        for name, shape in self.winner.shapes.items() if self.winner else ():
            actual = getattr(inputs.get(name), "shape", ())
            if actual != shape and not _fits(actual, shape):
                return self._once("general", self._open_general)
        return self.session

    def without_winner(self) -> "Session | None":
        """Return what would run the model had it not been tuned, as after a winner's failure."""
        return self._once(
            "untuned", lambda: self.open_untuned(lambda: self._prepared(self.model.reopen())())
        )

    @property
    def is_watched(self) -> bool:
        """Whether `count` must be called for each run."""
        return self._usage is not None or self._recorder is not None

    @property
    def is_recording(self) -> bool:
        """Whether `count` wants each run's inputs."""
        return self._recorder is not None

    def watch(
        self,
        baseline: "Baseline",
        interface: Callable[[], Any] | None = None,
        note: str = "",
        *,
        tunes_threads: bool = False,
    ) -> None:
        """Start to report and to record, once the model is open.

        Args:
            baseline: Takes a model's path, and returns a function that runs the engine's own
                object on a dict of inputs. It is pickled.
            interface: Returns a JSON value, which comes back as `winner.interface`.
            note: For the report, why the drop-in kept the model on the engine.
            tunes_threads: Whether `baseline` takes `threads`, and `engine_threads` is used.
        """
        self._note = note or self._note
        self.count(self.session, runs=0)
        if (folder := os.environ.get(SAMPLES_VARIABLE)) and self._variant is not None:
            from armnn.dropin.samples import Job, Recorder

            job = Job(
                name=self.model.name,
                variant=self._variant,
                keywords=self._session_keywords(self._backends.ids),
                arguments=self._arguments(),
                baseline=baseline if self._may_use_engine else None,
                ran_on_engine=self.session is None,
                tunes_threads=tunes_threads and not self._threads,
                interface=interface and interface(),
            )
            self._recorder = Recorder(folder, job, self.model, self._prepare)

    def count(
        self,
        session: "Session | None",
        inputs: Mapping[str, Any] | None = None,
        *,
        note: str = "",
        runs: int = 1,
    ) -> None:
        """Report a run that has succeeded. `note` says why it went to the engine."""
        if self._usage:
            if self.winner and session and session is self.session:
                note = _describe_winner(self.winner)
            elif self.winner and session and session is self._later.get("tuned"):
                note = f"{_describe_winner(self.winner)} These runs used its form for other shapes."
            self._usage.count(session, note or self._note, runs)
        if self._recorder and inputs is not None:
            self._recorder.record(inputs)

    def _open_unless_idle(self) -> "Session | None":
        """Remember a model of which the backends before the engine take no layer.

        Otherwise a package of custom operators would make every other model compile twice.
        """
        open_untuned = partial(self.open_untuned, self._prepared(self.model.source))
        is_open_question = self._may_use_engine and self._backends.ahead and self.model.size
        if not is_open_question or self._variant is None:
            return open_untuned()
        from armnn.plugins.digests import digest_json, recall, remember

        keywords, key = self._session_keywords(), None
        if not self._needs_core() and not self._has_names_to_check():
            with suppress(OSError):  # whoever reads the model reports that
                if facts := self._backends.describe_kernels_ahead(keywords["options"]):
                    key = digest_json(
                        [self.model.digest(), self._variant, keywords["trust"], facts]
                    )
        if key and recall("idle-backends", key):
            return None
        session = open_untuned()
        if key and session is None and not self._note:
            remember("idle-backends", key, True)
        return session

    def _has_names_to_check(self) -> bool:
        """Tell whether the core may have to say that a listed backend cannot be used."""
        backends = self._backends
        return bool(backends.unknown or (self._given.get("strict") and backends.is_named))

    def _needs_core(self) -> bool:
        """Tell whether the user asked for something that the engine's own object would not do."""
        engine = self.engine_backend
        return (
            self._program_needs_core
            or any(
                self._given.get(name) and self._keywords[name] for name in _DONE_ONLY_BY_THE_CORE
            )
            or self._given.get("trust") is False
            or bool(self._given["options"].get(engine or ""))
            or engine in self._backends.workers
        )

    def _session_keywords(self, limited: Sequence[str] | None = None) -> dict[str, Any]:
        """`limited` are the backends that get the program's number of threads."""
        backends, engine = self._backends, self.engine_backend
        if limited is None:  # an option starts a backend, and the engine leaves nothing to others
            limited = [*backends.ahead, engine] if engine and self._may_use_engine else backends.ids
        options = _merged(
            {engine: self._engine_options} if engine else {},
            backends.thread_options(limited, self._threads),
            self._given["options"],
        )
        trust = self._given.get("trust", ())
        if not isinstance(trust, bool):
            trust = [id for id in backends.ids if id == engine or id in trust]
        return self._keywords | {
            "backends": backends.ids,
            "options": {id: each for id, each in options.items() if each and id in backends.ids},
            "trust": trust,
        }

    def _prepared(self, source: str | bytes) -> Callable[[], Any]:
        return lambda: self._prepare(self.model) if self._prepare else source

    def _open_saved(self) -> "Session":
        """A saved network keeps its own backends, options and trust, unless the user names some."""
        from armnn.ir.plan.file import read_plan

        busy = read_plan(self.model.source).busy_backends if self._threads else []
        threads = self._backends.thread_options(busy, self._threads)
        keywords = self._keywords | {"options": _merged(threads, self._given["options"])}
        if self._backends.is_named:
            keywords["backends"] = self._backends.ids
        self._may_use_engine = False
        return _new_session(self.model.source, keywords)

    def _arguments(self) -> str:
        """Return the user's arguments that a winner is only right for if it was tuned with them."""
        given = {name: self._given.get(name) for name in ("dims", "hints", "options")}
        return repr(given) if any(given.values()) else ""

    def _open_winner(self) -> bool:
        misfit = None
        for winner in find_winners(self.model, self._variant):
            if conflict := self._find_conflict(winner):
                self._note = f"Its winner is not used, since {conflict}."
                continue
            if self._open_for_newcomer(winner):
                return True
            if not winner.backends:
                if self._may_use_engine and not self._needs_core():
                    if not self._threads and winner.cores == os.cpu_count():
                        self.engine_threads = winner.threads
                    self._note = (
                        _describe_winner(winner)
                        if self.engine_threads
                        else "Tuning found nothing faster."
                    )
                    return True
                continue
            try:
                self.session = self._open_tuned(winner, winner.network)
            except ArmNNError as error:
                misfit = error
                continue
            self.winner, self._note = winner, ""
            if winner.shapes:
                self.model.keep()
            return True
        if misfit and self._given.get("strict"):
            raise misfit
        if misfit:
            self._give_up_winner(misfit)
        return False

    def _find_conflict(self, winner: Winner) -> str | None:
        """Tell why the user's arguments rule a winner out."""
        for id in set(winner.backends).difference(self._backends.ids):
            return f"{id} is not listed"
        if self._arguments() not in ("", winner.arguments):
            return "it was tuned with other options, dims or hints"
        if winner.trust and self._given.get("trust") is False:
            return "it needs trust"
        return None

    def _open_for_newcomer(self, winner: Winner) -> bool:
        """Open the model untuned, if a layer goes to a backend that took no part in the tuning."""
        newcomers = set(self._backends.ahead).difference(winner.candidates)
        if newcomers and (session := self._open_unless_idle()):
            for id in newcomers.intersection(placed.backend for placed in session.placement):
                self._note = f"Its winner is not used, since {id} took no part in the tuning."
                self.session = session
                return True
            session.close()
        return False

    def _open_tuned(self, winner: Winner, path: str) -> "Session":
        keywords = {k: v for k, v in self._keywords.items() if k not in _DECIDED_BY_TUNING}
        options = self._backends.thread_options(winner.backends, self._threads)
        own = {"backends": winner.listed, "options": options, "strict": True}
        return _new_session(path, keywords | own)

    def _open_general(self) -> "Session | None":
        assert self.winner
        if self.winner.has_general:
            try:
                self._later["tuned"] = self._open_tuned(self.winner, self.winner.general_network)
                return self._later["tuned"]
            except ArmNNError as error:
                self._give_up_winner(error)
        self._note = self._note or "The winner is for other shapes."
        return self.without_winner()

    def _once(self, role: str, open_session: Callable[[], "Session | None"]) -> "Session | None":
        if role not in self._later:
            with self._opening:
                if role not in self._later:
                    self._later[role] = open_session()
        return self._later[role]

    def _give_up_winner(self, error: ArmNNError) -> None:
        self._note = f"Its winner is not used. {describe(error)}"
        _log.warning(
            "The winner for %s is not used. %s Tune again with `armnn exec --tune`.",
            self.model.name,
            describe(error),
        )


def _describe_winner(winner: Winner) -> str:
    return f"Tuned. The winner is {winner.choice}."


def _new_session(model: Any, keywords: Mapping[str, Any]) -> "Session":
    from armnn.session import LenientSession

    return LenientSession(model, **keywords)


def _fits(shape: Sequence[int], wanted: Sequence[int | None]) -> bool:
    from armnn.ir.graph.tensor import shape_fits

    return shape_fits(shape, wanted)


def _merged(*layers: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Join options by backend. A later one goes before an earlier one."""
    merged: dict[str, dict[str, Any]] = {}
    for options in layers:
        for id, values in options.items():
            merged.setdefault(id, {}).update(values)
    return merged
