"""What a backend states about itself with class keywords.

They are keywords, and not attributes, so that a new one cannot clash with an attribute that an
older backend has defined.
"""

from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from armnn.errors import InvalidArgumentError


class Traits(NamedTuple):
    """The keywords of `class Foo(armnn.Backend, ...)`. A subclass inherits them."""

    declines_runs: bool = True
    """Whether a workload may raise `RunDeclinedError`. If not, the model's weights can be freed."""

    load_options: Collection[str] = ()
    """The options on which neither the claims nor the compiled parts depend."""

    target_covers_version: bool = False
    """Whether parts that other versions of the backend compiled for the same target still load."""

    tuning_options: Mapping[str, Sequence[Any]] = MappingProxyType({})
    """For some options, the values that `armnn.tune` tries beside the default."""

    low_precision_options: Mapping[str, Sequence[Any]] = MappingProxyType({})
    """The values that give up precision. `armnn.tune` tries them only if given a tolerance."""

    folding_limit: int = 0
    """Layers of constants are folded beforehand, if their results fit in this many bytes."""

    least_part_layers: int = 1
    """A subgraph of fewer layers is not worth its transfers, and goes to later backends."""


_declared: WeakKeyDictionary[type, Traits] = WeakKeyDictionary()


def declare_traits(backend_class: type, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Note the traits among a class's keywords, and return the other keywords."""
    if own := {name: value for name, value in keywords.items() if name in Traits._fields}:
        for name in own.keys() & {"folding_limit", "least_part_layers"}:
            if not isinstance(own[name], int) or own[name] < 0:
                raise InvalidArgumentError(f"{name} is a whole number, not {own[name]!r}")
        _declared[backend_class] = _inherited(backend_class)._replace(**own)
    return {name: value for name, value in keywords.items() if name not in own}


def traits_of(backend: object) -> Traits:
    return _inherited(type(backend))


def _inherited(backend_class: type) -> Traits:
    return next((_declared[base] for base in backend_class.__mro__ if base in _declared), Traits())
