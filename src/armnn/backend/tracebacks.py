"""Shows where a backend's own code has failed, if `ARMNN_TRACEBACK=1` asks for that."""

import logging
import os
from collections.abc import Iterator

from armnn.errors import RunDeclinedError

TRACEBACK_VARIABLE = "ARMNN_TRACEBACK"
"""A variable, so that it also reaches workers and the program under `armnn exec`."""


def wants_tracebacks() -> bool:
    return os.environ.get(TRACEBACK_VARIABLE, "") not in ("", "0")


def log_traceback(backend_id: str, doing: str, error: BaseException) -> None:
    """Log an error before the core reduces it to a reason. `doing` follows "Backend X failed"."""
    if wants_tracebacks() and not isinstance(error, RunDeclinedError) and not is_logged(error):
        vars(error)["_armnn_is_logged"] = True
        logging.getLogger("armnn").warning(
            "Backend %r failed %s.", backend_id, doing, exc_info=error
        )


def is_logged(error: BaseException) -> bool:
    """Tell whether the traceback of the error, or of one of its causes, has been logged."""
    return any("_armnn_is_logged" in vars(each) for each in _with_causes(error))


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__
