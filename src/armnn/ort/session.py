"""`InferenceSession`."""

import json
import os
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from armnn.errors import ArmNNError, ModelError, UnsupportedLayerError
from armnn.ort import report
from armnn.ort.binding import IOBinding
from armnn.ort.engine import ENGINE_ID, real_package
from armnn.ort.exceptions import new_exception, translate
from armnn.ort.keywords import (
    AZURE,
    CPU,
    Providers,
    is_engine_provider,
    read_providers,
    session_keywords,
    warn_of_missing_provider,
)
from armnn.ort.metadata import ModelMetadata, NodeArg
from armnn.ort.options import RunOptions, SessionOptions
from armnn.ort.runners import BackendRunner, EngineRunner, check_required_inputs
from armnn.ort.values import OrtValue

# Config entries with these words are about time, memory or logs, and leave the answers alone.
_HARMLESS_WORDS = ("alloc", "log_", "mem", "model_", "prepack", "profil", "spin", "thread")
_CONFIG_VARIABLE = "ORT_LOAD_CONFIG_FROM_MODEL"


def _terminated() -> Exception:
    return new_exception("Fail", "Exiting due to terminate flag being set to true.")


class InferenceSession:
    """As `onnxruntime.InferenceSession`. `providers` may also name backends."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        given = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._model_path = given if isinstance(given, str) else None
        self._model_bytes = given if isinstance(given, bytes) else None
        self._source = Path(given).absolute() if isinstance(given, str) else given
        if sess_options is not None and not isinstance(sess_options, SessionOptions):
            sess_options = SessionOptions._from_the_engines(sess_options)
        self._sess_options = (sess_options or SessionOptions())._copy()
        self._disabled_optimizers = list(kwargs.get("disabled_optimizers") or ())
        wants_config = kwargs.get("read_config_from_model", os.environ.get(_CONFIG_VARIABLE))
        if wants_config in (1, "1"):
            warnings.warn(
                "armnn.ort does not read a session's config from its model.", stacklevel=2
            )
        self._profiling_start = time.time_ns() if self._sess_options.enable_profiling else 0
        self.set_providers(providers or self._sess_options._providers, provider_options or None)

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """Make the session again, for these providers."""
        asked = read_providers(providers, provider_options)
        try:
            self._runner = self._open(asked)
        except ArmNNError as error:
            raise translate(error) from error
        self._provider_options = self._keep_started(asked)
        self._providers = list(self._provider_options)
        self._inputs_meta, self._outputs_meta = self._runner.inputs, self._runner.outputs
        self._usage = None
        if report.usages is not None:
            session = self._runner.session
            name = self._model_path or "A model in memory"
            self._usage = report.Usage(name, placement=session.placement if session else None)
            report.usages.append(self._usage)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Return the outputs with these names, or all of them."""
        cancellation = None
        if run_options is not None:
            if run_options.terminate:
                raise _terminated()
            cancellation = getattr(run_options, "_cancellation", None)
        try:
            results = self._runner.run(output_names, input_feed, cancellation)
        except ArmNNError as error:
            raise (
                _terminated() if cancellation and cancellation.is_cancelled else translate(error)
            ) from error
        if self._usage:
            self._usage.runs += 1
            self._usage.fallbacks = tuple(getattr(self._runner.session, "fallbacks", ()))
        return results

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Run in another thread, which calls `callback(results, user_data, error_text)`."""
        feed = dict(input_feed)
        check_required_inputs(self.get_inputs(), feed)

        def run_and_call_back() -> None:
            try:
                results = self.run(output_names, feed, run_options)
            except Exception as error:
                callback([], user_data, str(error))
            else:
                callback(results, user_data, "")

        threading.Thread(target=run_and_call_back, name="armnn-run-async").start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self:
            raise ValueError("IOBinding must be used with the session that created it.")
        iobinding._run(run_options)

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._runner.overridable

    def get_modelmeta(self) -> ModelMetadata:
        return self._runner.metadata

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """Return those that were asked for and started, and the CPU's."""
        return self._providers

    def get_provider_options(self) -> Providers:
        return self._provider_options

    def enable_fallback(self) -> None:
        """Do nothing: `install(fallback=True)` decides that, for all backends."""

    def disable_fallback(self) -> None:
        """Do nothing: a provider's failure is never retried on the CPU unasked."""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start

    def end_profiling(self) -> str:
        """Write a Chrome trace with an event for each step, and return the file's name."""
        if isinstance(self._runner, EngineRunner):
            return str(self._runner._engine.end_profiling())
        profile = self._runner.session.profile
        if profile is None:
            return ""
        stamp = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(self._profiling_start / 1e9))
        path = Path(f"{self._sess_options.profile_file_prefix}_{stamp}.json")
        profile.save_chrome_trace(path)
        events = json.loads(path.read_bytes())["traceEvents"]  # the engine writes a bare list
        path.write_text(json.dumps(events), encoding="utf-8")
        return str(path)

    def _open(self, providers: Providers) -> BackendRunner | EngineRunner:
        options = self._sess_options
        keywords = session_keywords(providers, options, self._disabled_optimizers)
        has_engine = ENGINE_ID in keywords["backends"] and real_package() is not None
        try:
            runner = BackendRunner(self._source, options, keywords)
        except (ModelError, UnsupportedLayerError) as error:
            if not has_engine:
                raise
            alone = EngineRunner(self._source, options, providers)
            warnings.warn(f"ONNX Runtime runs this model alone. {error}", stacklevel=4)
            return alone
        if options.optimized_model_filepath:
            if not real_package():
                raise new_exception("NotImplemented", "optimized_model_filepath needs onnxruntime.")
            EngineRunner(self._source, options, providers)  # which writes the file
        keys = [key for key in options._config if not any(w in key for w in _HARMLESS_WORDS)]
        if keys and (others := {p.backend for p in runner.session.placement} - {ENGINE_ID}):
            warnings.warn(
                f"The config entries {keys} do not reach the layers that run on "
                f"{', '.join(sorted(others))}.",
                stacklevel=4,
            )
        return runner

    def _keep_started(self, asked: Providers) -> Providers:
        session = self._runner.session
        target = (session._targets.get(ENGINE_ID) or "") if session else " ".join(asked)
        started = {}
        for name, given in asked.items():
            if not is_engine_provider(name) or name in (AZURE, CPU) or name in target:
                started[name] = {str(key): str(value) for key, value in given.items()}
            else:
                warn_of_missing_provider(name)
        return started | {CPU: started.get(CPU, {})}
