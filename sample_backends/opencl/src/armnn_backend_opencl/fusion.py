"""Compiles each Conv: packs its constant weights, and takes in the Relu after it."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

import armnn

from .commands import Commands, Tensor
from .conv import Convolution, pack_weights
from .window import Window


def substitute_convolutions(
    subgraph: armnn.SubgraphView, commands: Commands
) -> armnn.OptimizationViews:
    views = armnn.OptimizationViews()
    substituted: set[armnn.Layer] = set()
    for layer in subgraph:
        if layer.op == "Conv":
            part = _with_its_relu(layer, subgraph)
            if len(part) > 1 or layer.constant(1) is not None:
                workload, constants = _compile(part, commands)
                views.substitute(part, workload, constants=constants)
                substituted.update(part)
    return views.leave_untouched(layer for layer in subgraph if layer not in substituted)


def _with_its_relu(conv: armnn.Layer, subgraph: armnn.SubgraphView) -> armnn.SubgraphView:
    for reader in conv.consumers:
        if reader.op == "Relu" and reader in subgraph:
            pair = subgraph.select([conv, reader])
            if len(pair.outputs) == 1 and pair.outputs[0] in reader.outputs:
                return pair  # neither another layer nor the caller needs the Conv's own result
    return subgraph.select([conv])


def _compile(
    part: armnn.SubgraphView, commands: Commands
) -> tuple[Callable[..., Tensor], list[NDArray[Any]]]:
    """Return the workload, and the constants that the runtime is to pass after the inputs."""
    conv = part.layers[0]
    groups, weights = conv.attributes["group"], conv.constant(1)
    convolution = Convolution(
        commands,
        Window.of(conv),
        groups,
        relu=len(part) > 1,
        packed_from=None if weights is None else weights.shape,
    )
    constants: list[NDArray[Any]] = []
    places = []  # of the Conv's operands among the workload's arguments
    input_names = [tensor.name for tensor in part.inputs]
    for index, operand in enumerate(filter(None, conv.inputs)):
        value = conv.constant(index)
        if value is None:
            places.append(input_names.index(operand.name))
        else:
            places.append(len(input_names) + len(constants))
            constants.append(pack_weights(value, groups) if index == 1 else value)

    def workload(*arguments: Tensor, allocate: armnn.Allocate) -> Tensor:
        return convolution(*(arguments[place] for place in places), allocate=allocate)

    return workload, constants
