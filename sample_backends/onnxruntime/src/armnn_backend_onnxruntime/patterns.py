"""Looks at a layer's neighbours, as ONNX Runtime will see them once it has tidied the graph."""

from collections.abc import Iterator

import armnn

# ONNX Runtime drops these where they change nothing, or moves them past their neighbours.
_MOVERS = frozenset({"Cast", "Dropout", "Expand", "Identity", "Reshape", "Slice", "Transpose"})
_NEUTRAL_OPERANDS = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Pow": 1}


def _may_vanish(layer: armnn.Layer) -> bool:
    """Tell whether the layers before and after this one may end up as neighbours."""
    if layer.op in _NEUTRAL_OPERANDS:
        neutral = _NEUTRAL_OPERANDS[layer.op]
        return any(c is not None and (c == neutral).all() for c in map(layer.constant, (0, 1)))
    return layer.op in _MOVERS or layer.op == "If"


def producers_of(layer: armnn.Layer, index: int) -> Iterator[armnn.Layer]:
    """Yield an input's producer, and the producers before every one that may be dropped."""
    producer = layer.producers[index]
    while producer is not None:
        yield producer
        producer = next(filter(None, producer.producers), None) if _may_vanish(producer) else None


def consumers_of(layer: armnn.Layer) -> list[armnn.Layer]:
    """Return the layer's consumers, and the consumers of those that may vanish."""
    found = list(layer.consumers)
    seen = set(found)
    for reader in found:
        if _may_vanish(reader):
            further = [consumer for consumer in reader.consumers if consumer not in seen]
            seen.update(further)
            found += further
    return found


def other_operand(layer: armnn.Layer, producer: armnn.Layer) -> int:
    """Return the index of the one of two inputs that `producer` does not make."""
    return 1 if layer.producers[0] is producer else 0


def shape_of(tensor: armnn.TensorInfo | None) -> tuple[int | str | None, ...] | None:
    return tensor.shape if tensor else None


def has_rank(tensor: armnn.TensorInfo | None, rank: int) -> bool:
    shape = shape_of(tensor)
    return shape is not None and len(shape) == rank


def last_size(tensor: armnn.TensorInfo | None) -> int | None:
    shape = shape_of(tensor)
    return shape[-1] if shape and isinstance(shape[-1], int) else None


def may_sum_nothing(product: armnn.Layer, weights_index: int) -> bool:
    """Tell whether a matrix product or a convolution may sum over a dimension of size 0."""
    shape = shape_of(product.inputs[weights_index]) or ()
    summed = shape[-2:][:1] if "MatMul" in product.op else shape
    return not summed or not all(isinstance(size, int) and size for size in summed)
