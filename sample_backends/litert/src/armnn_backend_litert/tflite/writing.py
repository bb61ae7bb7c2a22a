"""Writes .tflite files: a whole model after an edit, or some operators of one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .reading import (
    IDENTIFIER,
    OMITTED,
    Array,
    Model,
    Operator,
    Subgraph,
    as_list,
    options_of,
    subgraph_fields,
    tidy_operator,
    with_inline_data,
)

_ALIGNMENT = 16  # of each buffer. The schema asks for it, and its Python code leaves it out.


class _AlignedBuffer:
    def __init__(self, data: Any) -> None:
        self._data = None if data is None else np.asarray(data, np.uint8)

    def Pack(self, builder: Any) -> Any:  # the name is the one that the schema's code calls
        if self._data is not None:
            builder.Prep(_ALIGNMENT, self._data.size)
        return schema.BufferT(self._data).Pack(builder)


def write_model(model: Model) -> bytes:
    aligned = copy(model)
    aligned.buffers = [_AlignedBuffer(buffer.data) for buffer in model.buffers]
    builder = flatbuffers.Builder(1 << 16)
    builder.Finish(aligned.Pack(builder), IDENTIFIER)
    return bytes(builder.Output())


def renumber_subgraphs(operator: Operator, new_index: Callable[[int], int]) -> None:
    for field, called in list(subgraph_fields(operator)):
        indices = [new_index(index) for index in called]
        setattr(options_of(operator), field, indices[0] if field.endswith("Index") else indices)


class Extract:
    """A new model with some operators of a file. Only what they need is read of that file."""

    def __init__(self, data: bytes | memoryview, subgraph: int) -> None:
        self._data = data
        self._root = schema.Model.GetRootAs(data)
        self._model = schema.ModelT(
            version=self._root.Version(), operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()]
        )
        self._codes: dict[int, int] = {}  # each of these has the new indices by the old ones
        self._buffers = {0: 0}
        self._subgraphs: dict[int, int] = {}
        self._main = self._start_subgraph(subgraph)

    def add_operators(self, indices: Iterable[int]) -> None:
        self._copy_operators(self._main, indices)

    def index_of(self, tensor: int) -> int:
        """Return the new index of a tensor."""
        return self._copy_tensor(self._main, tensor)

    def set_values(self, tensor: int, values: Array | None) -> None:
        """Make a constant of a tensor. With `None`, it has zeros and the shape that is stored."""
        entry = self._main.new.tensors[self.index_of(tensor)]
        if values is None:
            values = np.zeros(as_list(entry.shape), np.complex128)  # enough for any type
        entry.shape, entry.shapeSignature = list(values.shape), None
        entry.buffer = len(self._model.buffers)
        self._model.buffers.append(schema.BufferT(np.frombuffer(values.tobytes(), np.uint8)))

    def write(self, inputs: Mapping[int, Sequence[int] | None], outputs: Iterable[int]) -> bytes:
        """`inputs` has the shape of each input, or `None` to keep the stored one."""
        subgraph = self._main.new
        for tensor, shape in inputs.items():
            if shape is not None:
                subgraph.tensors[self.index_of(tensor)].shape = list(shape)
        for field, tensors in (("inputs", inputs), ("outputs", outputs)):
            indices = dict.fromkeys(map(self.index_of, tensors))
            setattr(subgraph, field, [i for i in indices if not subgraph.tensors[i].isVariable])
        return write_model(self._model)

    def _start_subgraph(self, index: int) -> "_SubgraphCopy":
        self._subgraphs[index] = len(self._model.subgraphs)
        started = _SubgraphCopy(self._root.Subgraphs(index))
        self._model.subgraphs.append(started.new)
        return started

    def _copy_subgraph(self, index: int) -> int:
        if index not in self._subgraphs:
            called = self._start_subgraph(index)
            old, new = called.old, called.new
            self._copy_operators(called, range(old.OperatorsLength()))
            new.inputs = [
                self._copy_tensor(called, old.Inputs(i)) for i in range(old.InputsLength())
            ]
            outputs = map(old.Outputs, range(old.OutputsLength()))
            new.outputs = [self._copy_tensor(called, tensor) for tensor in outputs]
        return self._subgraphs[index]

    def _copy_operators(self, subgraph: "_SubgraphCopy", indices: Iterable[int]) -> None:
        for index in indices:
            operator = schema.OperatorT.InitFromObj(subgraph.old.Operators(index))
            tidy_operator(operator, self._data)
            for tensors in (operator.inputs, operator.outputs, operator.intermediates):
                tensors[:] = [self._copy_tensor(subgraph, tensor) for tensor in tensors]
            if operator.opcodeIndex not in self._codes:
                self._codes[operator.opcodeIndex] = len(self._codes)
                code = self._root.OperatorCodes(operator.opcodeIndex)
                self._model.operatorCodes.append(schema.OperatorCodeT.InitFromObj(code))
            operator.opcodeIndex = self._codes[operator.opcodeIndex]
            operator.debugMetadataIndex = -1
            renumber_subgraphs(operator, self._copy_subgraph)
            subgraph.new.operators.append(operator)

    def _copy_tensor(self, subgraph: "_SubgraphCopy", index: int) -> int:
        if index not in subgraph.tensors:
            entry = schema.TensorT.InitFromObj(subgraph.old.Tensors(index))
            subgraph.tensors[index] = len(subgraph.new.tensors)
            subgraph.new.tensors.append(entry)
            if entry.buffer not in self._buffers:
                self._buffers[entry.buffer] = len(self._model.buffers)
                buffer = schema.BufferT.InitFromObj(self._root.Buffers(entry.buffer))
                self._model.buffers.append(with_inline_data(buffer, self._data))
            entry.buffer = self._buffers[entry.buffer]
            details = entry.quantization and entry.quantization.details
            if hasattr(details, "scales"):  # scales by block are tensors of their own
                details.scales = self._copy_tensor(subgraph, details.scales)
                details.zeroPoints = self._copy_tensor(subgraph, details.zeroPoints)
        return subgraph.tensors[index]


class _SubgraphCopy:
    def __init__(self, old: Any) -> None:
        self.old = old
        self.new: Subgraph = schema.SubGraphT(tensors=[], operators=[], name=old.Name())
        self.tensors = {OMITTED: OMITTED}  # the new index of each tensor that is copied
