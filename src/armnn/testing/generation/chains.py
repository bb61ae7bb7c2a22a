"""The recipe for a few layers in a row that a backend claims, even if it claims few operators."""

from collections.abc import Collection

from armnn.ir.protobuf.schemas import BASELINE_OPSET
from armnn.testing.generation.draw import Shape
from armnn.testing.generation.sketch import Sketch

# All keep the shape, are continuous, and do not make values grow fast.
_UNARY = ("Relu", "Neg", "Abs", "Sigmoid", "Tanh", "LeakyRelu", "Identity", "Softmax", "Transpose")
_BINARY = ("Add", "Sub", "Mul", "Max", "Min")
_WEIGHTED = ("Conv", "MatMul", "BatchNormalization", "MaxPool", "AveragePool")
CHAIN_OPERATORS = (*_UNARY, *_BINARY, *_WEIGHTED)


def write_chain(draw: Sketch, favoured: Collection[str], avoided: Collection[str]) -> None:
    """Write layers that share values, mostly of the favoured operators."""
    usable = [op for op in CHAIN_OPERATORS if op not in avoided]
    own = [op for op in usable if op in favoured]
    draw.opset = BASELINE_OPSET
    side = draw.size(most=9)
    shape = (draw.size(most=2), draw.size(most=9), side, side)
    values = [draw.operand(draw.tensor(shape, -1, 1))]
    read = set()

    def earlier() -> str:
        name = draw.choice(values[::-1]) if draw.chance(0.3) else values[-1]
        read.add(name)
        return name

    for _ in range(draw.integer(2, 7)):
        draw.op = draw.choice(usable if draw.chance(0.2) else own)
        first = earlier()
        second = earlier() if draw.op in _BINARY and draw.chance() else None
        values.append(_write_layer(draw, shape, first, second))
    # A fused layer's own result may be needed too.
    draw.outputs = [name for name in draw.outputs if name not in read or draw.chance(0.2)]


def _write_layer(draw: Sketch, shape: Shape, x: str, other: str | None) -> str:
    _, channels, side, _ = shape
    if draw.op in _BINARY:
        second = other or draw.tensor(draw.broadcastable_to(shape), -1, 1)
        return draw.layer(second, x) if draw.chance() else draw.layer(x, second)
    if draw.op == "MatMul":
        return draw.layer(x, draw.tensor((side, side), -1, 1) / side)
    if draw.op == "Conv":
        size = draw.choice([1, 3])
        weights = draw.tensor((channels, channels, size, size), -1, 1) / (channels * size)
        bias = draw.tensor((channels,), -1, 1) if draw.chance() else None
        return draw.layer(x, weights, bias, pads=[size // 2] * 4)
    if draw.op == "BatchNormalization":
        scale, bias, mean = (draw.tensor((channels,), -1, 1) for _ in range(3))
        return draw.layer(x, scale, bias, mean, draw.tensor((channels,), 1, 2))
    # Each operator takes those that it knows.
    return draw.layer(x, alpha=0.25, perm=[0, 1, 3, 2], kernel_shape=[3, 3], pads=[1] * 4)
