"""Imports a candidate in the host and judges it: its version first, then the rest."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import FunctionType
from typing import Any

from armnn.errors import describe
from armnn.loader.cache import Cache
from armnn.loader.candidate import Candidate, Refusal
from armnn.loader.child import resolve
from armnn.loader.report import LoadStatus
from armnn.registry import BACKEND_API_VERSION, BackendFactory, BackendVersion

_FUNCTIONS = "get_backend_id(), get_version() and backend_factory()"
_MISSING = object()


class Inspection:
    """What a candidate says of itself. After a refusal it holds what was learnt until then."""

    factory: BackendFactory

    def __init__(self, candidate: Candidate, cache: Cache) -> None:
        self._candidate = candidate
        self._cache = cache
        self.api_version: BackendVersion | None = None
        self.backend_id: str | None = None
        self.priority = 0

    def run(self) -> None:
        """Import the candidate and check the contract. Raises Refusal."""
        with self._backend_code(f"Importing {self._candidate.module}"):
            module = import_module(self._candidate.module)
            entry = self._entry()
        with self._backend_code("get_version()"):
            self._check_version(self._function(entry, "get_version")())
        with self._backend_code("Reading backend_factory"):
            self.factory = self._function(entry, "backend_factory")
        with self._backend_code("get_backend_id()"):
            self._check_id(self._function(entry, "get_backend_id")())
        with self._backend_code("Reading PRIORITY"):
            self._check_priority(getattr(entry, "PRIORITY", vars(module).get("PRIORITY", 0)))

    def _entry(self) -> Any:
        try:
            return resolve(self._candidate.target)
        except AttributeError as error:
            raise self._invalid(
                f"Its entry point {self._candidate.target} names nothing ({error})",
                f"point it at a module or object with {_FUNCTIONS}",
            ) from error

    def _function(self, entry: Any, name: str) -> Callable[[], Any]:
        target = self._candidate.target
        function: Any = getattr(entry, name, _MISSING)
        if function is _MISSING and inspect.isroutine(entry):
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
        required = _required_parameters(function)
        if not self._accepts(name, required):
            raise self._invalid(
                f"{name}() wants an argument ({', '.join(required)})",
                "make it callable without any",
            )
        return function  # type: ignore[no-any-return]

    def _accepts(self, name: str, required: list[str]) -> bool:
        signature = f"{name}({', '.join(required)})"
        accepted = self._cache.find_signature_verdict(signature)
        if accepted is None:
            from armnn.loader.hookspecs import accepts

            accepted = accepts(name, required)
            self._cache.remember_signature_verdict(signature, accepted)
        return accepted

    def _check_version(self, version: object) -> None:
        if not (
            isinstance(version, tuple)
            and len(version) == 2
            and all(type(part) is int and part >= 0 for part in version)
        ):
            raise self._invalid(
                f"get_version() returned {version!r:.80}",
                "return a tuple of two non-negative ints, such as (1, 0)",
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
                LoadStatus.INCOMPATIBLE,
                f"It is written for Backend API {theirs}, and this host has {ours}. {remedy}",
            )

    def _check_id(self, backend_id: object) -> None:
        if (
            not isinstance(backend_id, str)
            or backend_id in ("", "Unknown")
            or any(character == "," or character.isspace() for character in backend_id)
        ):
            raise self._invalid(
                f"get_backend_id() returned {backend_id!r:.80}",
                "return a non-empty string without commas or white space, other than 'Unknown'",
            )
        self.backend_id = str.__str__(backend_id)  # the text, also of an enum's member

    def _check_priority(self, priority: object) -> None:
        if not isinstance(priority, int):
            raise self._invalid(f"PRIORITY is {priority!r:.80}", "make it an int")
        self.priority = priority

    def _invalid(self, cause: str, remedy: str) -> Refusal:
        return Refusal(
            LoadStatus.INVALID,
            f"{cause}. The author of {self._candidate.distribution} has to {remedy}.",
        )

    @contextmanager
    def _backend_code(self, activity: str) -> Iterator[None]:
        try:
            yield
        except (Refusal, KeyboardInterrupt):
            raise
        except BaseException as error:  # SystemExit above all
            raise Refusal(
                LoadStatus.FAILED,
                f"{activity} raised {_describe_safely(error).rstrip('.')}. {self._remedy(error)}",
                traceback.format_exc(),
            ) from error

    def _remedy(self, error: BaseException) -> str:
        distribution = self._candidate.distribution
        if isinstance(error, ModuleNotFoundError) and error.name:
            missing = error.name.partition(".")[0]
            if missing not in sys.modules and missing != self._candidate.module.partition(".")[0]:
                return f"Install the package that provides {missing}, or uninstall {distribution}."
        return (
            f"Reinstall, upgrade or uninstall {distribution}. "
            "`armnn backends --verbose` shows the traceback."
        )


def _describe_safely(error: BaseException) -> str:
    """Describe an exception of a backend, whose `__str__` may be broken too."""
    try:
        return describe(error)
    except Exception:
        return type(error).__name__


def _required_parameters(function: Callable[..., Any]) -> list[str]:
    if isinstance(function, FunctionType):
        code = function.__code__
        if not code.co_argcount and not code.co_kwonlyargcount:
            return []  # the usual case, at a fraction of `inspect`'s cost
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
