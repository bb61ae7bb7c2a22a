"""`InferenceSession`: the engine's own, unless a backend takes a layer or a winner is stored."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from armnn import dropin
from armnn.errors import ArmNNError
from armnn.ort import observing
from armnn.ort.engine import IS_INSTALLED, NAME, EngineSession, api
from armnn.ort.exceptions import is_unknown_operator, new_exception, translate
from armnn.ort.providers import Providers
from armnn.ort.settings import Settings, options_from

if TYPE_CHECKING:
    from armnn.ort.runner import Runner

_engine_run = getattr(EngineSession, "run", None)


class InferenceSession(EngineSession):  # type: ignore[misc]
    """As `onnxruntime.InferenceSession`. `providers` may also name backends."""

    # The prefix keeps these apart from the attributes of a program's own subclass.
    _armnn_is_plain = True
    _armnn_arguments: Any = None
    _armnn_router: Any = None
    _armnn_runner: "Runner | None" = None

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: Any = None,
        providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        is_well_formed = isinstance(path_or_bytes, str | bytes | os.PathLike) and (
            sess_options is None or isinstance(sess_options, api.SessionOptions)
        )
        if not is_well_formed or (IS_INSTALLED and dropin.called_by_core()):
            super().__init__(path_or_bytes, sess_options, providers, provider_options, **kwargs)
            return
        self._armnn_arguments = path_or_bytes, sess_options, kwargs
        _open(self, Providers(providers, provider_options), kwargs, is_engine_open=False)

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """Make the session again, for these providers."""
        if self._armnn_arguments is None:
            return super().set_providers(providers, provider_options)  # type: ignore[no-any-return]
        keywords = self._armnn_arguments[2] | {"enable_fallback": 0}  # a bad provider is an error
        _open(self, Providers(providers, provider_options), keywords, self._armnn_runner is None)
        return None

    def run(self, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        """Return the outputs with these names, or all of them."""
        if self._armnn_is_plain:
            return _engine_run(self, output_names, input_feed, run_options)  # type: ignore[misc]
        if self._armnn_runner is not None:
            return self._armnn_runner.run(output_names, input_feed, run_options)
        results = super().run(output_names, input_feed, run_options)
        _count_on_engine(self, input_feed)
        return results

    def _armnn_run(self, names: Any, feed: Any, run_options: Any, keep: Sequence[str]) -> Any:
        """The run of a binding, which must not call a subclass's `run`."""
        if self._armnn_runner is None:
            return InferenceSession.run(self, names, feed, run_options)
        return self._armnn_runner.run(names, feed, run_options, keep)

    def run_with_ort_values(
        self, output_names: Any, input_dict_ort_values: Any, run_options: Any = None
    ) -> Any:
        arguments = output_names, input_dict_ort_values, run_options
        if self._armnn_runner is not None:
            return self._armnn_runner.run_with_ort_values(*arguments)
        results = super().run_with_ort_values(*arguments)
        _count_on_engine(self, input_dict_ort_values)
        return results

    def run_async(
        self,
        output_names: Any,
        input_feed: Any,
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Run in another thread, which calls `callback(results, user_data, error_text)`."""
        arguments = output_names, input_feed, callback, user_data, run_options
        if self._armnn_runner is not None:
            self._armnn_runner.run_async(*arguments)
        else:
            super().run_async(*arguments)
            _count_on_engine(self, input_feed)

    def run_with_iobinding(self, iobinding: Any, run_options: Any = None) -> None:
        if hasattr(type(iobinding), "run_for"):
            iobinding.run_for(self, run_options)
        elif self._armnn_runner is not None:
            self._armnn_runner.run_with_engines_binding(iobinding, run_options)
        else:
            super().run_with_iobinding(iobinding, run_options)
            _count_on_engine(self, None)


def _open(
    session: InferenceSession, providers: Providers, keywords: dict[str, Any], is_engine_open: bool
) -> None:
    model, options, _ = session._armnn_arguments
    settings = Settings(options, providers, keywords)
    router = _new_router(model, settings)
    # After a provider's failure, the engine calls set_providers() and goes on with its session.
    stays = is_engine_open and not (providers.before or providers.after)
    try:
        is_ours = not stays and _open_backends(router, settings)
    except ArmNNError as error:
        raise translate(error) from error
    if router.engine_threads:  # in a copy, since the program may use its options for other models
        options = settings.new_options()
        options.intra_op_num_threads = router.engine_threads
    if not is_ours:
        try:
            if is_engine_open:
                EngineSession.set_providers(session, *providers.for_engine)
            else:
                EngineSession.__init__(session, model, options, *providers.for_engine, **keywords)
        except Exception as refusal:
            if stays or settings.engine_only or not is_unknown_operator(refusal):
                raise
            is_ours = _open_after_refusal(router, refusal)

    session._armnn_router, session._armnn_runner = router, None
    if is_ours:
        from armnn.ort.runner import Runner

        runner = session._armnn_runner = Runner(router, settings)
        for name, value in runner.attributes(model, options).items():
            setattr(session, name, value)
    if options is None or options in observing.calls:  # a program may pass these to a new session
        observing.calls.setdefault(session.get_session_options(), settings.calls[:])
    baseline = partial(open_baseline, **settings.portable())
    note = f"Only the engine supports {settings.engine_only}." if settings.engine_only else ""
    router.watch(baseline, partial(_interface_of, session), note, tunes_threads=True)
    session._armnn_is_plain = not is_ours and not router.is_watched


def _new_router(model: Any, settings: Settings) -> dropin.Router:
    providers = settings.providers
    return dropin.Router(
        model,
        NAME,
        is_installed=IS_INSTALLED,
        needs_core=providers.need_registering,
        before=providers.before,
        after=providers.after,
        options=providers.options,
        engine_options=settings.backend_options(),
        threads=settings.threads,
        keywords=settings.session_keywords(),
        prepare=partial(_edited, settings) if settings.changes_model else None,
        variant=settings.variant,
    )


def _edited(settings: Settings, model: Any) -> Any:
    from armnn.ort.editing import edited_model

    return edited_model(model, settings)


def _open_backends(router: dropin.Router, settings: Settings) -> bool:
    if settings.engine_only and not router.model.is_saved_network():
        if not IS_INSTALLED:
            raise new_exception("NotImplemented", f"{settings.engine_only} needs onnxruntime.")
        return False
    if not router.model.size and IS_INSTALLED:
        return False  # the engine's error for a missing file is the one that programs expect
    return router.open() is not None


def _open_after_refusal(router: dropin.Router, refusal: Exception) -> bool:
    """One of the later backends may have the operator that the engine lacks."""
    try:
        router.open_without_engine()
    except ArmNNError as error:
        refusal.add_note(f"Our backends do not run the model either: {error}")
        raise refusal from None
    return True


def _interface_of(session: InferenceSession) -> list[Any]:
    groups = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return [[(each.name, each.type, each.shape) for each in group] for group in groups]


def open_baseline(
    path: str, values: Mapping[str, Any], libraries: Sequence[str], providers: Any, threads: int = 0
) -> Callable[[Mapping[str, Any]], object]:
    """Return the run of the engine's own session, which tuning has to beat."""
    options = options_from(values)
    options.intra_op_num_threads = threads or options.intra_op_num_threads
    for library in libraries:
        options.register_custom_ops_library(library)
    return partial(EngineSession(path, options, providers).run, None)


def _count_on_engine(session: InferenceSession, feed: Any) -> None:
    if session._armnn_is_plain:
        return
    router, inputs = session._armnn_router, None
    if router.is_recording and feed is not None:
        from armnn.ort.feeds import read_for_recording

        inputs = read_for_recording(feed)
    router.count(None, inputs)


def _routed(name: str) -> Callable[..., Any]:
    """Return a method that a session on our backends answers itself, or leaves to the engine."""
    inherited = getattr(EngineSession, name)

    @wraps(inherited)
    def method(session: InferenceSession, /, *arguments: Any, **keywords: Any) -> Any:
        runner = session._armnn_runner
        if runner is None:
            result = inherited(session, *arguments, **keywords)
            if name.startswith("run"):
                _count_on_engine(session, None)
            return result
        own = getattr(runner, name, None) or partial(runner.call_engine, name)
        return own(*arguments, **keywords)

    return method


def _new_binding(kind: type, /, session: Any = None, *_: Any, **__: Any) -> Any:
    """Let `IOBinding(session)` give a binding that our backends, or the recorder, can read."""
    is_ours = kind is api.IOBinding and isinstance(session, InferenceSession)
    runner, router = (session._armnn_runner, session._armnn_router) if is_ours else (None, None)
    if runner or (router and router.is_recording):
        from armnn.ort.binding import Binding, EnginesBinding, can_bind

        if can_bind(session, is_on_engine=runner is None):
            kind = Binding
        elif runner is not None:
            kind = EnginesBinding
    return object.__new__(kind)


# These only read the attributes that `Runner.attributes` gives.
_INHERITED = (
    *("get_inputs", "get_outputs", "get_overridable_initializers", "get_modelmeta"),
    *("get_providers", "get_provider_options", "get_session_options", "io_binding"),
)
for _name in dir(EngineSession):
    if not _name.startswith("_") and _name not in (*_INHERITED, *vars(InferenceSession)):
        setattr(InferenceSession, _name, _routed(_name))
api.IOBinding.__new__ = staticmethod(_new_binding)
