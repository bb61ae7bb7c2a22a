"""Walks and edits OpenVINO's own graph."""

from collections.abc import Iterator

import openvino as ov
from openvino import opset13


def fence(port: ov.Input) -> None:
    """Put a node before the input that copies the value, and that no fusion looks through."""
    value = port.get_source_output()
    copy = opset13.logical_and if value.element_type == ov.Type.boolean else opset13.maximum
    port.replace_source_output(copy(value, value).output(0))


def all_nodes(model: ov.Model) -> Iterator[ov.Node]:
    for node in model.get_ops():
        yield node
        match node.get_type_name():
            case "If":
                yield from all_nodes(node.get_then_body())
                yield from all_nodes(node.get_else_body())
            case "Loop" | "TensorIterator":
                yield from all_nodes(node.get_function())
