"""Loads a plan, which the kit looks into or changes first."""

from armnn.optimizer import Plan
from armnn.runtime import LoadedNetwork
from armnn.runtime.contexts import ContextManager


class Network(LoadedNetwork):
    """A network in a runtime of its own, for `contextlib.closing`."""

    def __init__(self, plan: Plan, *, profile: bool = False) -> None:
        super().__init__(plan, ContextManager(), None, profile)

    def close(self) -> None:
        self.unload()
