"""Notes what a program does to the engine's options, which offer no way to read it back.

The classes stay the engine's own, and each call still reaches the engine first.
"""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakKeyDictionary

from armnn.ort.engine import api

if TYPE_CHECKING:
    from armnn.backend import Cancellation

Call: TypeAlias = tuple[str, tuple[Any, ...], dict[str, Any]]

calls: WeakKeyDictionary[Any, list[Call]] = WeakKeyDictionary()
"""For each `SessionOptions` or `RunOptions` that was made after this import: its methods' calls."""

seeds: list[int] = []
"""The latest argument of `set_seed`, if there was one."""

_cancellations: "WeakKeyDictionary[Any, Cancellation]" = WeakKeyDictionary()


def cancellation_of(run_options: Any) -> "Cancellation":
    """Return what is cancelled when `terminate` of these options is set."""
    cancellation = _cancellations.get(run_options)
    if cancellation is None or cancellation.is_cancelled:
        from armnn.backend import Cancellation

        cancellation = _cancellations[run_options] = Cancellation()
    if run_options.terminate:
        cancellation.cancel()
    return cancellation


def _noting(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call_and_note(options: Any, /, *arguments: Any, **keywords: Any) -> Any:
        result = method(options, *arguments, **keywords)
        if name == "__init__":
            calls[options] = []
        elif (noted := calls.get(options)) is not None:
            if name.startswith(("set_", "add_active_adapter")):
                arguments, keywords = (
                    (),
                    {},
                )  # a callback must not live longer than the engine needs
            if isinstance(options, api.RunOptions):  # a program may repeat a call before each run
                noted[:] = [c for c in noted if (c[0], c[1][:1]) != (name, arguments[:1])]
            noted.append((name, arguments, keywords))
        return result

    return call_and_note


def _set_terminate(run_options: Any, value: bool) -> None:
    _terminate.__set__(run_options, value)
    if value and (cancellation := _cancellations.get(run_options)):
        cancellation.cancel()


@wraps(_set_seed := api.set_seed)
def _set_and_note_seed(seed: int) -> None:
    _set_seed(seed)
    seeds[:] = [seed]


for _class in (api.SessionOptions, api.RunOptions):
    for _name in dir(_class):
        if _name.startswith(("__init__", "add_", "register_", "set_")):
            setattr(_class, _name, _noting(_name, getattr(_class, _name)))
_terminate = api.RunOptions.terminate
api.RunOptions.terminate = property(_terminate.__get__, _set_terminate, doc=_terminate.__doc__)
api.set_seed = _set_and_note_seed
