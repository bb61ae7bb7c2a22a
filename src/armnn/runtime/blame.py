"""Names the backend behind an exception."""

from collections.abc import Iterator
from contextlib import contextmanager

from armnn.errors import ExecutionError, describe


def failure(backend_id: str, doing: str, error: Exception) -> ExecutionError:
    return ExecutionError(f"Backend {backend_id!r} failed {doing}: {describe(error)}")


@contextmanager
def blaming(backend_id: str, doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise failure(backend_id, doing, error) from error
