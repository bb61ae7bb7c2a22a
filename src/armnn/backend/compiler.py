"""The base class of a backend whose compiler makes bytes, which can be saved and sent."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from armnn.backend.base import Backend
from armnn.backend.workloads import Workload
from armnn.ir.graph import SubgraphView, TensorInfo


@dataclass(frozen=True, slots=True, kw_only=True)
class CompiledPart:
    """What `load` is given. Later versions may add fields."""

    data: memoryview
    """What `compile` returned, read-only. It stays valid for as long as it is referred to."""

    inputs: tuple[TensorInfo, ...]
    """The tensors that the workload takes, in order."""
    outputs: tuple[TensorInfo, ...]
    """The tensors that the workload returns, in order."""


class CompilerBackend(Backend, ABC):
    """Compiles each subgraph of claimed layers to bytes, and loads those as one workload.

    Compiling and loading may happen in different processes, and on different machines.
    """

    trusted: bool = False
    """Whether the user wants the engine as it is, with no guards. It is set with `options`."""

    @abstractmethod
    def get_target(self) -> str:
        """Return what the bytes depend on, such as the SDK's version and the chip.

        The core adds the version of the backend's distribution, unless the class has the keyword
        `target_covers_version=True`.
        """

    @abstractmethod
    def compile(self, part: SubgraphView) -> bytes | bytearray | memoryview:
        """Compile some layers, without the device.

        If this raises, the layers to blame go to the next backend, and the rest are compiled.
        """

    @abstractmethod
    def load(self, compiled: CompiledPart) -> Workload:
        """Return the workload that runs the part. This must work without the compiler."""

    def compile_and_load(self, part: SubgraphView) -> Workload | None:
        """Return the workload directly, for an engine that needs extra time to make the bytes.

        This is called unless the network is being saved or cached. If it returns `None`, the core
        calls `compile` and `load`.
        """
        return None
