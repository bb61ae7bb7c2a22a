"""What a model file says about itself."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from armnn.ir.graph.tensor import TensorInfo


class Origin(NamedTuple):
    """The files that a model was read from. A saved network does not record them."""

    files: tuple[str, ...] = ()  # the real paths of the model and its external weights
    permissions: tuple[tuple[int, int], ...] = ()  # the mode and the group of each


class ModelDescription(NamedTuple):
    """A model's interface as the file declares it, and its metadata."""

    inputs: Mapping[str, TensorInfo]
    outputs: Mapping[str, TensorInfo]
    overridable: Mapping[str, TensorInfo]  # the initializers that are listed as inputs too
    metadata: Mapping[str, str]  # the file's metadata_props
    producer_name: str = ""
    domain: str = ""
    version: int | None = None
    doc_string: str = ""
    graph_name: str = ""
    graph_doc_string: str = ""
    listed_outputs: Sequence[str] = ()  # with the repeats of one that the file lists twice
    origin: Origin = Origin()

    @property
    def output_names(self) -> list[str]:
        """The outputs by position, for the interfaces that return a list."""
        is_current = {*self.listed_outputs} == {*self.outputs}  # the session may have chosen others
        return [*(self.listed_outputs if is_current else self.outputs)]
