"""Which of ONNX Runtime's graph optimizations may not run on a part.

Its fusions match on operators, and pass over axes, broadcasts and the order of operands. So one
that is known to misfire runs only if every layer that it could take in is in the exact pattern.
"""

from collections.abc import Callable, Iterator

import armnn

from .norms import is_plain_layer_norm, mean_is_safe_to_fuse
from .patterns import has_rank, last_size, makers_of, readers_of, shape_of

# These gain too little to be worth a test of their pattern.
_ALWAYS = (
    "DivMulFusion",  # drops the dimensions that a constant 1 adds by broadcasting
    "ExpandElimination",  # drops an Expand to the size 0
    "GatherToSliceFusion",  # takes a range that crosses zero for a slice
)


def faulty_optimizers(part: armnn.SubgraphView) -> set[str]:
    faulty = set(_ALWAYS)
    for layer in _layers_and_inner_layers(part):
        if layer.op in _GUARDED_FUSIONS:
            is_safe, names = _GUARDED_FUSIONS[layer.op]
            if not is_safe(layer):
                faulty.update(names)
    return faulty


def _layers_and_inner_layers(part: armnn.SubgraphView) -> Iterator[armnn.Layer]:
    for layer in part:
        yield layer
        for body in layer.bodies.values():
            yield from _layers_and_inner_layers(body)


def _has_no_vector_beside_a_transpose(product: armnn.Layer) -> bool:
    """The fusion would forget to transpose the other operand."""
    return not any(
        maker.op == "Transpose"
        for index, shape in enumerate(map(shape_of, product.inputs))
        if shape is None or len(shape) == 1
        for maker in makers_of(product, 1 - index)
    )


def _is_scaled_and_biased_by_column(product: armnn.Layer) -> bool:
    """Test `Add(Mul(Cast(product), Mul(scalar, scales)), bias)`, as far as it is there."""
    by_column = (last_size(product.inputs[1]),)
    if not has_rank(product.inputs[1], 2):
        return False
    for scaling in (layer for layer in readers_of(product) if layer.op == "Mul"):
        for scales in (maker for maker in scaling.producers if maker and maker.op == "Mul"):
            first, second = map(shape_of, scales.inputs)
            if first not in ((), (1,)) or second not in ((), (1,), by_column):
                return False
        for adding in (layer for layer in readers_of(scaling) if layer.op == "Add"):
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


_ACTIVATIONS = ("FastGeluFusion", "GeluFusionL1", "GeluFusionL2", "QuickGeluFusion")
_GUARDED_FUSIONS: dict[str, tuple[Callable[[armnn.Layer], bool], tuple[str, ...]]] = {
    **dict.fromkeys(("Add", "Div", "Mul", "Pow"), (_keeps_a_scalar_a_scalar, _ACTIVATIONS)),
    "LayerNormalization": (is_plain_layer_norm, ("EmbedLayerNormFusion", "SkipLayerNormFusion")),
    "MatMul": (_has_no_vector_beside_a_transpose, ("MatmulTransposeFusion",)),
    "MatMulInteger": (_is_scaled_and_biased_by_column, ("MatMulIntegerToFloatFusion",)),
    "QuantizeLinear": (_keeps_the_order_of_values, ("ClipQuantRewrite", "ReluQuantRewrite")),
    "ReduceMean": (
        mean_is_safe_to_fuse,
        ("LayerNormFusionL1", "LayerNormFusionL2", "SimplifiedLayerNormFusion"),
    ),
}
