"""Tells the backends' contexts what happens to their network."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from armnn.backend import Backend, BackendContext, BackendProfilingContext, NetworkEvent
from armnn.registry import ProfilingService
from armnn.runtime.blame import blaming

if TYPE_CHECKING:
    import pluggy


def _hook_names(interface: type) -> list[str]:
    return [name for name in vars(interface) if not name.startswith("_")]


class ContextManager:
    """A runtime's one pluggy manager, which checks each context against the hooks' signatures."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    @cached_property
    def _plugins(self) -> "pluggy.PluginManager":
        import pluggy  # slow, and most networks have no context

        class Unmarked(pluggy.PluginManager):
            def parse_hookspec_opts(self, module_or_class: object, name: str) -> Any:
                return None if name.startswith("_") else {"firstresult": False}

            def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
                return None if name.startswith("_") else {}

        plugins = Unmarked("armnn")
        plugins.add_hookspecs(BackendContext)
        plugins.add_hookspecs(BackendProfilingContext)
        return plugins

    @contextmanager
    def registered(
        self, name: str, context: object, interface: type
    ) -> Iterator[dict[str, Callable[..., Any]]]:
        """Register a context for the block, and give its hooks by name."""
        # A stand-in, since a backend may give one context to several networks.
        methods = {h: getattr(context, h) for h in _hook_names(interface) if hasattr(context, h)}
        plugin = SimpleNamespace(**methods)
        try:
            with self._lock:
                self._plugins.register(plugin, name)
                hooks = {
                    caller.name: implementation.function
                    for caller in self._plugins.get_hookcallers(plugin) or ()
                    for implementation in caller.get_hookimpls()
                    if implementation.plugin is plugin
                }
            yield hooks
        finally:
            with self._lock:
                self._plugins.unregister(name=name)


class Contexts:
    """The contexts of one network. They hear of no other, so networks cannot disturb each other."""

    def __init__(
        self,
        network_id: int,
        backends: Mapping[str, Backend],
        manager: ContextManager,
        service: ProfilingService | None,
        resources: ExitStack,
    ) -> None:
        self._network_id = network_id
        self._service = service
        self._hooks: dict[str, dict[str, Callable[..., Any]]] = {}
        for id, backend in backends.items():
            with blaming(id, "to create its contexts"):
                made: dict[type, object] = {
                    BackendContext: backend.create_backend_context(backend.options)
                }
                if service is not None:
                    made[BackendProfilingContext] = backend.create_backend_profiling_context(
                        backend.options, service
                    )
                for interface, context in made.items():
                    if context is not None:
                        name = f"{id} {interface.__name__} of network {network_id}"
                        hooks = resources.enter_context(
                            manager.registered(name, context, interface)
                        )
                        self._hooks.setdefault(id, {}).update(hooks)

    @property
    def watch_runs(self) -> bool:
        return bool(self._hooks) or self._service is not None

    @contextmanager
    def around(self, stage: str) -> Iterator[None]:
        """Call the hooks `before_<stage>` and `after_<stage>` around the block."""

        def after(backend_id: str) -> Callable[..., None]:
            return lambda _kind, error, _trace: self._tell(backend_id, f"after_{stage}", error)

        with ExitStack() as afters:
            for backend_id in self._hooks:
                self._tell(backend_id, f"before_{stage}", None)
                afters.push(after(backend_id))
            yield

    def count(self, name: str) -> None:
        if self._service is not None:
            self._service.increment(name)

    def collect_counters(self) -> None:
        for backend_id, hooks in self._hooks.items():
            if self._service is not None and "report_counters" in hooks:
                with blaming(backend_id, "in report_counters"):
                    for name, amount in hooks["report_counters"]().items():
                        self._service.increment(f"{backend_id}.{name}", amount)

    def synchronize(self, backend_id: str) -> None:
        if wait := self._hooks.get(backend_id, {}).get("synchronize"):
            wait()

    def _tell(self, backend_id: str, hook: str, error: BaseException | None) -> None:
        if function := self._hooks[backend_id].get(hook):
            with blaming(backend_id, f"in {hook}"):
                function(NetworkEvent(network_id=self._network_id, error=error))
