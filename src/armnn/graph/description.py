"""What a model file says about itself."""

from collections.abc import Mapping
from typing import NamedTuple

from armnn.graph.tensor import TensorInfo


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
