"""Reads the value of a backend's option from a command line, by the type of its default."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from armnn.errors import BackendUnavailableError, InvalidArgumentError
from armnn.runtime.pool import BackendPool

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "off", "0"), False)


class OptionText(str):
    """A value as the user typed it, before the option's default is known."""

    __slots__ = ()


def default_options_of(backend_id: str, pool: BackendPool) -> Mapping[str, Any]:
    """Return a backend's options. An unusable backend has none: its session will say why."""
    if backend_id not in pool:
        return {}
    try:
        backend = pool.create(backend_id)
    except BackendUnavailableError:
        return {}
    pool.release(backend)
    return backend.default_options


def read_options(backend_id: str, options: Mapping[str, Any], pool: BackendPool) -> dict[str, Any]:
    """Return the options, with a value in the place of each `OptionText`."""
    values = dict(options)
    texts = {key: str(text) for key, text in options.items() if isinstance(text, OptionText)}
    defaults = default_options_of(backend_id, pool) if texts else {}
    for key, text in texts.items():
        try:
            values[key] = _read_value(text, defaults.get(key))
        except ValueError as expected:
            raise InvalidArgumentError(
                f"The option {key!r} of {backend_id} is {expected}, not {text!r}. "
                f"Its default is {defaults[key]!r}."
            ) from None
    return values


def _read_value(text: str, default: object) -> Any:
    """Raise `ValueError` with the words for what was expected."""
    # These forms say their own type, so they can give an option another type than its default's.
    if text == "null" or text.startswith(('"', "[", "{")):
        with suppress(json.JSONDecodeError):
            return json.loads(text)
    match default:
        case bool() if text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
        case bool():
            raise ValueError("true or false")
        case int() | float():
            for kind in (int, float) if isinstance(default, int) else (float,):
                with suppress(ValueError):
                    return kind(text)
            raise ValueError("a number")
        case str() | PurePath():
            return type(default)(text) if isinstance(default, PurePath) else text
        case Mapping():
            raise ValueError("a JSON object")
        case list() | tuple() if text.startswith("["):
            raise ValueError("a JSON list, or values with commas between them")
        case list() | tuple():
            example = default[0] if default else ""
            items = [_read_value(item.strip(), example) for item in text.split(",") if item]
            return tuple(items) if isinstance(default, tuple) else items
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except json.JSONDecodeError:
        return text
