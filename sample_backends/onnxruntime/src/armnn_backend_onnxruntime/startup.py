"""Makes sure that the listed providers start, since ONNX Runtime goes on without them."""

import logging

import armnn

from .errors import RefusedError
from .providers import CPU, find_provider
from .sessions import trial_session
from .settings import Settings

# `y = Identity(x)` for one float32, written out so that loading a saved part needs no onnx.
IDENTITY_MODEL = bytes.fromhex(
    "08083a370a100a017812017922084964656e746974791201675a0f0a0178120a0a08"
    "080112040a020801620f0a0179120a0a08080112040a02080142040a001011"
)


def with_working_providers(settings: Settings, trusted: bool) -> Settings:
    """Raise `BackendUnavailableError` for a provider that is missing or does not start.

    Trusted and with the CPU listed too, warn and go on without it, as the engine would.
    """
    working = dict(settings.providers)
    for name in settings.providers:
        try:
            if name != CPU:
                _start(name, settings)
        except armnn.BackendUnavailableError as error:
            if not (trusted and CPU in working):
                raise
            logging.getLogger("armnn").warning("OnnxRuntime goes on without %s: %s.", name, error)
            del working[name]
    return settings._replace(providers=working)


def _start(name: str, settings: Settings) -> None:
    find_provider(name)
    alone = settings._replace(providers={name: settings.providers[name]})
    try:
        started = trial_session(IDENTITY_MODEL, alone).get_providers()
    except RefusedError as error:
        raise armnn.BackendUnavailableError(f"{name} does not start: {error}") from error
    if name not in started:
        raise armnn.BackendUnavailableError(
            f"ONNX Runtime cannot start {name}. Check that provider's options, and "
            "install the driver and the libraries that it needs"
        )
