"""The allow-list: what OpenVINO was seen to compute rightly. Its own support query says yes to more."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import armnn

from . import conditions
from .ranges import FINITE, FINITE_OR_MASKED, NUMBERS, Range

OLDEST_OPSET = 13
NEWEST_DEFINITION = 29


def _types(names: str) -> frozenset[np.dtype[np.generic]]:
    return frozenset(map(np.dtype, names.split()))


FLOAT = _types("float32")
BOOL = _types("bool")
SIGNED = FLOAT | _types("int32 int64")
NUMBER = SIGNED | _types("int8 int16 uint8 uint16 uint32 uint64")
ANY = NUMBER | BOOL


@dataclass(frozen=True, slots=True)
class Rule:
    """When an operator is claimed."""

    dtypes: frozenset[np.dtype[np.generic]] = FLOAT
    """What its first input may be."""

    condition: Callable[[armnn.Layer], str | None] | None = None
    """Returns why a layer is declined."""

    floats: Range | None = None
    """The float inputs that it is right for, unless it is right for all, NaN included."""

    constants: tuple[int, ...] = ()
    """The inputs that must be constants, if they are given."""

    bounds: tuple[int, ...] = ()
    """The inputs in which every number past 32 bits means the same: no bound."""

    outputs: int | None = 1
    """How many of its outputs it may use."""

    newest: int = NEWEST_DEFINITION
    """The opset of its last definition that OpenVINO follows."""


_RULES_BY_OPERATORS = {
    # Element by element
    "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Floor HardSwish IsInf IsNaN LeakyRelu "
    "Log Mean Mish Reciprocal Round Selu Sigmoid Sin Sinh Softplus Softsign Sqrt Sum Tan Tanh": Rule(),
    "Celu Exp HardSigmoid": Rule(floats=NUMBERS),
    "Shrink Swish ThresholdedRelu": Rule(floats=FINITE),
    "Gelu": Rule(floats=Range(-1e38, 1e38)),
    "PRelu": Rule(condition=conditions.prelu),
    "Pow": Rule(condition=conditions.power),
    "Abs Neg Sign": Rule(SIGNED),
    "Relu": Rule(floats=NUMBERS),
    "Clip": Rule(NUMBER, floats=FINITE),
    "Add Div Mul Sub": Rule(NUMBER),
    "Mod": Rule(NUMBER - FLOAT),
    "Max Min": Rule(NUMBER, floats=NUMBERS),
    "Greater GreaterOrEqual Less LessOrEqual": Rule(NUMBER, floats=NUMBERS),
    "Equal": Rule(ANY),
    "And Not Or Where Xor": Rule(BOOL),
    "BitwiseAnd BitwiseOr BitwiseXor": Rule(NUMBER),
    "Cast CastLike": Rule(ANY | _types("float16"), conditions.cast),
    "DequantizeLinear": Rule(_types("int8 uint8"), conditions.dequantize),
    # Shapes and movement
    "Concat Expand Flatten Identity Shape Size Transpose": Rule(ANY),
    "Reshape": Rule(ANY, conditions.reshape),
    "Squeeze": Rule(ANY, conditions.squeeze, constants=(1,)),
    "Unsqueeze Tile": Rule(ANY, constants=(1,)),
    "Slice": Rule(ANY, bounds=(1, 2)),
    "Split": Rule(ANY, conditions.split, outputs=None),
    "Pad": Rule(ANY, conditions.pad, constants=(3,)),
    "Trilu": Rule(ANY),
    "DepthToSpace": Rule(),
    "SpaceToDepth": Rule(condition=conditions.attributes_among(mode=["DCR"])),
    "Gather GatherElements GatherND": Rule(ANY),
    "ScatterElements ScatterND": Rule(SIGNED, conditions.attributes_among(reduction=["none"])),
    "NonZero": Rule(SIGNED | BOOL, conditions.has_axes, floats=NUMBERS),
    "ConstantOfShape": Rule(SIGNED, conditions.constant_of_shape),
    "Range": Rule(SIGNED, conditions.range_step),
    "Dropout": Rule(condition=conditions.dropout),
    "RandomNormalLike RandomUniformLike": Rule(condition=conditions.random),
    # Along axes
    "ReduceSum ReduceProd": Rule(SIGNED, conditions.reduction, constants=(1,)),
    "ReduceMax ReduceMin": Rule(SIGNED, conditions.reduction, FINITE, constants=(1,)),
    "ReduceL1 ReduceL2 ReduceLogSum ReduceMean ReduceSumSquare": Rule(
        condition=conditions.reduction, constants=(1,)
    ),
    "ArgMax ArgMin": Rule(SIGNED, floats=FINITE),
    "Hardmax": Rule(floats=FINITE),
    "CumSum": Rule(SIGNED),
    "Softmax LogSoftmax": Rule(floats=FINITE_OR_MASKED),
    "TopK": Rule(floats=FINITE, condition=conditions.attributes_among(sorted=[1]), outputs=2),
    "BatchNormalization": Rule(condition=conditions.attributes_among(training_mode=[0])),
    "InstanceNormalization GroupNormalization": Rule(floats=FINITE),
    "LayerNormalization": Rule(condition=conditions.normalization, floats=FINITE, outputs=3),
    "RMSNormalization": Rule(condition=conditions.normalization, floats=FINITE),
    "LRN": Rule(condition=conditions.local_response, floats=FINITE),
    # Products and windows
    "MatMul": Rule(),
    "Gemm": Rule(condition=conditions.gemm),
    "Einsum": Rule(floats=FINITE),
    "Conv": Rule(condition=conditions.convolution),
    "ConvTranspose": Rule(condition=conditions.transposed_convolution),
    "MaxPool": Rule(condition=conditions.pooling, floats=FINITE),
    "AveragePool": Rule(condition=conditions.pooling),
    "GlobalAveragePool": Rule(condition=conditions.spatial),
    "GlobalMaxPool": Rule(condition=conditions.spatial, floats=FINITE),
    "Resize": Rule(condition=conditions.resize, floats=FINITE),
    "GRU LSTM RNN": Rule(condition=conditions.recurrent, floats=FINITE, outputs=None),
    # Control flow: each layer of a body must pass its own rule too.
    "If": Rule(BOOL, floats=FINITE, outputs=None),
    "Loop": Rule(SIGNED, conditions.loop, FINITE, bounds=(0,), outputs=None),
    "Scan": Rule(ANY, conditions.scan, FINITE, outputs=None),
}
RULES = {op: rule for operators, rule in _RULES_BY_OPERATORS.items() for op in operators.split()}
