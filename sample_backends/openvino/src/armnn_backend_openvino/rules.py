"""The allow-list: what OpenVINO is seen to compute rightly. Its own query accepts more."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import armnn

from . import conditions
from .ranges import FINITE, FINITE_OR_MASKED, NUMBERS, Range

OLDEST_OPSET = 13
NEWEST_DEFINITION = 29  # OpenVINO takes any opset number, so a later one is declined until tested


def _types(names: str) -> frozenset[np.dtype[np.generic]]:
    return frozenset(map(np.dtype, names.split()))


FLOAT = _types("float32")
BOOL = _types("bool")
SIGNED = FLOAT | _types("int32 int64")
NUMBER = SIGNED | _types("int8 int16 uint8 uint16 uint32 uint64")
ANY = NUMBER | BOOL
BYTES = _types("int8 uint8")
INEXACT_FLOATS = _types("float16 float64")  # OpenVINO computes both in float32


@dataclass(frozen=True, slots=True)
class Rule:
    """When an operator is claimed."""

    dtypes: frozenset[np.dtype[np.generic]] = FLOAT
    """The types that the first input may have."""

    condition: Callable[[armnn.Layer], str | None] | None = None
    """Returns why a layer is declined."""

    doubt: Callable[[armnn.Layer], str | None] | None = None
    """Returns why a layer may be inexact, or wrong on rare values."""

    floats: Range | None = None
    """The float inputs that OpenVINO is right for. `None` means all, NaN included."""

    constants: tuple[int, ...] = ()
    """The inputs that must be constants, if they are given."""

    bounds: tuple[int, ...] = ()
    """The inputs in which every number past 32 bits means the same: no bound."""

    takes_empty: bool = False
    """Whether OpenVINO is right for tensors without elements."""

    empty_lists: tuple[int, ...] = ()
    """The inputs that may be empty all the same: the shape of a scalar, or an unused `roi`."""

    all_outputs: bool = False
    """Whether OpenVINO is right for the outputs after the first."""

    def takes_empty_at(self, index: int) -> bool:
        return self.takes_empty or index in self.empty_lists


_RULES_BY_OPERATORS = {
    # Element by element
    "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan Tanh": Rule(),
    "Ceil Erf Floor IsInf IsNaN Log Mean Pow Reciprocal Round Sqrt Sum": Rule(),
    "Elu HardSwish LeakyRelu Mish Selu Sigmoid Softplus Softsign": Rule(),
    "Celu Exp HardSigmoid Relu": Rule(floats=NUMBERS),
    "Shrink Swish ThresholdedRelu": Rule(floats=FINITE),
    "Gelu": Rule(floats=Range(-1e38, 1e38)),
    "PRelu": Rule(condition=conditions.prelu),
    "Abs Neg Sign": Rule(SIGNED),
    "Add Mul Sub": Rule(NUMBER),
    "Div": Rule(SIGNED, conditions.division),  # narrow quotients are rounded, not cut
    "Mod": Rule(NUMBER - FLOAT, conditions.division),
    "Clip Max Min": Rule(NUMBER, floats=NUMBERS),
    "Greater GreaterOrEqual Less LessOrEqual": Rule(NUMBER, floats=NUMBERS),
    "Equal": Rule(ANY),
    "And Not Or Xor": Rule(BOOL),
    "Where": Rule(BOOL, conditions.where),
    "BitwiseAnd BitwiseOr BitwiseXor": Rule(NUMBER),
    "Cast CastLike": Rule(ANY),
    "DequantizeLinear": Rule(BYTES | _types("int32"), conditions.attributes_among(block_size=[0])),
    # Beside an integer kernel, a value near a tie may be rounded to the other side.
    "QuantizeLinear": Rule(condition=conditions.quantization, floats=NUMBERS),
    "DynamicQuantizeLinear": Rule(floats=FINITE, all_outputs=True),
    # Shapes and movement
    "Concat Identity Shape Size": Rule(ANY, takes_empty=True),
    "Flatten Transpose": Rule(ANY),
    "Expand": Rule(ANY, conditions.expansion, empty_lists=(1,)),
    "Reshape": Rule(ANY, empty_lists=(1,)),
    "Squeeze": Rule(ANY, conditions.squeeze, constants=(1,)),
    "Tile": Rule(ANY, conditions.tiling, constants=(1,)),
    "Unsqueeze": Rule(ANY, constants=(1,)),
    "Slice": Rule(ANY, bounds=(1, 2), takes_empty=True),
    "Split": Rule(ANY, all_outputs=True),
    "Pad": Rule(ANY, conditions.pad, constants=(2, 3)),
    "Trilu": Rule(ANY),
    "DepthToSpace": Rule(),
    "SpaceToDepth": Rule(condition=conditions.attributes_among(mode=["DCR"])),
    "Gather GatherElements GatherND": Rule(ANY),
    "ScatterElements ScatterND": Rule(SIGNED, conditions.attributes_among(reduction=["none"])),
    "NonZero": Rule(SIGNED | BOOL, conditions.has_axes, floats=NUMBERS),
    "ConstantOfShape": Rule(SIGNED, conditions.constant_of_shape, takes_empty=True),
    "Range": Rule(SIGNED, conditions.range_step),
    "Dropout": Rule(condition=conditions.dropout),
    "RandomNormalLike RandomUniformLike": Rule(condition=conditions.attributes_among(seed=[])),
    # Along axes
    "ReduceSum ReduceProd": Rule(SIGNED, conditions.reduction),
    "ReduceMax ReduceMin": Rule(SIGNED, conditions.reduction, floats=NUMBERS),
    "ReduceL1 ReduceL2 ReduceLogSum ReduceMean ReduceSumSquare": Rule(
        condition=conditions.reduction
    ),
    "ReduceLogSumExp": Rule(condition=conditions.reduction, floats=FINITE),
    "ArgMax ArgMin": Rule(SIGNED, floats=NUMBERS),
    "CumSum": Rule(SIGNED),
    "Softmax LogSoftmax": Rule(floats=FINITE_OR_MASKED),
    "TopK": Rule(
        floats=NUMBERS, condition=conditions.attributes_among(sorted=[1]), all_outputs=True
    ),
    "BatchNormalization": Rule(condition=conditions.attributes_among(training_mode=[0])),
    "InstanceNormalization GroupNormalization": Rule(floats=FINITE),
    "LayerNormalization RMSNormalization": Rule(
        condition=conditions.layer_normalization, floats=FINITE
    ),
    "LRN": Rule(condition=conditions.local_response, floats=FINITE),
    # Products and windows
    "MatMul": Rule(),
    "MatMulInteger": Rule(BYTES, doubt=conditions.integer_product),
    "Gemm": Rule(condition=conditions.matrix, doubt=conditions.unused_addend),
    "Einsum": Rule(floats=FINITE),
    "Conv": Rule(condition=conditions.convolution),
    "ConvTranspose": Rule(condition=conditions.transposed_convolution),
    "MaxPool": Rule(condition=conditions.pooling, floats=FINITE),
    "AveragePool": Rule(condition=conditions.pooling),
    "GlobalAveragePool": Rule(condition=conditions.spatial),
    "GlobalMaxPool": Rule(condition=conditions.spatial, floats=FINITE),
    "GridSample": Rule(condition=conditions.image, floats=FINITE),
    "Resize": Rule(
        condition=conditions.resize,
        doubt=conditions.nearest_neighbours,
        floats=FINITE,
        empty_lists=(1, 2),
    ),
    "GRU LSTM": Rule(condition=conditions.recurrent, floats=FINITE, all_outputs=True),
    # Control flow: each layer of a body must pass its own rule too.
    "If": Rule(BOOL, conditions.branches, floats=FINITE, all_outputs=True),
    "Loop": Rule(SIGNED, conditions.loop, floats=FINITE, bounds=(0,), all_outputs=True),
    "Scan": Rule(ANY, conditions.scan, floats=FINITE, all_outputs=True),
}
_RULES = {op: rule for operators, rule in _RULES_BY_OPERATORS.items() for op in operators.split()}

_CAST_TO_BOOL = Rule(ANY, floats=NUMBERS)  # OpenVINO makes False of NaN
_PRELU_WITH_ANY_SLOPE = Rule(condition=conditions.prelu, floats=FINITE)  # 0 * inf would be NaN
_MAT_MUL_N_BITS = Rule(condition=conditions.packed_weights, constants=(1, 2, 3))
_UNTESTED = Rule(ANY, doubt=conditions.untested, floats=FINITE, all_outputs=True)


def find_rule(layer: armnn.Layer) -> Rule | None:
    """Return the layer's rule, or `None` if its operator is never claimed.

    ONNX Runtime's extra operators are offered to OpenVINO's compiler, which refuses those it lacks.
    """
    match layer.domain, layer.op:
        case ("", "SimplifiedLayerNormalization") | ("com.microsoft", "Gelu"):
            return _UNTESTED
        case "", "Cast" | "CastLike" if any(t and t.dtype == np.bool_ for t in layer.outputs):
            return _CAST_TO_BOOL
        case "", "PRelu" if (slope := layer.constant(1)) is None or not FINITE.holds(slope):
            return _PRELU_WITH_ANY_SLOPE
        case "", op if layer.since_version is not None:
            return _RULES.get(op)
        case "com.microsoft", "MatMulNBits":
            return _MAT_MUL_N_BITS
        case "com.microsoft", op if op not in _RULES and not layer.bodies:
            return _UNTESTED  # a namesake would get the edits of the standard operator
    return None


def rule_of(claimed: armnn.Layer) -> Rule:
    rule = find_rule(claimed)
    assert rule is not None
    return rule
