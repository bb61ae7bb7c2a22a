"""Makes ONNX Runtime's sessions, quietly."""

import ctypes
import os
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

from .errors import ENGINE_ERRORS, RefusedError, plain_message
from .native import engine
from .providers import CPU, RECORD_ASSIGNMENT, add_providers
from .settings import Settings, apply_session_options

Session: TypeAlias = Any

_FATAL_ONLY = 4  # errors reach the caller as exceptions, and need not be printed as well
_ON_THE_CPU = Settings(1, {CPU: {}}, 0, {}, frozenset(), ())

_live_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _never_free_inherited_sessions() -> None:
    """Freeing a session waits for its threads, and a forked child has none of them."""
    for session in _live_sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_free_inherited_sessions)


def create_session(
    model: bytes | str, settings: Settings, add_weights: Callable[[Any], None] | None = None
) -> Session:
    """Load a message or a path, or raise `RefusedError`. `add_weights` gets the options."""
    options = engine.SessionOptions()
    own = {
        "graph_optimization_level": settings.optimization_level,
        "intra_op_num_threads": settings.threads,
        "log_severity_level": _FATAL_ONLY,
        # Otherwise the threads keep spinning after a run, and slow down the next part.
        "session.force_spinning_stop": 1,
        RECORD_ASSIGNMENT: int(not settings.is_cpu_only),
    }
    try:
        apply_session_options(options, {**own, **settings.session_options})
        for library in settings.custom_op_libraries:
            options.register_custom_ops_library(library)
        if add_weights:
            add_weights(options)
        providers = add_providers(options, settings.providers)
        session = engine.InferenceSession(options, model, isinstance(model, str), False)
        session.initialize_session(
            list(providers), list(providers.values()), set(settings.disabled_optimizers)
        )
    except ENGINE_ERRORS as error:
        raise RefusedError(plain_message(error)) from error
    _live_sessions.add(session)
    return session


def trial_session(model: bytes, settings: Settings = _ON_THE_CPU) -> Session:
    """Return a session that is fast to make, and only shows that the model loads."""
    fast = {"session.disable_prepacking": 1}
    return create_session(
        model, settings._replace(threads=1, optimization_level=0, session_options=fast)
    )
