"""Keeps NumPy's matrix products on one thread during a check.

The threads of a BLAS library spin while they wait for each other. On cores that an engine or other
server processes keep busy, that makes `CpuRef` up to ten times slower than one thread is.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

from armnn.plugins.locks import fork_safe_lock

_lock = fork_safe_lock()
_limit = ExitStack()
_checks: set[object] = set()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit holds for the whole process, so the last of several checks lifts it."""
    check = object()
    try:
        with _lock:
            _checks.add(check)
            if len(_checks) == 1:
                _limit.enter_context(threadpool_limits(1, "blas"))
        yield
    finally:
        with _lock:
            _checks.discard(check)
            if not _checks:
                _limit.close()
