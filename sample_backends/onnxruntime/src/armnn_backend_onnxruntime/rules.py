"""Layers that ONNX Runtime loads, and then computes wrongly, fails on, or dies of."""

import numpy as np

import armnn

from .integers import is_small, survives_conversion_to_uint8
from .patterns import consumers_of, may_sum_nothing, producers_of
from .resize import resize_fault
from .rulebook import DTypes, known_doubt, known_fault

known_fault.add("Resize")(resize_fault)


def _shape(layer: armnn.Layer, index: int) -> tuple[int | str | None, ...] | None:
    tensor = layer.inputs[index] if index < len(layer.inputs) else None
    return tensor.shape if tensor else None


def _is_dilated(layer: armnn.Layer) -> bool:
    return any(step != 1 for step in layer.attributes.get("dilations", ()))


def _pads_to_same(layer: armnn.Layer) -> bool:
    return layer.attributes["auto_pad"] in ("SAME_UPPER", "SAME_LOWER")


@known_fault.add("AveragePool", "Conv", "ConvInteger", "LpPool", "MaxPool", "QLinearConv")
def _dilation_with_same_padding(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    if _pads_to_same(layer) and _is_dilated(layer):
        return "ONNX Runtime leaves dilations out when it works out auto_pad"
    return None


@known_fault.add("AveragePool", "LpPool", "MaxPool")
def _negative_same_padding(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    windows = zip(
        layer.attributes["kernel_shape"], layer.attributes.get("strides", ()), strict=False
    )
    if _pads_to_same(layer) and any(stride > size for size, stride in windows):
        return "ONNX Runtime's auto_pad goes negative when the stride is larger than the window"
    return None


@known_fault.add("AveragePool", "LpPool", "MaxPool", "MaxUnpool")
def _more_than_three_dimensions(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    if len(layer.attributes["kernel_shape"]) > 3:
        return "ONNX Runtime pools over three dimensions at most"
    return None


@known_fault.add("AveragePool")
def _overhang_counted_as_padding(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    attributes = layer.attributes
    if _is_dilated(layer) and attributes["ceil_mode"] and attributes["count_include_pad"]:
        return "ONNX Runtime miscounts a dilated window that ceil_mode lets overhang"
    return None


@known_fault.add("MatMul")
def _empty_sum_of_unsigned_integers(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    if dtypes[0] is not None and dtypes[0].kind == "u" and may_sum_nothing(layer, 1):
        return "ONNX Runtime fails on an empty sum of unsigned integers"
    return None


@known_doubt.add("Softmax")
def _quantized_with_a_rounded_scale(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    """The integer kernel rounds the number of steps from 0 to 1 down to a whole one."""
    if all(producer.op != "DequantizeLinear" for producer in producers_of(layer, 0)):
        return None
    for reader in consumers_of(layer):
        scale = reader.constant(1) if reader.op == "QuantizeLinear" else None
        if scale is not None and scale.all() and (np.float32(1) / scale % 1 > 0.01).any():
            return "between quantization layers ONNX Runtime may be wrong by one step"
    return None


@known_doubt.add("Attention")
def _masked_scores(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    if len(layer.outputs) > 3 and layer.attributes["qk_matmul_output_mode"] == 2:
        return "ONNX Runtime's masked scores hold the lowest finite number, not minus infinity"
    return None


@known_fault.add("Attention")
def _short_mask(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    mask, keys, past = _shape(layer, 3), _shape(layer, 1), _shape(layer, 4)
    if mask and keys:
        masked, new, earlier = mask[-1], keys[-2], past[-2] if past else 0
        total = new + earlier if isinstance(new, int) and isinstance(earlier, int) else 0
        if isinstance(masked, int) and masked < total:
            return "ONNX Runtime does not pad a mask that is shorter than the keys"
    return None


@known_fault.add("Attention")
def _one_causal_query_and_several_keys(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    queries, keys = _shape(layer, 0), _shape(layer, 1)
    if layer.attributes["is_causal"] and any(layer.inputs[4:5]) and queries and keys:
        sizes = queries[-2], keys[-2]
        may_differ = sizes[0] != sizes[1] and any(isinstance(size, int) for size in sizes)
        if may_differ and sizes[1] != 1 and (sizes[0] == 1 or not isinstance(sizes[0], int)):
            return "with a KV cache, ONNX Runtime lets a single query see later keys"
    return None


@known_fault.add("com.microsoft.MatMulNBits")
def _packed_zero_points_with_group_indices(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    if len(layer.inputs) > 4 and layer.inputs[4] and str(dtypes[3]) == "uint8":
        return "ONNX Runtime ignores packed zero points when group indices are given"
    return None


_ZERO_POINTS_PER_TENSOR = {"ConvInteger": 3, "MatMulInteger": 2, "QLinearMatMul": 2}


@known_fault.add(*_ZERO_POINTS_PER_TENSOR)
def _several_zero_points(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    index = _ZERO_POINTS_PER_TENSOR[layer.op]
    if _shape(layer, index) not in (None, (), (1,)):
        return f"ONNX Runtime takes one zero point only in input {index}"
    return None


@known_doubt.add("DFT", "STFT")
def _inexact_fourier_transform(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    length = _transform_length(layer)
    if not isinstance(length, int) or length.bit_count() != 1:
        return "ONNX Runtime loses two digits or more unless the length is a known power of two"
    return None


def _transform_length(layer: armnn.Layer) -> int | str | None:
    index = 1 if layer.op == "DFT" else 3
    if index < len(layer.inputs) and layer.inputs[index]:
        given = layer.constant(index)
        return None if given is None else int(given.item())
    if layer.op == "STFT":
        window = _shape(layer, 2)
        return window[0] if window else None
    axis = layer.constant(2) if len(layer.inputs) > 2 else layer.attributes.get("axis", -2)
    shape = _shape(layer, 0)
    return None if axis is None or not shape else shape[np.asarray(axis).item()]


@known_doubt.add("Div")
def _division_that_traps(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    if str(dtypes[0]) not in ("int32", "int64"):
        return None
    divisor = layer.constant(1)
    if (divisor is not None and -1 not in divisor) or is_small(layer, 0):
        return None
    return "ONNX Runtime kills the process if the lowest integer is divided by -1"


@known_doubt.add("Pow", "ReduceL1", "ReduceMean", "ReduceProd", "ReduceSum", "ReduceSumSquare")
def _int64_through_float64(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    if str(dtypes[0]) in ("int64", "uint64") and (layer.op == "Pow" or not is_small(layer, 0)):
        return f"ONNX Runtime computes this in float64, which does not hold every {dtypes[0]}"
    return None


@known_doubt.add("Resize")
def _interpolated_integers(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    if layer.attributes["mode"] != "nearest" and dtypes[0] is not None and dtypes[0].kind in "iu":
        return "ONNX Runtime does not round interpolated integers"
    return None


@known_doubt.add("Shrink")
def _wide_types_through_float32(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    if str(dtypes[0]) in ("float64", "int32", "int64", "uint32", "uint64"):
        return f"ONNX Runtime computes this in float32, which does not hold every {dtypes[0]}"
    return None


@known_fault.add("Gather")
def _rows_of_strings(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    if str(dtypes[0]) == "object" and len(_shape(layer, 0) or ()) != 1:
        return "ONNX Runtime gathers only the first string of each row"
    return None


@known_doubt.add("Gelu")
def _float32_constants(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    return (
        "ONNX Runtime's constants have float32's digits only"
        if str(dtypes[0]) == "float64"
        else None
    )


@known_fault.add("GRU", "LSTM")
def _recurrence_in_float64(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    return f"ONNX Runtime's {layer.op} fails on float64" if str(dtypes[0]) == "float64" else None


@known_fault.add("ScatterElements", "ScatterND")
def _scatter_reduction_in_16_bits(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    reduces = layer.attributes.get("reduction", "none") != "none"
    if reduces and str(dtypes[0]) in ("float16", "bfloat16"):
        return f"ONNX Runtime has no scatter reduction for {dtypes[0]}"
    return None


@known_fault.add("ReduceMax", "ReduceMin")
def _no_booleans_to_reduce(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    if str(dtypes[0]) == "bool" and 0 in (_shape(layer, 0) or ()):
        return "ONNX Runtime does not reduce an empty set of booleans"
    return None


@known_doubt.add("ReduceLogSumExp")
def _log_sum_exp_that_overflows(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    if (layer.since_version or 0) > 18:
        return "ONNX Runtime may overflow, since it has a stable kernel only for opset 18"
    return None


@known_fault.add("LRN")
def _lrn_on_images_only(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    shape = _shape(layer, 0)
    return "ONNX Runtime's LRN takes four dimensions only" if shape and len(shape) != 4 else None


@known_fault.add("Pad")
def _reflection_past_the_edge(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    shape, pads = _shape(layer, 0), layer.constant(1)
    if layer.attributes["mode"] != "reflect" or not shape or pads is None:
        return None
    axes = layer.constant(3) if len(layer.inputs) > 3 else np.arange(len(shape))
    if axes is None:
        return None
    for axis, (before, after) in zip(axes, pads.reshape(2, -1).T, strict=True):
        size = shape[axis]
        if isinstance(size, int) and max(before, after) >= size + min(before, 0) + min(after, 0):
            return "ONNX Runtime reflects only once, and the padding is as wide as the tensor"
    return None


@known_fault.add("Slice")
def _backward_slice_to_the_largest_end(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    ends, steps = layer.constant(2), layer.constant(4)
    if ends is not None and steps is not None and ((ends >= 2**31 - 1) & (steps < 0)).any():
        return "ONNX Runtime reads the largest end as the start of the axis when it steps backward"
    return None


@known_fault.add("Scan")
def _outputs_that_the_body_does_not_write(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    body = layer.bodies["body"]
    written = {tensor.name for inner in body for tensor in inner.outputs if tensor}
    if len(written.intersection(tensor.name for tensor in body.outputs)) < len(body.outputs):
        return (
            "ONNX Runtime leaves an output unwritten if the body returns an input or a value twice"
        )
    if any(tensor.shape is None for tensor in body.outputs):
        return "ONNX Runtime must know the rank of each of the body's outputs"
    return None


_INDEX_OF_WEIGHTS = {"ConvInteger": 1, "MatMulInteger": 1, "QLinearConv": 3, "QLinearMatMul": 3}


@known_doubt.add(*_INDEX_OF_WEIGHTS)
def _integer_product_of_two_activations(layer: armnn.Layer, dtypes: DTypes) -> str | None:
    index = _INDEX_OF_WEIGHTS[layer.op]
    weights = layer.constant(index)
    is_converted = layer.op != "MatMulInteger" or survives_conversion_to_uint8(layer)
    if weights is not None and weights.size and is_converted:
        return None
    if layer.op != "ConvInteger" and (str(dtypes[0]), str(dtypes[index])) == ("uint8", "int8"):
        return "without VNNI, products of uint8 and int8 saturate unless the int8 are constant"
    if may_sum_nothing(layer, index):
        return "ONNX Runtime leaves the result unset if the dimension that it sums over is empty"
    return None
