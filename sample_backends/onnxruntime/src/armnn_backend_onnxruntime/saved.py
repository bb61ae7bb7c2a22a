"""The bytes of a compiled part: a header in JSON, an ONNX message, and that message's weights."""

import hashlib
import json
import weakref
from collections.abc import Iterable
from typing import Any

import armnn

from .native import engine
from .saturation import without_saturation
from .sessions import Session, create_session
from .settings import EXACT_PRODUCTS, Settings

WEIGHTS_FILE = "weights.data"

_FORMAT = 1
_ALIGNMENT = 4096


def describe_target(settings: Settings) -> str:
    """The optimized graph fits one version of the engine, and is laid out for one kind of CPU."""
    if settings.saves_optimized_graph:
        device = armnn.describe_cpu()
    else:
        device = "any CPU" if settings.is_cpu_only else " ".join(settings.providers)
    libraries = map(_describe_library, settings.custom_op_libraries)
    version = f"ONNX Runtime {engine.get_version_string()} (format {_FORMAT})"
    return ", ".join([version, device, *libraries])


def _describe_library(path: str) -> str:
    """Return a digest, since results that the library computed from constants are in the graph."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            return f"custom operators {hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"
    except OSError as error:
        raise armnn.BackendUnavailableError(
            f"a library of custom operators is missing: {error}"
        ) from error


def pack(
    message: bytes, weights: Iterable[Any], settings: Settings, needs_threads: bool
) -> bytearray:
    """`weights` are the pieces of `WEIGHTS_FILE`, and `settings` say how to load the message."""
    header = {
        "message_size": len(message),
        "needs_threads": needs_threads,
        "optimization_level": settings.optimization_level,
        "disabled_optimizers": sorted(settings.disabled_optimizers),
        # Only an optimized graph is sure to be loaded on a CPU like this one.
        "may_saturate": settings.exact_int8_products
        and (EXACT_PRODUCTS in settings.session_options or not settings.saves_optimized_graph),
    }
    data = bytearray(json.dumps(header).encode())
    data[:0] = len(data).to_bytes(8, "little")
    data += message
    data += bytes(-len(data) % _ALIGNMENT)
    for piece in weights:
        data += piece
    return data


def load(data: Any, settings: Settings) -> Session:
    """Return a session that reads its weights from `data`."""
    data = memoryview(data)
    message_start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(bytes(data[8:message_start]))
    message_end = message_start + header["message_size"]
    message = bytes(data[message_start:message_end])
    weights = data[message_end + -message_end % _ALIGNMENT :]
    # Repacking the weights is most of what is left to do.
    implied = {"session.prepack.enable_parallel": 1}
    settings = settings._replace(
        threads=settings.threads if header["needs_threads"] else 1,
        optimization_level=header["optimization_level"],
        disabled_optimizers=frozenset(header["disabled_optimizers"]),
        session_options={**implied, **settings.session_options},
    )
    if header.get("may_saturate", True):
        settings = without_saturation(settings)
    if not weights:
        return create_session(message, settings)
    if not hasattr(engine.SessionOptions, "add_external_initializers_from_files_in_memory"):
        return _load_through_files(message, weights, settings)

    def add_weights(options: Any) -> None:
        options.add_session_config_entry(
            "session.use_external_initializer_file_buffers_directly", "1"
        )
        options.add_external_initializers_from_files_in_memory(
            [WEIGHTS_FILE], [weights], [len(weights)]
        )

    session = create_session(message, settings, add_weights)
    weakref.finalize(session, len, weights).atexit = False  # keeps the weights alive
    return session


def _load_through_files(message: bytes, weights: memoryview, settings: Settings) -> Session:
    """For ONNX Runtime 1.23."""
    from pathlib import Path
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, WEIGHTS_FILE).write_bytes(weights)
        (path := Path(folder, "part.onnx")).write_bytes(message)
        return create_session(str(path), settings)
