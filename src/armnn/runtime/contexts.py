"""Tells the backends' contexts what happens to their network."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from armnn.backend import Backend, BackendContext, BackendProfilingContext, NetworkEvent
from armnn.plugins.registry import ProfilingService
from armnn.runtime.blame import blaming

if TYPE_CHECKING:
    import pluggy


class Contexts:
    """The contexts of one network. They hear of no other, so networks cannot disturb each other."""

    def __init__(
        self, network_id: int, backends: Mapping[str, Backend], service: ProfilingService | None
    ) -> None:
        self._network_id = network_id
        self._service = service
        # A relay for each backend, so that an exception has an owner.
        self._relays: dict[str, pluggy.HookRelay] = {}
        for id, backend in backends.items():
            with blaming(id, "to create its contexts"):
                made: dict[type, object] = {
                    BackendContext: backend.create_backend_context(backend.options)
                }
                if service is not None:
                    made[BackendProfilingContext] = backend.create_backend_profiling_context(
                        backend.options, service
                    )
                if any(context is not None for context in made.values()):
                    self._relays[id] = _relay_to(made)

    @property
    def watch_runs(self) -> bool:
        return bool(self._relays) or self._service is not None

    @contextmanager
    def around(self, stage: str) -> Iterator[None]:
        """Call the hooks `before_<stage>` and `after_<stage>` around the block."""

        def after(backend_id: str) -> Callable[..., None]:
            return lambda _kind, error, _trace: self._tell(backend_id, f"after_{stage}", error)

        with ExitStack() as afters:
            for backend_id in self._relays:
                self._tell(backend_id, f"before_{stage}", None)
                afters.push(after(backend_id))
            yield

    def count(self, name: str) -> None:
        if self._service is not None:
            self._service.increment(name)

    def collect_counters(self) -> None:
        if self._service is None:
            return
        for backend_id, relay in self._relays.items():
            with blaming(backend_id, "in report_counters"):
                for counters in relay.report_counters():
                    for name, amount in counters.items():
                        self._service.increment(f"{backend_id}.{name}", amount)

    def synchronize(self, backend_id: str) -> None:
        if relay := self._relays.get(backend_id):
            relay.synchronize()

    def _tell(self, backend_id: str, hook: str, error: BaseException | None) -> None:
        event = NetworkEvent(network_id=self._network_id, error=error)
        with blaming(backend_id, f"in {hook}"):
            getattr(self._relays[backend_id], hook)(event=event)


def _relay_to(contexts: Mapping[type, object]) -> "pluggy.HookRelay":
    from armnn.plugins.observers import HookManager

    manager = HookManager(BackendContext, BackendProfilingContext)
    for interface, context in contexts.items():
        # One object may be both kinds of context, and must still hear of each thing once.
        hooks = [name for name in vars(interface) if name[0] != "_" and hasattr(context, name)]
        methods = {name: getattr(context, name) for name in hooks}
        if interface is BackendContext:
            methods = {name: _demanding_event(method) for name, method in methods.items()}
        manager.register(SimpleNamespace(**methods), interface.__name__)
    return manager.hook


def _demanding_event(method: Callable[..., Any]) -> Callable[..., Any]:
    """pluggy passes only what is required by name, which `*args` and `event=None` are not."""
    parameters = inspect.signature(method).parameters.values()
    if any(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters):
        return method
    return lambda event: method(event)
