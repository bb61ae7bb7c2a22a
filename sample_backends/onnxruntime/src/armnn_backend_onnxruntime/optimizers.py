"""ONNX Runtime's graph optimizations that would change a part's answer."""

import armnn

_ALWAYS = (
    "DivMulFusion",  # drops the dimensions that a constant 1 adds by broadcasting
    "ExpandElimination",  # drops an Expand to the size 0
)
_NORMALIZATION_FUSIONS = ("LayerNormFusionL1", "LayerNormFusionL2", "SimplifiedLayerNormFusion")


def faulty_optimizers(part: armnn.SubgraphView) -> set[str]:
    """Return their names. Those that matter for speed are named only where they would misfire."""
    faulty = set(_ALWAYS)
    for layer in part:
        if layer.op == "Pow" and _passes_for_a_variance(layer):
            faulty.update(_NORMALIZATION_FUSIONS)
        elif layer.op == "MatMul" and _may_take_a_vector(layer):
            faulty.add("MatmulTransposeFusion")  # forgets to transpose the other operand
        for body in layer.bodies.values():
            faulty |= faulty_optimizers(body)
    return faulty


def _passes_for_a_variance(power: armnn.Layer) -> bool:
    """The fusions take any power that is averaged for a square."""
    exponent = power.constant(1)
    is_square = exponent is not None and (exponent == 2).all()
    return not is_square and any(reader.op == "ReduceMean" for reader in power.consumers)


def _may_take_a_vector(product: armnn.Layer) -> bool:
    makers = [maker.op if maker else None for maker in product.producers]
    return any(
        other == "Transpose" and tensor and (tensor.shape is None or len(tensor.shape) == 1)
        for tensor, other in zip(product.inputs, reversed(makers), strict=True)
    )
