"""Refuses models that are too large or too deep, before any time is spent on them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import onnx

from armnn.compile.formats.functions import FunctionKey, functions_of, key_of
from armnn.compile.formats.walk import bodies_of
from armnn.errors import ModelError

MAX_LAYERS = 500_000
MAX_NESTING = 24
MAX_INLINED_BYTES = 2**30  # what all copies of the model's functions hold together


def check_limits(model: onnx.ModelProto) -> None:
    """Measure the model as it will be once its functions are inlined."""
    size = _Measurer(model).nodes(model.graph.node, level=0, is_copied=False)
    if size.copied_bytes > MAX_INLINED_BYTES:
        raise ModelError(
            f"is too large: inlining its functions would copy {size.copied_bytes:,} bytes, over "
            f"the limit of {MAX_INLINED_BYTES:,}. Pass their constants to them as inputs"
        )


@dataclass(slots=True)
class _Size:
    layers: int = 0
    depth: int = 0
    copied_bytes: int = 0
    # How often each attribute of the enclosing function is copied.
    references: Counter[str] = field(default_factory=Counter)

    def add(self, other: "_Size", times: int = 1, deeper: int = 0) -> None:
        self.layers += times * other.layers
        self.depth = max(self.depth, other.depth + deeper)
        self.copied_bytes += times * other.copied_bytes
        for name, count in other.references.items():
            self.references[name] += times * count


class _Measurer:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._functions = functions_of(model)
        self._sizes: dict[FunctionKey, _Size] = {}

    def nodes(self, nodes: Sequence[onnx.NodeProto], level: int, is_copied: bool) -> _Size:
        size = _Size(layers=len(nodes))
        _check(size, level)
        for node in nodes:
            if self._functions and key_of(node) in self._functions:
                size.add(self._call(node, level))
            elif is_copied:
                size.copied_bytes += len(node.doc_string) + sum(map(len, node.input))
                for attribute in node.attribute:
                    size.add(self._attribute(attribute, level))
            else:
                for _, body in bodies_of(node):
                    size.add(self.nodes(body.node, level + 1, is_copied=False), deeper=1)
        _check(size, level)
        return size

    def _call(self, node: onnx.NodeProto, level: int) -> _Size:
        key = key_of(node)
        function = self._functions[key]
        if key not in self._sizes:
            self._sizes[key] = self.nodes(function.node, level + 1, is_copied=True)
        own = self._sizes[key]
        size = _Size(own.layers, own.depth + 1, own.copied_bytes)
        for attribute in (*function.attribute_proto, *node.attribute):
            if times := own.references[attribute.name]:
                size.add(self._attribute(attribute, level), times, deeper=own.depth + 1)
        return size

    def _attribute(self, attribute: onnx.AttributeProto, level: int) -> _Size:
        if attribute.ref_attr_name:
            return _Size(references=Counter([attribute.ref_attr_name]))
        if attribute.type != onnx.AttributeProto.GRAPH:
            held = _bytes_of(attribute.t) + _bytes_of(attribute.sparse_tensor)
            return _Size(copied_bytes=held or attribute.ByteSize())
        body = attribute.g
        size = self.nodes(body.node, level + 1, is_copied=True)
        size.depth += 1
        size.copied_bytes += sum(map(_bytes_of, body.initializer))
        size.copied_bytes += sum(map(_bytes_of, body.sparse_initializer))
        return size


def _bytes_of(tensor: onnx.TensorProto | onnx.SparseTensorProto) -> int:
    """Return its size in memory, which for a sparse or an external one is not that in the file."""
    data_type = (tensor if isinstance(tensor, onnx.TensorProto) else tensor.values).data_type
    if data_type not in onnx.helper.get_all_tensor_dtypes():
        return 0
    itemsize = onnx.helper.tensor_dtype_to_np_dtype(data_type).itemsize
    text_bytes = tensor.ByteSize() if data_type == onnx.TensorProto.STRING else 0
    return abs(math.prod(tensor.dims)) * itemsize + text_bytes


def _check(size: _Size, level: int) -> None:
    if level + size.depth > MAX_NESTING:
        raise ModelError(
            f"nests graphs or functions deeper than the limit of {MAX_NESTING}. Flatten it"
        )
    if size.layers > MAX_LAYERS:
        raise ModelError(f"has more than the limit of {MAX_LAYERS:,} layers. Split it into parts")
