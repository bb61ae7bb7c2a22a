"""Runs an `InferenceSession`'s model on our backends, and hands the engine what only it can do."""

import json
import logging
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from armnn.dropin import Router
from armnn.errors import ArmNNError, ExecutionError
from armnn.ort import observing
from armnn.ort.engine import IS_INSTALLED, EngineSession, api
from armnn.ort.exceptions import new_exception, translate
from armnn.ort.feeds import Changes, FeedReader, check_required_inputs
from armnn.ort.kept import value_of
from armnn.ort.memory import is_sparse
from armnn.ort.metadata import ModelMetadata, NodeArg, describe_interface, holds_numbers
from armnn.ort.providers import CPU
from armnn.ort.settings import Settings
from armnn.plugins.locks import fork_safe_lock
from armnn.session import Session, description_of

# `y = Identity(x)` for one float32.
IDENTITY_MODEL = bytes.fromhex(
    "08083a370a100a017812017922084964656e746974791201675a0f0a0178120a0a08"
    "080112040a020801620f0a0179120a0a08080112040a02080142040a001011"
)
# These only save memory or time on a device.
_HARMLESS_RUN_ENTRIES = ("disable_synchronize_execution_providers", "gpu_graph_id", "memory.")


class Runner:
    """Has the methods of the engine's session, for a model that our backends run."""

    def __init__(self, router: Router, settings: Settings) -> None:
        assert router.session
        self._router, self._settings, self._session = router, settings, router.session
        description = description_of(router.session)
        self._metadata = ModelMetadata.of(description)
        interface = router.winner.interface if router.winner else None
        self._inputs, self._outputs, self._overridable = (
            [NodeArg(*each) for each in group]
            for group in interface or describe_interface(router.session)
        )
        self._output_names = [output.name for output in self._outputs]
        self._keepable = {each.name for each in self._outputs if holds_numbers(each)}
        self._has_sparse_outputs = any(each.type.startswith("sparse") for each in self._outputs)
        self._reader = FeedReader(router.session.inputs, description.overridable, self._inputs)
        if self._reader.may_need_changes and not router.model.is_saved_network():
            router.model.keep()
        self._has_fixed_shapes = bool(router.winner and router.winner.shapes)
        self._changed: dict[Changes, Session | None] = {}
        self._engine: Any = None
        self._has_failed = False
        self._opening = fork_safe_lock()
        self._profiling_start = time.time_ns() if router.session.profile else 0

        self._providers = self._start_providers()
        if "optimized_model_filepath" in settings.attributes:
            self.engine("optimized_model_filepath")  # which writes the file
            self._engine = None
        others = {placed.backend for placed in router.session.placement} - {router.engine_backend}
        if (keys := settings.entries_that_change_answers) and others and not router.winner:
            warnings.warn(
                f"The config entries {keys} do not reach the layers that run on "
                f"{', '.join(sorted(others))}.",
                stacklevel=4,
            )

    def attributes(self, model: Any, options: Any) -> dict[str, Any]:
        """Return the attributes that the engine's getters, and some programs, read."""
        is_bytes = isinstance(model, bytes)
        return {
            "_model_path": None if is_bytes else self._router.model.name,
            "_model_bytes": model if is_bytes else None,
            "_sess": _NativeSession(self),
            "_sess_options": options or api.SessionOptions(),
            "_inputs_meta": self._inputs,
            "_outputs_meta": self._outputs,
            "_overridable_initializers": self._overridable,
            "_model_meta": self._metadata,
            "_providers": list(self._providers),
            "_provider_options": self._providers,
        }

    def run(
        self, names: Sequence[str] | None, feed: Any, run_options: Any, keep: Sequence[str] = ()
    ) -> list[Any]:
        """The outputs in `keep` may come back as a `DeviceTensor` each."""
        cancellation = None
        if run_options is not None:
            if feature := self._engine_only_in(run_options):
                return self._run_on_engine(feature, names, feed, run_options)
            cancellation = observing.cancellation_of(run_options)
            if cancellation.is_cancelled:
                raise _terminated()
        if self._has_sparse_outputs:
            return self._run_on_engine("a sparse output", names, feed, run_options)
        router, values, note = self._router, feed, ""
        session: Session | None = self._session
        try:
            if not self._reader.is_usual(feed):
                if any(map(is_sparse, feed.values())):
                    return self._run_on_engine("a sparse input", names, feed, run_options)
                values, changes = self._reader.read(feed)
                session = self._session_with(changes) if any(changes) else session
            if self._has_fixed_shapes and session is self._session:
                session = router.session_for(values)
            if session is None:
                return self._run_on_engine("", names, feed, run_options)
            kept = [name for name in keep if name in self._keepable] if keep else False
            try:
                results = session.run(values, cancellation=cancellation, keep=kept)
            except ExecutionError as error:
                if not router.winner or (cancellation and cancellation.is_cancelled):
                    raise
                self._warn_of_failed_winner(error)
                session, note = router.without_winner(), "The winner failed on these runs."
                if session is None:
                    return self._run_on_engine("", names, feed, run_options, note=note)
                results = session.run(values, cancellation=cancellation)
        except ArmNNError as error:
            is_terminated = cancellation and cancellation.is_cancelled
            raise (_terminated() if is_terminated else translate(error)) from error
        try:
            outputs = [results[name] for name in names or self._output_names]
        except KeyError as error:
            raise new_exception("InvalidArgument", f"Invalid output name: {error}") from None
        if router.is_watched:
            router.count(session, values if session is self._session else None, note=note)
        return outputs

    def run_with_ort_values(self, names: Sequence[str] | None, feed: Any, run_options: Any) -> Any:
        wanted = (each for each in self._outputs if not names or each.name in names)
        if IS_INSTALLED and not all(map(holds_numbers, wanted)):
            return self.call_engine("run_with_ort_values", names, feed, run_options)
        return list(map(value_of, self.run(names, feed, run_options, names or self._output_names)))

    def run_async(
        self,
        names: Sequence[str] | None,
        feed: Any,
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: Any,
    ) -> None:
        feed = dict(feed)
        check_required_inputs(self._inputs, feed)

        def run_and_call_back() -> None:
            try:
                results = self.run(names, feed, run_options)
            except Exception as error:
                callback([], user_data, str(error))
            else:
                callback(results, user_data, "")

        threading.Thread(target=run_and_call_back, name="armnn-run-async").start()

    def run_with_engines_binding(self, binding: Any, run_options: Any) -> None:
        self.call_engine("run_with_iobinding", binding, run_options)

    def enable_fallback(self) -> None:
        """Do nothing: the keyword `fallback` decides that, for all backends."""

    def disable_fallback(self) -> None:
        """Do nothing: a provider's failure is never retried on the CPU unasked."""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start

    def end_profiling(self) -> str:
        """Write a Chrome trace with an event for each step, and return the file's name."""
        if self._session.profile is None:
            return ""
        prefix = self._settings.new_options().profile_file_prefix
        stamp = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(self._profiling_start / 1e9))
        for number in count(self._profiling_start // 10**6 % 1000):
            path = Path(f"{prefix}_{stamp}_{number:03}.json")
            try:
                path.touch(exist_ok=False)
                break
            except FileExistsError:  # another session began within the same millisecond
                continue
        self._session.profile.save_chrome_trace(path)
        events = json.loads(path.read_bytes())["traceEvents"]  # the engine writes a list, by lines
        path.write_text("[\n" + ",\n".join(map(json.dumps, events)) + "\n]\n", encoding="utf-8")
        return str(path)

    def engine(self, feature: str) -> Any:
        """Return the engine's own session for the whole model. The first call makes it."""
        if not IS_INSTALLED:
            raise new_exception("NotImplemented", f"{feature} needs onnxruntime.")
        settings = self._settings
        with self._opening:
            if self._engine is None:
                try:
                    model = self._router.model.reopen()
                except ArmNNError as error:
                    raise new_exception("Fail", error) from error
                self._engine = EngineSession(
                    model,
                    settings.new_options(),
                    *settings.providers.for_engine,
                    **settings.keywords,
                )
                self._router.count(None, note=_note(feature), runs=0)
            return self._engine

    def call_engine(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        result = getattr(self.engine(method), method)(*arguments, **keywords)
        self._router.count(None, note=_note(method), runs=method.startswith("run"))
        return result

    def _run_on_engine(self, feature: str, *arguments: Any, note: str = "") -> list[Any]:
        results: list[Any] = self.engine(feature).run(*arguments)
        self._router.count(None, note=note or _note(feature))
        return results

    def _warn_of_failed_winner(self, error: ExecutionError) -> None:
        if not self._has_failed:
            self._has_failed = True
            message = "The winner for %s failed. Such runs go to what ran before tuning. %s"
            logging.getLogger("armnn").warning(message, self._router.model.name, error)

    def _engine_only_in(self, run_options: Any) -> str:
        for name, arguments, _ in observing.calls.get(run_options, ()):
            if name != "add_run_config_entry":
                return name
            if self._settings.devices and not arguments[0].startswith(_HARMLESS_RUN_ENTRIES):
                return str(arguments[0])
        return ""

    def _session_with(self, changes: Changes) -> Session | None:
        from armnn.ort.editing import edited_model

        with self._opening:
            if changes not in self._changed:
                self._changed[changes] = self._router.open_untuned(
                    lambda: edited_model(self._router.model, self._settings, *changes)
                )
            return self._changed[changes]

    def _start_providers(self) -> dict[str, dict[str, str]]:
        """Return the backends and providers that started, with their options.

        A session of the engine on a tiny model judges the providers and the options, so that the
        program gets the engine's own warnings and errors.
        """
        providers, options = self._settings.providers, self._settings.options_for_any_model()
        options.intra_op_num_threads = min(options.intra_op_num_threads, 1) or 1
        keywords = self._settings.keywords
        trial = EngineSession(IDENTITY_MODEL, options, *providers.for_engine, **keywords)
        started = trial.get_provider_options()
        placement = self._session.placement
        asked = {id for placed in placement for id in (placed.backend, *placed.declined)}
        named = {
            id: {str(key): str(value) for key, value in providers.options.get(id, {}).items()}
            for id in providers.before
            if id in asked
        }
        return named | {name: started.get(name, {}) for name in (*trial.get_providers(), CPU)}


class _NativeSession:
    """Stands for the engine's compiled session, which some programs reach for."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._runner.engine("_sess")._sess, name)


def _note(feature: str) -> str:
    return feature and f"Only the engine supports {feature}."


def _terminated() -> Exception:
    return new_exception("Fail", "Exiting due to terminate flag being set to true.")
