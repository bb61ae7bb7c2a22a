"""Imports an entry module in the host, and checks its version and then its other functions."""

from collections.abc import Callable
from importlib import import_module
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from armnn.plugins import API_VERSION
from armnn.plugins.loader.report import Candidate, Refusal
from armnn.plugins.registry import BackendFactory

_MISSING = object()


class EntryModule:
    """What an entry module declares. After a refusal, it holds the values that were read so far."""

    factory: BackendFactory

    def __init__(self, candidate: Candidate) -> None:
        self._candidate = candidate
        self._id_function = f"get_{candidate.kind}_id"
        self._factory_function = f"{candidate.kind}_factory"
        self.api_version: tuple[int, int] | None = None
        self.id: str | None = None
        self.priority = 0
        self.model_format: str | None = None

    def import_and_check(self) -> str:
        """Return the plug-in's id, or raise Refusal."""
        activity = f"Importing {self._candidate.module}"
        try:
            module = import_module(self._candidate.module)
            entry = self._find_entry(module)
            activity = "get_version()"
            self._check_version(self._function(entry, "get_version")())
            activity = f"Reading {self._factory_function}"
            self.factory = self._function(entry, self._factory_function)
            activity = f"{self._id_function}()"
            self.id = self._check_id(self._function(entry, self._id_function)())
            activity = "Reading PRIORITY"
            self._check_priority(getattr(entry, "PRIORITY", vars(module).get("PRIORITY", 0)))
            activity = "Reading MODEL_FORMAT"
            self._check_format(getattr(entry, "MODEL_FORMAT", vars(module).get("MODEL_FORMAT")))
        except (Refusal, KeyboardInterrupt):
            raise
        except BaseException as error:  # SystemExit above all
            from armnn.plugins.loader.remedies import explain_failure

            raise explain_failure(self._candidate, activity, error) from error
        return self.id

    def _find_entry(self, entry: Any) -> Any:
        try:
            for attribute in filter(None, self._candidate.target.partition(":")[2].split(".")):
                entry = getattr(entry, attribute)
        except AttributeError as error:
            raise self._wrong_target(f"names nothing ({error})") from error
        return entry

    def _function(self, entry: Any, name: str) -> Callable[[], Any]:
        target = self._candidate.target
        function: Any = getattr(entry, name, _MISSING)
        if function is _MISSING and isinstance(
            entry, FunctionType | BuiltinFunctionType | MethodType
        ):
            raise self._wrong_target(f"is a function, and so has no {name}()")
        if function is _MISSING:
            raise self._invalid(f"{target} has no {name}()", "define that function")
        if not callable(function):
            raise self._invalid(
                f"{name} is not callable, but of type {type(function).__name__}",
                "make it a function",
            )
        if required := _required_parameters(function):
            raise self._invalid(
                f"{name}() requires an argument ({', '.join(required)})",
                "make it callable without any",
            )
        return function  # type: ignore[no-any-return]

    def _check_version(self, version: Any) -> None:
        is_pair = isinstance(version, tuple) and list(map(type, version)) == [int, int]
        if not is_pair or min(version) < 0:
            raise self._invalid(
                f"get_version() returned {version!r:.80}",
                "return a tuple of two non-negative ints, such as (1, 2)",
            )
        self.api_version = major, minor = version
        if major != API_VERSION[0] or minor > API_VERSION[1]:
            from armnn.plugins.loader.remedies import explain_incompatibility

            raise explain_incompatibility(self._candidate, self.api_version)

    def _check_id(self, declared_id: object) -> str:
        if (
            not isinstance(declared_id, str)
            or declared_id == "Unknown"
            or declared_id.replace(",", " ").split() != [declared_id]
        ):
            raise self._invalid(
                f"{self._id_function}() returned {declared_id!r:.80}",
                "return a non-empty string without commas or white space, other than 'Unknown'",
            )
        return str.__str__(declared_id)  # the text, also of an enum's member

    def _check_priority(self, priority: object) -> None:
        if not isinstance(priority, int):
            raise self._invalid(f"PRIORITY is {priority!r:.80}", "make it an int")
        self.priority = priority

    def _check_format(self, model_format: object) -> None:
        if self.api_version and self.api_version < (1, 2):  # the name was free for any use
            return
        if not isinstance(model_format, str | None):
            raise self._invalid(f"MODEL_FORMAT is {model_format!r:.80}", "make it a parser's id")
        self.model_format = model_format

    def _wrong_target(self, fault: str) -> Refusal:
        functions = f"{self._id_function}(), get_version() and {self._factory_function}()"
        return self._invalid(
            f"Its entry point {self._candidate.target} {fault}",
            f"point it at a module or object with {functions}",
        )

    def _invalid(self, cause: str, remedy: str) -> Refusal:
        return Refusal(
            "invalid",
            f"{cause}. The author of {self._candidate.distribution} has to {remedy}.",
        )


def _required_parameters(function: Callable[..., Any]) -> list[str]:
    if isinstance(function, FunctionType):
        code = function.__code__
        if not code.co_argcount and not code.co_kwonlyargcount:
            return []  # the usual case, at a fraction of `inspect`'s cost
    import inspect

    # A wrapper in Python may supply arguments itself. One in C, as `functools.cache`, does not.
    is_python = isinstance(function, FunctionType)
    try:
        parameters = inspect.signature(function, follow_wrapped=not is_python).parameters
    except ValueError:  # a native function need not have a signature: its call will tell
        return []
    return [
        parameter.name
        for parameter in parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
