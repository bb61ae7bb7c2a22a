"""Loads an optimized network for the length of a `with` block."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from armnn.runtime import LoadedNetwork
from armnn.session import OptimizedNetwork, Runtime


@contextmanager
def loaded(
    network: OptimizedNetwork, *, profile: bool = False, observers: Iterable[object] = ()
) -> Iterator[LoadedNetwork]:
    with Runtime() as runtime:
        yield runtime.load_network(network, profile=profile, observers=observers)
