"""Which of ONNX Runtime's graph optimizations may not run on a part.

Its fusions match operators, and ignore axes, broadcasts and the order of operands. So one
that is known to misfire runs only if every layer that it could take in is in the exact pattern.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

import armnn

from .integers import survives_conversion_to_uint8
from .norms import is_plain_layer_norm, mean_is_safe_to_fuse
from .patterns import consumers_of, has_rank, last_size, may_sum_nothing, producers_of, shape_of

# These gain too little to be worth a test of their pattern.
_ALWAYS = (
    "DivMulFusion",  # drops the dimensions that a constant 1 adds by broadcasting
    "ExpandElimination",  # drops an Expand to the size 0
    "GatherToSliceFusion",  # takes a range that crosses zero for a slice
    "QDQPropagationTransformer",  # quantizes the model's outputs, and aborts on what a body reads
)


def faulty_optimizers(part: armnn.SubgraphView) -> set[str]:
    by_op: dict[str, list[armnn.Layer]] = {}
    for layer in _layers_and_inner_layers(part):
        if layer.domain == "":
            by_op.setdefault(layer.op, []).append(layer)
    faulty = set(_ALWAYS)
    for guard in _GUARDS:
        if not all(guard.is_safe(layer) for op in guard.ops.split() for layer in by_op.get(op, ())):
            faulty.update(guard.fusions.split())
    if "QuantizeLinear" in by_op and "Transpose" in by_op:
        # When these move a Transpose past a quantization, they may quantize for all readers.
        faulty |= {"TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider"}
    return faulty


def _layers_and_inner_layers(part: armnn.SubgraphView) -> Iterator[armnn.Layer]:
    for layer in part:
        yield layer
        for body in layer.bodies.values():
            yield from _layers_and_inner_layers(body)


def _has_no_vector_beside_a_transpose(product: armnn.Layer) -> bool:
    """The fusion would forget to transpose the other operand."""
    return not any(
        producer.op == "Transpose"
        for index, shape in enumerate(map(shape_of, product.inputs))
        if shape is None or len(shape) == 1
        for producer in producers_of(product, 1 - index)
    )


def _is_scaled_and_biased_by_column(product: armnn.Layer) -> bool:
    """Test `Add(Mul(Cast(product), Mul(scalar, scales)), bias)`, or as much of it as exists."""
    by_column = (last_size(product.inputs[1]),)
    if not has_rank(product.inputs[1], 2):
        return False
    for scaling in (layer for layer in consumers_of(product) if layer.op == "Mul"):
        for scales in (
            producer for producer in scaling.producers if producer and producer.op == "Mul"
        ):
            first, second = map(shape_of, scales.inputs)
            if first not in ((), (1,)) or second not in ((), (1,), by_column):
                return False
        for adding in (layer for layer in consumers_of(scaling) if layer.op == "Add"):
            if any(c is not None and c.shape != by_column for c in map(adding.constant, (0, 1))):
                return False
    return True


def _keeps_a_scalar_a_scalar(layer: armnn.Layer) -> bool:
    """Fusions take a constant of the shape [1] for a number, and lose the axis that it adds."""
    return not any(
        constant.shape == (1,) and constant.dtype.kind == "f" and not shape_of(other)
        for constant, other in zip(map(layer.constant, (1, 0)), layer.inputs, strict=True)
        if constant is not None
    )


def _keeps_the_order_of_values(quantize: armnn.Layer) -> bool:
    scale = quantize.constant(1)
    return scale is not None and bool((scale > 0).all())


def _pads_for_no_maximum(pad: armnn.Layer) -> bool:
    """Up to 1.30 the zeros become the pool's own padding, which is minus infinity."""
    return all(reader.op != "MaxPool" for reader in consumers_of(pad))


def _has_no_risky_integer_kernel(product: armnn.Layer) -> bool:
    """With a quantized activation as the weights, the kernel may saturate or leave a sum unset."""
    for producer in producers_of(product, 1):
        if producer.op == "DequantizeLinear" and producer.constant(0) is None:
            is_unsigned = producer.inputs[0] is not None and producer.inputs[0].dtype == "uint8"
            return is_unsigned and not may_sum_nothing(product, 1)
    return True


def _has_the_usual_bias_scale(product: armnn.Layer) -> bool:
    """The integer kernel takes a bias to have the input's scale times that of the weights."""
    if len(product.inputs) < 3:
        return True
    sources = [
        next((p for p in producers_of(product, index) if p.op == "DequantizeLinear"), None)
        for index in range(3)
    ]
    if None in sources:
        return True
    data, weights, bias = (source.constant(1) for source in filter(None, sources))
    if data is None or weights is None or bias is None or data.size != 1:
        return False
    is_comparable = 1 in (weights.size, bias.size) or weights.size == bias.size
    return is_comparable and np.allclose(bias.ravel(), data.item() * weights.ravel(), 1e-5, 0)


class _Guard(NamedTuple):
    ops: str
    is_safe: Callable[[armnn.Layer], bool]
    fusions: str  # disabled for the whole part if one of those layers is not safe


_GUARDS = (
    _Guard(
        "Add Div Mul Pow",
        _keeps_a_scalar_a_scalar,
        "FastGeluFusion GeluFusionL1 GeluFusionL2 QuickGeluFusion",
    ),
    _Guard("Conv Gemm", _has_the_usual_bias_scale, "QDQSelectorActionTransformer"),
    _Guard("Conv Gemm MatMul", _has_no_risky_integer_kernel, "QDQSelectorActionTransformer"),
    _Guard(
        "DequantizeLinear MatMulInteger",
        survives_conversion_to_uint8,
        "Avx2WeightS8ToU8Transformer QDQS8ToU8Transformer QDQSelectorActionTransformer",
    ),
    _Guard("LayerNormalization", is_plain_layer_norm, "EmbedLayerNormFusion SkipLayerNormFusion"),
    _Guard("MatMul", _has_no_vector_beside_a_transpose, "MatmulTransposeFusion"),
    _Guard("MatMulInteger", _is_scaled_and_biased_by_column, "MatMulIntegerToFloatFusion"),
    _Guard("Pad", _pads_for_no_maximum, "Pad_Fusion"),
    _Guard("QuantizeLinear", _keeps_the_order_of_values, "ClipQuantRewrite ReluQuantRewrite"),
    _Guard(
        "ReduceMean",
        mean_is_safe_to_fuse,
        "LayerNormFusionL1 LayerNormFusionL2 SimplifiedLayerNormFusion",
    ),
)
