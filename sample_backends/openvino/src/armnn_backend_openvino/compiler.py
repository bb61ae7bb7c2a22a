"""Turns a part into an OpenVINO model, edited unless the engine is trusted, and compiles it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import astuple
from typing import Any

import onnx
import openvino as ov
from numpy.typing import NDArray
from onnx import helper
from openvino import opset13

import armnn

from .analysis import float_demands, inputs_that_must_hold_values
from .editor import CHANCE, LOOP_SWITCH, read_names
from .engine import Engine, EngineError, as_engine_error, shareable, shared_core
from .executable import Contract, Executable, InputCheck, new_loop_switch
from .ranges import EXACT_INTEGERS, is_wide_integer
from .rewriting import rewrite
from .rules import RULES


def compile_part(part: armnn.SubgraphView, engine: Engine, trusted: bool) -> Executable:
    _check_borders(part)
    model = part.to_onnx(weights="inputs")
    weights = {v.name: part.constants[v.name] for v in model.graph.input[len(part.inputs) :]}
    contract = Contract() if trusted else _edit(model, part, weights)
    try:
        converted = _convert(model, weights)
        _keep_recurrent_layouts(converted)
        if not trusted:
            _make_exact(converted)
        contract = contract._replace(is_dynamic=_is_dynamic(converted))
        compiled = engine.compile_model(converted)
        if _hands_an_input_through(compiled):
            _copy_outputs(converted)
            compiled = engine.compile_model(converted)
    except Exception as error:  # its front ends raise several types, with no common base
        failure = as_engine_error(error)
        if lacking := _layers_without_translation(part, str(failure)):
            names = ", ".join(sorted({layer.op for layer in lacking}))
            raise armnn.UnsupportedLayerError(f"OpenVINO lacks {names}", layers=lacking) from error
        raise failure from None
    return Executable(compiled, contract, weights.get(LOOP_SWITCH), weights, None)


def _check_borders(part: armnn.SubgraphView) -> None:
    for tensor in (*part.inputs, *part.outputs):
        if tensor.dtype is None or tensor.dtype.isbuiltin != 1 or tensor.dtype.kind not in "biuf":
            raise EngineError(
                f"OpenVINO exchanges tensors of NumPy's numbers, and {tensor.name!r} is {tensor}"
            )
    for tensor in part.inputs:
        if tensor.shape is None:
            raise armnn.UnsupportedLayerError(
                f"OpenVINO takes no input of unknown rank, as {tensor.name!r} is",
                layers=[layer for layer in part if tensor in (*layer.inputs, *layer.captured)],
            )


def _edit(
    model: onnx.ModelProto, part: armnn.SubgraphView, weights: dict[str, NDArray[Any]]
) -> Contract:
    has_verdict = rewrite(model, part)
    read, inputs = read_names(model.graph), model.graph.input
    if CHANCE in read:
        inputs.append(helper.make_tensor_value_info(CHANCE, onnx.TensorProto.FLOAT, [2]))
    if LOOP_SWITCH in read:
        switch = weights[LOOP_SWITCH] = new_loop_switch()
        inputs.append(
            helper.make_tensor_value_info(LOOP_SWITCH, onnx.TensorProto.INT32, switch.shape)
        )
    return Contract(
        _input_checks(part),
        inputs_that_must_hold_values(part),
        has_verdict=has_verdict,
        takes_chance=CHANCE in read,
        has_loop_switch=LOOP_SWITCH in read,
    )


def _input_checks(part: armnn.SubgraphView) -> list[InputCheck]:
    demands = float_demands(part, None)
    read_exactly = {
        tensor.name
        for layer in part
        for index, tensor in enumerate((*layer.inputs, *layer.captured))
        if tensor and index not in RULES[layer.op].bounds
    }
    checks = []
    for tensor in part.inputs:
        limits = EXACT_INTEGERS if is_wide_integer(tensor.dtype) else demands.get(tensor.name)
        is_bound = tensor.name not in read_exactly
        checks.append(InputCheck(tensor.name, astuple(limits) if limits else None, is_bound))
    return checks


def _convert(model: onnx.ModelProto, weights: Mapping[str, NDArray[Any]]) -> ov.Model:
    """Read a model some of whose inputs stand for `weights`, which are not copied."""
    converted = shared_core().read_model(model.SerializeToString())
    for value, parameter in zip(model.graph.input, converted.get_parameters(), strict=True):
        if value.name in weights:
            constant = ov.op.Constant(shareable(weights[value.name]), shared_memory=True)
            parameter.output(0).replace(constant.output(0))
            converted.remove_parameter(parameter)
    converted.validate_nodes_and_infer_types()
    return converted


def _make_exact(model: ov.Model) -> None:
    """Set the switches that an ONNX model has no way to set."""
    for node in _all_nodes(model):
        match node.get_type_name():
            case "Divide":  # else it multiplies by the reciprocal, and 41 / 41 is less than 1
                node.get_rt_info()["nonconvertable_divide_0"] = True
            case "TopK":  # of equal values, ONNX wants the first
                node.set_attribute("stable", True)


def _keep_recurrent_layouts(model: ov.Model) -> None:
    """It would drop the transposes around such a layer for a note, which an export then loses."""
    for node in _all_nodes(model):
        if node.get_type_name() in ("GRUSequence", "LSTMSequence", "RNNSequence"):
            steps = node.input_value(0)
            node.input(0).replace_source_output(opset13.maximum(steps, steps).output(0))


def _is_dynamic(model: ov.Model) -> bool:
    ports = (port for node in _all_nodes(model) for port in node.outputs())
    return any(port.partial_shape.is_dynamic for port in ports)


def _all_nodes(model: ov.Model) -> Iterator[ov.Node]:
    for node in model.get_ops():
        yield node
        match node.get_type_name():
            case "If":
                yield from _all_nodes(node.get_then_body())
                yield from _all_nodes(node.get_else_body())
            case "Loop" | "TensorIterator":
                yield from _all_nodes(node.get_function())


def _hands_an_input_through(compiled: ov.CompiledModel) -> bool:
    """Tell whether nothing is left between an input and an output, as after an idle Cast.

    OpenVINO would leave such an output unset, or write it into the input of an earlier run.
    """
    sources = (result.input_value(0) for result in compiled.get_runtime_model().get_results())
    return any(source.get_node().get_type_name() == "Parameter" for source in sources)


def _copy_outputs(model: ov.Model) -> None:
    for result in model.get_results():
        value = result.input_value(0)
        copy = opset13.logical_and if value.element_type == ov.Type.boolean else opset13.maximum
        result.input(0).replace_source_output(copy(value, value).output(0))


def _layers_without_translation(part: armnn.SubgraphView, cause: str) -> list[armnn.Layer]:
    """Return the layers that OpenVINO's message names as unknown, which spares the search."""
    listed = re.search(r"No conversion rule found for operations: ((?:\S+, )*\S+)", cause)
    names = {re.sub(r"-\d+$", "", name) for name in listed[1].split(", ")} if listed else ()
    return [layer for layer in part if f"{layer.domain}.{layer.op}".removeprefix(".") in names]
