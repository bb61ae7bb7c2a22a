"""Tells a real layer norm or RMS norm from what only looks like one to ONNX Runtime."""

import armnn

from .patterns import consumers_of, has_rank, last_size, other_operand, producers_of, shape_of


def is_plain_layer_norm(norm: armnn.Layer) -> bool:
    """Tell whether the norm is over the last axis, and no fused neighbour widens that axis."""
    source, *parameters = norm.inputs
    sums = _sums_into(norm, 0)
    sums += [earlier for last in sums for index in (0, 1) for earlier in _sums_into(last, index)]
    return (
        _is_last_axis(norm.attributes["axis"], source)
        and all(_has_one_for_each(tensor, source) for tensor in parameters if tensor)
        and all(last_size(term) == last_size(source) for adding in sums for term in adding.inputs)
    )


def _sums_into(layer: armnn.Layer, index: int) -> list[armnn.Layer]:
    return [producer for producer in producers_of(layer, index) if producer.op == "Add"]


def mean_is_safe_to_fuse(mean: armnn.Layer) -> bool:
    """A fused norm subtracts a mean or adds to one. Each mean that is so used must be exact."""
    for reader in consumers_of(mean):
        if reader.op in ("Add", "Sub") and mean not in reader.producers:
            return False
        if reader.op == "Sub" and not _centres(reader, mean):
            return False
        if reader.op == "Add" and not _is_variance_of_a_norm(mean, reader):
            return False
    return True


def _centres(difference: armnn.Layer, mean: armnn.Layer) -> bool:
    return difference.inputs[0] == mean.inputs[0] and _is_mean_of_last_axis(mean)


def _is_variance_of_a_norm(mean: armnn.Layer, adding: armnn.Layer) -> bool:
    """Test `x / Sqrt(mean(x ** 2) + epsilon) * gain + bias`, or as much of it as exists."""
    square = mean.producers[0]
    if not (square and square.op == "Pow" and _is_mean_of_last_axis(mean)):
        return False
    source = square.inputs[0]
    if _scalar(square, 1, source) != 2 or _scalar(adding, 1, source) is None:
        return False
    return all(
        root.op == "Sqrt" and all(_divides(division, source) for division in root.consumers)
        for root in adding.consumers
    )


def _divides(division: armnn.Layer, source: armnn.TensorInfo | None) -> bool:
    if division.op != "Div" or division.inputs[0] != source:
        return False
    scalings = [layer for layer in consumers_of(division) if layer.op == "Mul"]
    return all(
        _applies_one_for_each(scaling, division, source)
        and all(
            _applies_one_for_each(layer, scaling, source)
            for layer in consumers_of(scaling)
            if layer.op == "Add"
        )
        for scaling in scalings
    )


def _applies_one_for_each(
    layer: armnn.Layer, producer: armnn.Layer, source: armnn.TensorInfo | None
) -> bool:
    operand = layer.inputs[other_operand(layer, producer)]
    return producer in layer.producers and _has_one_for_each(operand, source)


def _has_one_for_each(parameter: armnn.TensorInfo | None, source: armnn.TensorInfo | None) -> bool:
    size = last_size(source)
    return size is not None and shape_of(parameter) == (size,)


def _is_mean_of_last_axis(mean: armnn.Layer) -> bool:
    given = mean.constant(1)
    axes = mean.attributes.get("axes", ()) if given is None else given.ravel().tolist()
    return (
        bool(mean.attributes["keepdims"])
        and len(axes) == 1
        and _is_last_axis(axes[0], mean.inputs[0])
    )


def _is_last_axis(axis: int, tensor: armnn.TensorInfo | None) -> bool:
    return axis == -1 or (axis >= 0 and has_rank(tensor, axis + 1))


def _scalar(layer: armnn.Layer, index: int, source: armnn.TensorInfo | None) -> float | None:
    """Return a constant input of one element, unless it would add dimensions to `source`."""
    value = layer.constant(index)
    if value is None or value.size != 1 or value.ndim > len(shape_of(source) or ()):
        return None
    return float(value.item())
