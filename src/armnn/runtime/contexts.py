"""Tells the backends' contexts what happens to their network."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

from armnn.backend import Backend, BackendContext, BackendProfilingContext, NetworkEvent
from armnn.plugins.registry import ProfilingService
from armnn.runtime.failures import blaming

_Hooks: TypeAlias = dict[str, Callable[..., Any]]


class Contexts:
    """The contexts of one network. They hear of no other, so networks cannot disturb each other."""

    def __init__(self) -> None:
        self._contexts: dict[str, _Hooks] = {}
        self._profiling_contexts: dict[str, _Hooks] = {}

    def add_context(self, backend: Backend) -> bool:
        """Create the backend's context, and tell whether it has one."""
        with blaming(backend.id, "to create its contexts"):
            if (context := backend.create_backend_context(backend.options)) is not None:
                self._contexts[backend.id] = _read_hooks(context, BackendContext, "event")
        return context is not None

    def add_profiling_context(self, backend: Backend, service: ProfilingService) -> bool:
        with blaming(backend.id, "to create its contexts"):
            context = backend.create_backend_profiling_context(backend.options, service)
            if context is not None:
                self._profiling_contexts[backend.id] = _read_hooks(context, BackendProfilingContext)
        return context is not None

    def has_context(self, backend_id: str) -> bool:
        return backend_id in self._contexts

    @contextmanager
    def around(self, stage: str, network_id: int) -> Iterator[None]:
        """Call the hooks `before_<stage>` and `after_<stage>` around the block."""

        def tell(backend_id: str, hook: str, error: BaseException | None) -> None:
            if method := self._contexts[backend_id].get(hook):
                with blaming(backend_id, f"in {hook}"):
                    method(NetworkEvent(network_id=network_id, error=error))

        def after(backend_id: str) -> Callable[..., None]:
            return lambda _kind, error, _trace: tell(backend_id, f"after_{stage}", error)

        with ExitStack() as afters:
            for backend_id in self._contexts:
                tell(backend_id, f"before_{stage}", None)
                afters.push(after(backend_id))
            yield

    def collect_counters(self, service: ProfilingService) -> None:
        for backend_id, hooks in self._profiling_contexts.items():
            with blaming(backend_id, "in report_counters"):
                for name, amount in (hooks.get("report_counters", dict)() or {}).items():
                    service.increment(f"{backend_id}.{name}", amount)

    def synchronize(self, backend_id: str) -> None:
        if wait := self._profiling_contexts.get(backend_id, {}).get("synchronize"):
            wait()


def _read_hooks(context: object, interface: type, *arguments: str) -> _Hooks:
    """Return the interface's methods that the context has. A wrong signature fails the load."""
    names = (name for name in vars(interface) if not name.startswith("_"))
    hooks = {name: method for name in names if (method := getattr(context, name, None))}
    for name, method in hooks.items():
        try:
            inspect.signature(method).bind(*arguments)
        except TypeError:
            wanted = ", ".join(("self", *arguments))
            raise TypeError(
                f"{name}{inspect.signature(method)} must be defined as {name}({wanted})"
            ) from None
    return hooks
