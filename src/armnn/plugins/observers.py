"""The hooks through which an application watches backends load and run.

pluggy is slow to import, so this module is imported only when there is an observer or a context.
"""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from armnn.errors import InvalidArgumentError, needing_packages
from armnn.plugins.registry import did_you_mean

with needing_packages("An observer, or a backend with a context,"):
    import pluggy

_hookspec = pluggy.HookspecMarker("armnn")


class ObserverHooks:
    """What an observer may implement. A method may leave out the arguments that it does not use."""

    @_hookspec(firstresult=True)
    def refuse_backend(self, name: str, distribution: str, distribution_version: str | None) -> Any:
        """Return a reason to keep the entry point `name` from being imported, or None."""

    @_hookspec
    def after_load_backend(self, record: Any) -> None:
        """Receive the `LoadRecord` of an entry point, whether it is loaded or not."""

    @_hookspec
    def after_step(self, step: Any, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        """See what a step read and wrote, by name, as read-only values in host memory."""

    @_hookspec
    def on_fallback(self, fallback: Any) -> None:
        """Receive the `Fallback` of a step that another backend had to run."""


class HookManager(pluggy.PluginManager):
    """A pluggy manager for which a method's name is enough: markers are optional."""

    def __init__(self, *specifications: type) -> None:
        super().__init__("armnn")
        for specification in specifications:
            self.add_hookspecs(specification)

    def parse_hookspec_opts(self, module_or_class: Any, name: str) -> Any:
        if name.startswith("_"):
            return None
        return super().parse_hookspec_opts(module_or_class, name) or {"firstresult": False}

    def parse_hookimpl_opts(self, plugin: Any, name: str) -> Any:
        marked = super().parse_hookimpl_opts(plugin, name)
        return {} if marked is None and name in vars(self.hook) else marked


def observer_hooks(observers: Iterable[object]) -> pluggy.HookRelay:
    """Return the relay that calls the observers' hooks, in the order of the list.

    `relay.after_step.get_hookimpls()` is empty if nobody listens to that hook.
    """
    if isinstance(observers, str) or not isinstance(observers, Iterable):
        raise InvalidArgumentError(f"observers must be a list of objects, not {observers!r}.")
    manager = HookManager(ObserverHooks)
    distinct = {id(observer): observer for observer in observers}
    for observer in reversed(distinct.values()):  # pluggy calls the latest first
        _check_observer(observer, manager)
        try:
            manager.register(observer, name=f"{type(observer).__name__} at {id(observer):#x}")
            manager.check_pending()
        except (pluggy.PluginValidationError, ValueError) as error:
            raise InvalidArgumentError(f"{observer!r} cannot be an observer: {error}") from error
    return manager.hook


def _check_observer(observer: object, manager: HookManager) -> None:
    """Refuse the mistakes that pluggy would ignore, or would report only during a run."""
    if isinstance(observer, type):
        raise InvalidArgumentError(f"Pass an instance of {observer.__name__} as an observer.")
    hooks = [name for name in vars(ObserverHooks) if not name.startswith("_")]
    methods = {
        name: options.get("specname") or name
        for name in dir(observer)
        if (options := manager.parse_hookimpl_opts(observer, name)) is not None
    }
    if not methods:
        guesses = (did_you_mean(name, hooks) for name in dir(observer) if name[0] != "_")
        raise InvalidArgumentError(
            f"The observer {observer!r} has none of the hooks {', '.join(hooks)}."
            + next(filter(None, guesses), "")
        )
    for name, hook in methods.items():
        if hook in hooks:
            arguments = getattr(manager.hook, hook).spec.argnames
            _check_method(f"{type(observer).__name__}.{name}", getattr(observer, name), arguments)


def _check_method(name: str, method: Any, arguments: tuple[str, ...]) -> None:
    if not inspect.isfunction(method) and not inspect.ismethod(method):
        raise InvalidArgumentError(f"The hook {name} must be a function, not {method!r}.")
    if inspect.iscoroutinefunction(method):
        raise InvalidArgumentError(f"The hook {name} must not be async: nothing would await it.")
    for parameter in inspect.signature(method).parameters.values():
        is_required = parameter.default is parameter.empty
        if is_required and parameter.name not in arguments:
            raise InvalidArgumentError(
                f"The hook {name} has an unknown argument {parameter.name!r}."
                f"{did_you_mean(parameter.name, arguments)} It may take: {', '.join(arguments)}."
            )
        is_passed = is_required and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        if parameter.name in arguments and not is_passed:
            raise InvalidArgumentError(
                f"In the hook {name}, {parameter.name!r} must be positional and have no default."
            )
