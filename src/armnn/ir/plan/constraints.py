"""What a plan must respect beyond the user's request."""

from collections.abc import Iterable
from typing import NamedTuple, Self


class Exclusion(NamedTuple):
    """The one way to say "do not use this backend", for some layers or for all."""

    backend: str
    reason: str
    layers: tuple[str, ...] | None = None  # None for every layer
    is_silent: bool = False  # whether the user has been told in another way


class Constraints(NamedTuple):
    """An absent device, an observer's refusal, a failed check and a fallback each add to these."""

    exclusions: tuple[Exclusion, ...] = ()
    needs_bytes: bool = False  # whether compiled parts are loaded from bytes, which can be saved

    def adding(self, exclusions: Iterable[Exclusion]) -> Self:
        return self._replace(exclusions=tuple(dict.fromkeys((*self.exclusions, *exclusions))))

    @property
    def on_backends(self) -> dict[str, Exclusion]:
        """The exclusions of whole backends, by id."""
        return {each.backend: each for each in self.exclusions if each.layers is None}

    @property
    def on_layers(self) -> tuple[Exclusion, ...]:
        return tuple(each for each in self.exclusions if each.layers is not None)

    @property
    def reasons_by_layer(self) -> dict[tuple[str, str], str]:
        """For each layer's name and backend, why that backend may not run that layer."""
        return {
            (n, each.backend): each.reason for each in self.exclusions for n in each.layers or ()
        }
