"""A small graph as a few numbers, which any process can turn into the same model and inputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from armnn.testing.generation.draw import MisfitError
from armnn.testing.generation.graphs.assembly import GraphCase, assemble
from armnn.testing.generation.graphs.builder import GraphBuilder
from armnn.testing.generation.shrinking import shrink_choices

_ATTEMPTS = 200


@dataclass(frozen=True)
class DrawnGraph(ABC):
    """A graph that is drawn again until its layers fit, and is shrunk by lowering its choices."""

    seed: int
    number: int
    choices: tuple[int, ...] | None = field(default=None, kw_only=True)  # once it is shrunk

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def write(self, g: GraphBuilder) -> None: ...

    def build(self) -> GraphCase:
        """Raises `MisfitError` if no draw fits."""
        return assemble(self._draw(self._fitting_seed(), self.choices))

    def shrink(self, still_fails: Callable[[Self], bool]) -> Self:
        choices = shrink_choices(
            partial(self._draw, self._fitting_seed()),
            self.choices,
            lambda choices: still_fails(replace(self, choices=choices)),
        )
        return replace(self, choices=choices)

    def _fitting_seed(self) -> str:
        for attempt in range(_ATTEMPTS):
            with suppress(MisfitError):
                self._draw(seed := f"{self.seed} {self.name} {attempt}", None)
                return seed
        raise MisfitError

    def _draw(self, seed: str, choices: Sequence[int] | None) -> GraphBuilder:
        self.write(g := GraphBuilder(seed, choices))
        return g
