"""Tells a compile error that may be gone at the next start from one that lies in the model."""

import re

from armnn.errors import BackendUnavailableError

# Native engines and worker processes report the system's errors only as text.
_SYMPTOMS = re.compile(
    r"no space left|not enough (space|memory)|disk (is )?full|quota exceeded|file too large"
    r"|read-only file system|permission denied|input/output error|too many open files"
    r"|out of (\w+ )?(memory|resources)|bad[_ ]alloc|(cannot|failed to) allocate|MemoryError"
    r"|temporar(il)?y (unavailable|failure)|try again|\bbusy\b|timed out|\blicen[cs]e\b"
    r"|connection (refused|reset)|\[(Errno|WinError) \d+\]|\bSIGKILL\b",
    re.IGNORECASE,
)


def may_be_temporary(error: BaseException) -> bool:
    """Tell whether the error, or one that led to it, is about the machine's present state."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or link.__context__
    return any(
        isinstance(each, OSError | MemoryError | BackendUnavailableError)
        or _SYMPTOMS.search(str(each))
        for each in chain
    )
