"""The parser: from a .tflite file to ONNX operators, each of which knows its origin."""

from collections.abc import Sequence

import numpy as np
import onnx

import armnn

from .conversion.builder import Body, Builder, Provenance, Value, type_proto
from .conversion.export import Exporter
from .conversion.opaque import add_opaque_node
from .conversion.scope import Conversion, Scope
from .conversion.subgraphs import convert_operators
from .origins import FILE_FORM, Port
from .tflite.names import Names, name_interface
from .tflite.reading import IDENTIFIER, Model, damaged, read_model, text
from .tflite.tensors import Tensor, is_handle
from .tflite.variables import expose_variables
from .tflite.writing import write_model

_OPSET = 17  # the one that kernels are written for, unless they say otherwise
_OPSET_WITH_INT16 = 21
# In a larger file, quantized weights of float operators stay quantized, to save memory.
_MOST_BYTES_TO_FOLD = 32 << 20
_CALLS_PER_OPERATOR = 64  # on average


class TfLiteParser:
    def recognizes(self, head: bytes) -> bool:
        return head[4:8] == IDENTIFIER

    def parse(self, data: bytes) -> armnn.ParsedModel:
        model = read_model(data)
        interface = expose_variables(model)
        names = Names()
        inputs, outputs = name_interface(interface, names)
        if not outputs:
            raise damaged("it has no outputs")
        scope = _main_scope(model, folds_weights=len(data) <= _MOST_BYTES_TO_FOLD)

        named: dict[Value, str] = {}
        for name, index in inputs:
            tensor = scope.tensor(index)
            scope.define(index, value := Value(tensor.dtype, tensor.declared_shape))
            named[value] = name
        arguments, returned = list(named), [index for _, index in outputs]
        if interface.has_hidden_state:
            _add_whole_model(scope, [index for _, index in inputs], returned)
            results = scope.results(returned)
        else:
            results = scope.convert(returned)
        named |= {value: name for value, (name, _) in zip(results, outputs, strict=True)}

        exporter = Exporter(write_model(model) if interface.is_edited else data, names, named)
        proto = exporter.model(Body(scope.build, arguments, results))
        proto.producer_name, proto.doc_string = "TensorFlow Lite", text(model.description)
        _name_open_sizes(proto.graph.input)
        for declared, value, index in zip(proto.graph.output, results, returned, strict=True):
            _complete_shape(declared, value, scope.tensor(index))
        scales = {
            name: (float(each.scale), int(each.zero_point))
            for name, index in (*inputs, *outputs)
            if (each := scope.tensor(index).quantization) and not each.scale.ndim
        }
        return armnn.ParsedModel(proto, exporter.weights, exporter.sources, scales)


def _main_scope(model: Model, folds_weights: bool) -> Scope:
    tensors = (
        Tensor(model, subgraph, index)
        for subgraph in model.subgraphs
        for index in {index for operator in subgraph.operators for index in operator.outputs}
        | set(subgraph.inputs)
        if not is_handle(subgraph.tensors[index])
    )
    has_int16 = any(tensor.dtype == np.int16 and tensor.quantization for tensor in tensors)
    count = sum(len(subgraph.operators) for subgraph in model.subgraphs)
    conversion = Conversion(model, folds_weights, convert_operators, count * _CALLS_PER_OPERATOR)
    return Scope(conversion, 0, Builder(_OPSET_WITH_INT16 if has_int16 else _OPSET))


def _add_whole_model(scope: Scope, inputs: Sequence[int], outputs: Sequence[int]) -> None:
    """Make one layer of a model whose tables, lists or variables have no ONNX form."""
    build, made = scope.build.child(), [i for i in dict.fromkeys(outputs) if i not in inputs]
    read = {Port(index, FILE_FORM): scope.value(index) for index in inputs}
    results = add_opaque_node(build, "MODEL", list(read.values()), [*map(scope.tensor, made)], {})
    ports = {Port(index, FILE_FORM): value for index, value in zip(made, results, strict=True)}
    operators = list(range(len(scope.subgraph.operators)))
    scope.adopt(build, Provenance("MODEL", "MODEL", 0, operators, read, ports))
    for port, value in ports.items():
        scope.define(port.tensor, value)


def _name_open_sizes(inputs: Sequence[onnx.ValueInfoProto]) -> None:
    """The file does not say which open sizes are equal, so each gets a name of its own."""
    open_sizes = [
        (position, axis, size)
        for position, value in enumerate(inputs)
        for axis, size in enumerate(value.type.tensor_type.shape.dim)
        if not size.HasField("dim_value")
    ]
    has_one_batch = sum(axis == 0 for _, axis, _ in open_sizes) == 1
    for position, axis, size in open_sizes:
        size.dim_param = "batch" if axis == 0 and has_one_batch else f"input{position}_axis{axis}"


def _complete_shape(declared: onnx.ValueInfoProto, value: Value, tensor: Tensor) -> None:
    """Show the file's sizes of an output where inference has none. No plan relies on them."""
    if value.shape and len(value.shape) == len(tensor.declared_shape):
        pairs = zip(value.shape, tensor.declared_shape, strict=True)
        shape = tuple(stated if found is None else found for found, stated in pairs)
        declared.type.CopyFrom(type_proto(value.dtype, shape))
