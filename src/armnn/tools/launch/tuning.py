"""Tunes the models that a program ran, and stores each winner that beats what ran before."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from armnn.compile.formats import load_model
from armnn.dropin.model_file import ModelFile
from armnn.dropin.samples import MOST_SAMPLE_BYTES, Job
from armnn.dropin.winners import Winner, stored_winners, winners_folder
from armnn.errors import ArmNNError, BackendUnavailableError, InvalidArgumentError, ModelError
from armnn.ir.plan import Plan
from armnn.ir.plan.file import read_plan
from armnn.plugins.digests import digest_json
from armnn.plugins.registry import backend_registry
from armnn.session import LenientSession, optimize
from armnn.tools.timing import paired_timing, time_runs
from armnn.tools.tuning import tune

Run = Callable[[Mapping[str, Any]], object]

_LEAST_GAIN = 0.95  # less does not pay for a slower start and for answers that differ in rounding
_THREAD_COUNTS = sorted({1, max((os.cpu_count() or 1) // 2, 1)})
_TURN_SECONDS = 0.05
_PAUSE_SECONDS = 0.1  # an engine's threads spin for a while after a run
_COMPARISON_SECONDS = 4


class Outcome(NamedTuple):
    """What runs a model from now on, and the milliseconds of one run before and after."""

    choice: str
    before: float
    after: float


class ModelTuner:
    """Tunes one model. It raises `ArmNNError` or `OSError` if that cannot be done."""

    def __init__(self, key: str, job: Job, samples: Sequence[Mapping[str, Any]]) -> None:
        self._key, self._job, self._samples = key, job, samples
        self._keywords = {k: v for k, v in job.keywords.items() if k in ("workers",)}
        self._sessions = ExitStack()

    def tune(self, seconds: float, progress: Callable[[str], object]) -> Outcome:
        job = self._job
        if not self._samples:
            limit = MOST_SAMPLE_BYTES // 2**20
            raise InvalidArgumentError(f"It had no run whose inputs take at most {limit} MiB.")
        if ModelFile(job.path).digest() != job.digest:
            raise ModelError("Its file has changed since the program opened it.")
        if (folder := winners_folder()) is None:
            raise InvalidArgumentError("This user has no cache folder. Set ARMNN_CACHE_DIR.")
        tuning = tune(
            job.path,
            self._samples,
            seconds=seconds,
            fix_shapes=True,
            progress=progress,
            **job.keywords,
        )
        Path(folder).parent.mkdir(0o700, parents=True, exist_ok=True)
        Path(folder).mkdir(exist_ok=True)

        progress("Comparing the fastest candidate with what ran before")
        with self._sessions:
            engine = self._open_engine()
            before = engine if engine and job.ran_on_engine else self._open(job.path, job.keywords)
            choice, listed = tuning.trials[0].name, tuning.trials[0].backends
            times = self._compare(self._open_network(tuning.network, listed), before)
            # The engine's own object has no overhead and starts fastest, so it wins a close race.
            on_engine, threads = self._time_engine(engine, before)
            if on_engine and on_engine.ratio <= min(times.ratio / _LEAST_GAIN, _LEAST_GAIN):
                times, choice = on_engine, ""
            if kept := self._keep_or_remove_earlier(before, min(times.ratio, _LEAST_GAIN)):
                return Outcome("the earlier winner", kept.before, kept.after)
            if times.ratio > _LEAST_GAIN:
                if engine is before and any(stored_winners(self._key)):
                    self._new_winner(folder, times, {}).write()  # or theirs would be a warning here
                return Outcome("unchanged: nothing faster was found", times.before, times.before)
            if not choice:
                winner = self._new_winner(folder, times, {})
                winner.threads = threads
                winner.choice += f", threads={threads}" * bool(threads)
                winner.write()
                return Outcome(winner.choice, times.before, times.after)

            progress("Saving the winner")
            draft = Path(folder, f".{self._key}.{os.getpid()}.tmp")
            try:
                tuning.network.save(draft)
                plan = read_plan(draft)
                winner = self._new_winner(folder, times, plan.targets)
                draft.replace(winner.network)
            finally:
                draft.unlink(missing_ok=True)
            winner.backends, winner.trust = plan.busy_backends, list(plan.request.trust)
            winner.choice, winner.listed = choice, plan.request.backends
            winner.shapes = _narrowed_shapes(plan, load_model(job.path).inputs)
            if winner.shapes:
                progress("Trying the winner's settings with open shapes")
                winner.has_general = self._save_general(winner, plan, engine or before)
            winner.write()
        return Outcome(choice, times.before, times.after)

    def _new_winner(self, folder: str, times: "_Times", targets: Mapping[str, Any]) -> Winner:
        job = self._job
        return Winner(
            stem=str(Path(folder, f"{self._key}-{digest_json(sorted(targets.items()))}")),
            model=job.name,
            choice="the engine's own session",
            backends=[],
            listed=[],
            candidates=self._candidates(),
            trust=[],
            arguments=job.arguments,
            shapes={},
            has_general=False,
            threads=0,
            cores=os.cpu_count(),
            milliseconds_before=times.before,
            milliseconds_after=times.after,
            interface=job.interface,
        )

    def _save_general(self, winner: Winner, plan: Plan, rival: Run) -> bool:
        """Save the network for other shapes, if the winner's settings are faster with those too."""
        if plan.exclusions:  # tuning found wrong layers, which the settings alone do not move
            return False
        request, path = plan.request, winner.general_network
        arguments = {name: getattr(request, name) for name in ("options", "hints", "trust")}
        is_faster = False
        with suppress(ArmNNError):  # a backend may take only fixed shapes
            model = load_model(self._job.path)
            optimize(model, request.backends, **arguments, **self._keywords).save(path)
            # From the file, so that the default check's result holds for the program too.
            with LenientSession(path, request.backends, strict=True, **self._keywords) as session:
                ratio = self._compare(session.run, rival).ratio
                is_faster = ratio <= _LEAST_GAIN and not session.fallbacks
        if not is_faster:
            Path(path).unlink(missing_ok=True)
        return is_faster

    def _keep_or_remove_earlier(self, before: Run, to_beat: float) -> "_Times | None":
        """Return the times of this machine's earlier winner if it is still best, or remove it."""
        job = self._job
        for earlier in list(stored_winners(self._key)):
            try:
                if earlier.backends:
                    run = self._open_network(earlier.network, earlier.listed)
                    is_rival = earlier.arguments == job.arguments and (
                        set(earlier.candidates) == set(self._candidates())
                    )
                    if is_rival and (times := self._compare(run, before)).ratio < to_beat:
                        return times
            except BackendUnavailableError:  # the folder may serve several kinds of machine
                continue
            except ArmNNError:  # it is damaged, or does not take these samples
                pass
            earlier.remove()
        return None

    def _candidates(self) -> list[str]:
        keywords = self._job.keywords
        known = (*backend_registry().get_backend_ids(), *keywords.get("workers", ()))
        return [id for id in keywords["backends"] if id in known]

    def _open_engine(self) -> Run | None:
        job = self._job
        try:
            return job.baseline(job.path) if job.baseline else None
        except Exception:  # it may lack an operator that another backend has run
            if job.ran_on_engine:
                raise
            return None

    def _time_engine(self, engine: Run | None, before: Run) -> "tuple[_Times | None, int]":
        """Return the best times of the engine's own object, and its threads or 0 for as it is."""
        job, times = self._job, {}
        if engine and engine is not before:
            times[0] = self._compare(engine, before)
        for threads in _THREAD_COUNTS if engine and job.tunes_threads else ():
            assert job.baseline
            times[threads] = self._compare(job.baseline(job.path, threads=threads), before)
        best = min(times, key=times.__getitem__, default=0)
        return times.get(best), best

    def _open_network(self, network: Any, backends: Sequence[str]) -> Run:
        """The backends are named, or `ARMNN_BACKENDS` would place the network anew."""
        return self._open(network, self._keywords | {"backends": backends, "strict": True})

    def _open(self, model: Any, keywords: Mapping[str, Any]) -> Run:
        return self._sessions.enter_context(LenientSession(model, **keywords)).run

    def _compare(self, new: Run, old: Run) -> "_Times":
        def turn_of(run: Run) -> Callable[[], float]:
            def run_all() -> None:
                for sample in self._samples:
                    run(sample)

            def turn() -> float:
                time.sleep(_PAUSE_SECONDS)
                return median(time_runs(run_all, _TURN_SECONDS, least=2)[0][1:])

            run_all()  # the first run also checks an untrusted backend
            return turn

        turns = turn_of(new), turn_of(old)
        timing = paired_timing(*turns, time.monotonic() + _COMPARISON_SECONDS)
        before = 1e3 * timing.leader_seconds / len(self._samples)
        return _Times(timing.ratio, before, before * timing.ratio)


class _Times(NamedTuple):
    ratio: float
    before: float
    after: float


def _narrowed_shapes(plan: Plan, declared: Mapping[str, Any]) -> dict[str, tuple[int | None, ...]]:
    """Return the shapes of the inputs for which the plan has more fixed sizes than the model."""

    def sizes(tensor: Any) -> Any:
        return tensor.shape and tuple(s if isinstance(s, int) else None for s in tensor.shape)

    return {t.name: sizes(t) for t in plan.graph.inputs if sizes(t) != sizes(declared[t.name])}
