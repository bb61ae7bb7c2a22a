"""Imports a candidate in the host and judges it: its version first, then the rest."""

from collections.abc import Callable
from importlib import import_module
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from armnn.plugins.loader.report import Candidate, Refusal
from armnn.plugins.registry import BACKEND_API_VERSION, BackendFactory, BackendVersion

_FUNCTIONS = "get_backend_id(), get_version() and backend_factory()"
_MISSING = object()


class EntryModule:
    """What a candidate says of itself. After a refusal it holds what was learnt until then."""

    factory: BackendFactory

    def __init__(self, candidate: Candidate) -> None:
        self._candidate = candidate
        self.api_version: BackendVersion | None = None
        self.backend_id: str | None = None
        self.priority = 0

    def import_and_check(self) -> str:
        """Return the backend's id, or raise Refusal."""
        activity = f"Importing {self._candidate.module}"
        try:
            module = import_module(self._candidate.module)
            entry = self._find_entry(module)
            activity = "get_version()"
            self._check_version(self._function(entry, "get_version")())
            activity = "Reading backend_factory"
            self.factory = self._function(entry, "backend_factory")
            activity = "get_backend_id()"
            self.backend_id = self._check_id(self._function(entry, "get_backend_id")())
            activity = "Reading PRIORITY"
            self._check_priority(getattr(entry, "PRIORITY", vars(module).get("PRIORITY", 0)))
        except (Refusal, KeyboardInterrupt):
            raise
        except BaseException as error:  # SystemExit above all
            from armnn.plugins.loader.remedies import explain_failure

            raise explain_failure(self._candidate, activity, error) from error
        return self.backend_id

    def _find_entry(self, entry: Any) -> Any:
        try:
            for attribute in filter(None, self._candidate.target.partition(":")[2].split(".")):
                entry = getattr(entry, attribute)
        except AttributeError as error:
            raise self._invalid(
                f"Its entry point {self._candidate.target} names nothing ({error})",
                f"point it at a module or object with {_FUNCTIONS}",
            ) from error
        return entry

    def _function(self, entry: Any, name: str) -> Callable[[], Any]:
        target = self._candidate.target
        function: Any = getattr(entry, name, _MISSING)
        if function is _MISSING and isinstance(
            entry, FunctionType | BuiltinFunctionType | MethodType
        ):
            raise self._invalid(
                f"Its entry point {target} is a function, and so has no {name}()",
                f"point it at a module or object with {_FUNCTIONS}",
            )
        if function is _MISSING:
            raise self._invalid(f"{target} has no {name}()", "define that function")
        if not callable(function):
            raise self._invalid(
                f"{name} is not callable, but of type {type(function).__name__}",
                "make it a function",
            )
        if required := _required_parameters(function):
            raise self._invalid(
                f"{name}() wants an argument ({', '.join(required)})",
                "make it callable without any",
            )
        return function  # type: ignore[no-any-return]

    def _check_version(self, version: Any) -> None:
        is_pair = isinstance(version, tuple) and list(map(type, version)) == [int, int]
        if not is_pair or min(version) < 0:
            raise self._invalid(
                f"get_version() returned {version!r:.80}",
                "return a tuple of two non-negative ints, such as (1, 1)",
            )
        self.api_version = theirs = BackendVersion(*version)
        ours = BACKEND_API_VERSION
        if theirs.major != ours.major or theirs.minor > ours.minor:
            distribution = self._candidate.distribution
            remedy = (
                f"Upgrade armnn-core, or install an older {distribution}."
                if theirs > ours
                else f"Upgrade {distribution}."
            )
            raise Refusal(
                "incompatible",
                f"It is written for Backend API {theirs}, and this host has {ours}. {remedy}",
            )

    def _check_id(self, backend_id: object) -> str:
        if (
            not isinstance(backend_id, str)
            or backend_id == "Unknown"
            or backend_id.replace(",", " ").split() != [backend_id]
        ):
            raise self._invalid(
                f"get_backend_id() returned {backend_id!r:.80}",
                "return a non-empty string without commas or white space, other than 'Unknown'",
            )
        return str.__str__(backend_id)  # the text, also of an enum's member

    def _check_priority(self, priority: object) -> None:
        if not isinstance(priority, int):
            raise self._invalid(f"PRIORITY is {priority!r:.80}", "make it an int")
        self.priority = priority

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
