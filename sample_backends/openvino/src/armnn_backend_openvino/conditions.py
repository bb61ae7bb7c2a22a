"""The rules that are particular to an operator. Each returns why it refuses, or `None`."""

from collections.abc import Callable, Sequence

import numpy as np

import armnn

from .engine import IS_ARM
from .ranges import EXACT_INTEGERS, is_integer, is_wide_integer


def attributes_among(**allowed: Sequence[object]) -> Callable[[armnn.Layer], str | None]:
    return lambda layer: _attribute_refusal(layer, **allowed)


def _attribute_refusal(layer: armnn.Layer, **allowed: Sequence[object]) -> str | None:
    """An attribute that is absent passes."""
    for name, values in allowed.items():
        if name in layer.attributes and layer.attributes[name] not in values:
            return f"OpenVINO is not reliable for {layer.op} with {name}={layer.attributes[name]!r}"
    return None


def input_of(layer: armnn.Layer, index: int) -> armnn.TensorInfo | None:
    return layer.inputs[index] if index < len(layer.inputs) else None


def shape_of(layer: armnn.Layer, index: int) -> tuple[int | str | None, ...] | None:
    tensor = input_of(layer, index)
    return tensor.shape if tensor else None


def _rank_refusal(layer: armnn.Layer, *ranks: int) -> str | None:
    shape = shape_of(layer, 0)
    if shape is None or len(shape) not in ranks:
        return f"OpenVINO runs {layer.op} on inputs of rank {' or '.join(map(str, ranks))}"
    return None


def has_axes(layer: armnn.Layer) -> str | None:
    return None if shape_of(layer, 0) else f"OpenVINO needs a known rank above 0 for {layer.op}"


def division(layer: armnn.Layer) -> str | None:
    divisor = layer.constant(1)
    if divisor is not None and is_integer(divisor.dtype) and not divisor.all():
        return "an integer division by 0 can crash OpenVINO"
    return None


def where(layer: armnn.Layer) -> str | None:
    if layer.inputs[1] is layer.inputs[2]:
        return "a choice between a value and itself can crash OpenVINO's compiler"
    return None


def prelu(layer: armnn.Layer) -> str | None:
    data, slope = shape_of(layer, 0), shape_of(layer, 1)
    if data is None or slope is None or (len(data) > 2 and len(slope) == 1 and slope != (1,)):
        return "OpenVINO may apply a slope of rank 1 along the channels, and not the last axis"
    if layer.constant(1) is None and not any(isinstance(n, int) and n > 1 for n in data):
        return "for a single value and a slope that is no constant, OpenVINO may return the slope"
    return None


def squeeze(layer: armnn.Layer) -> str | None:
    data = layer.inputs[0]
    if input_of(layer, 1) is None and data and data.fixed_shape is None:
        return "OpenVINO needs the axes of Squeeze, or a fixed shape"
    return None


def pad(layer: armnn.Layer) -> str | None:
    pads = layer.constant(1)
    if pads is not None and (pads < 0).any():
        return "a negative Pad can crash OpenVINO"
    return _attribute_refusal(layer, mode=["constant", "edge", "reflect"])


def constant_of_shape(layer: armnn.Layer) -> str | None:
    value = layer.attributes.get("value")
    if value is not None and is_wide_integer(value.dtype) and not EXACT_INTEGERS.holds(value):
        return f"OpenVINO is exact for integers from {EXACT_INTEGERS}, not for {value.item()}"
    return None


def range_step(layer: armnn.Layer) -> str | None:
    step = layer.constant(2)
    if step is None or not step.all():
        return "OpenVINO needs the step of Range to be a constant other than 0"
    return None


def dropout(layer: armnn.Layer) -> str | None:
    training = layer.constant(2)
    if input_of(layer, 2) and (training is None or training.any()):
        return "OpenVINO has no Dropout for training"
    return None


def reduction(layer: armnn.Layer) -> str | None:
    axes = input_of(layer, 1)
    if axes and axes.fixed_shape is None:
        return "OpenVINO needs to know how many axes are reduced"
    if axes is None and layer.attributes.get("noop_with_empty_axes"):
        return "OpenVINO is not reliable for a reduction over no axes"
    return None


def quantization(layer: armnn.Layer) -> str | None:
    result = layer.outputs[0]
    if result and result.dtype not in (np.int8, np.uint8):
        return "OpenVINO is known to quantize rightly only to int8 and uint8"
    if shape_of(layer, 1) not in ((), (1,)) and not shape_of(layer, 0):
        return "OpenVINO needs a known rank above 0 to quantize along an axis"
    return _attribute_refusal(layer, block_size=[0], output_dtype=[0])


def untested(layer: armnn.Layer) -> str:
    return f"OpenVINO's {layer.op} has not been tested against ONNX Runtime's"


def packed_weights(layer: armnn.Layer) -> str | None:
    if input_of(layer, 4):
        return "OpenVINO is not known to follow the group indices of MatMulNBits"
    return _attribute_refusal(layer, bits=[2, 4, 8])


def integer_product(layer: armnn.Layer) -> str | None:
    weights, zero = layer.constant(1), layer.constant(3) if input_of(layer, 3) else np.array(0)
    if weights is None or zero is None or weights.ndim != 2:
        return "OpenVINO needs a constant matrix for MatMulInteger, to rule out rounding"
    largest_sums = 255 * np.abs(weights.astype(np.int16) - zero).sum(axis=0, dtype=np.int64)
    if not EXACT_INTEGERS.holds(largest_sums):
        return "OpenVINO sums in float32, which is not exact for weights this large"
    return None


def local_response(layer: armnn.Layer) -> str | None:
    if layer.attributes["size"] % 2 == 0:
        return "OpenVINO places an LRN window of even size differently"
    if not float(layer.attributes["bias"]).is_integer():
        return "OpenVINO's LRN is wrong with a bias that is no whole number"
    return image(layer)


def tiling(layer: armnn.Layer) -> str | None:
    shape = shape_of(layer, 0) or ()
    if len(shape) in (4, 5) and not all(isinstance(size, int) for size in shape):
        return "with open sizes, OpenVINO's Tile of an image may put elements in the wrong order"
    return None


def layer_normalization(layer: armnn.Layer) -> str | None:
    axis, data = layer.attributes["axis"], shape_of(layer, 0) or ()
    factors = {tensor.shape for tensor in layer.inputs[1:] if tensor}
    if axis not in (-1, len(data) - 1) and factors != {data[axis:]}:
        return "OpenVINO does not broadcast the scale and the bias of a norm over several axes"
    return _attribute_refusal(layer, stash_type=[1])


def unused_addend(layer: armnn.Layer) -> str | None:
    if layer.attributes["beta"] == 0 and input_of(layer, 2):
        return "OpenVINO reads C even where beta is 0, so a NaN in C reaches the result"
    return None


def expansion(layer: armnn.Layer) -> str | None:
    if shape_of(layer, 1) == (0,):
        return "OpenVINO fails, or adds an axis, when it expands to an empty list of sizes"
    return None


def matrix(layer: armnn.Layer) -> str | None:
    return _rank_refusal(layer, 2)


def image(layer: armnn.Layer) -> str | None:
    return _rank_refusal(layer, 4)


def spatial(layer: armnn.Layer) -> str | None:
    return _rank_refusal(layer, 3, 4, 5)


def convolution(layer: armnn.Layer) -> str | None:
    attributes = layer.attributes
    is_strided = any(stride > 1 for stride in attributes.get("strides", ()))
    if is_pointwise(layer) and is_strided and any(attributes.get("pads", ())):
        return "OpenVINO takes the strides of a 1 by 1 convolution before its padding"
    if is_pointwise(layer) and is_strided and _follows_a_later_output(layer):
        return "OpenVINO moves the strides of a 1 by 1 convolution onto another output before it"
    return spatial(layer)


def _follows_a_later_output(convolution: armnn.Layer) -> bool:
    """Tell whether the input comes from some layer's second or later output, past no window."""
    waiting, seen = [convolution], set()
    for layer in waiting:
        for tensor, producer in zip(layer.inputs, layer.producers, strict=True):
            if producer and tensor != producer.outputs[0]:
                return True
            if producer and producer not in seen and not producer.op.endswith(("Conv", "Pool")):
                seen.add(producer)
                waiting.append(producer)
    return False


def is_pointwise(convolution: armnn.Layer) -> bool:
    """Tell whether the kernel may be of size 1 along all axes."""
    kernel = (shape_of(convolution, 1) or ())[2:]
    return not any(isinstance(size, int) and size > 1 for size in kernel)


def transposed_convolution(layer: armnn.Layer) -> str | None:
    return spatial(layer) or _attribute_refusal(
        layer, output_shape=[], auto_pad=["NOTSET", "VALID"]
    )


def pooling(layer: armnn.Layer) -> str | None:
    return spatial(layer) or _attribute_refusal(layer, ceil_mode=[0])


def nearest_neighbours(layer: armnn.Layer) -> str | None:
    attributes, scales, has_sizes = layer.attributes, layer.constant(2), input_of(layer, 3)
    if attributes["mode"] != "nearest":
        return None
    if not has_sizes and (scales is None or (scales % 1).any()):
        return "OpenVINO may pick another neighbour unless the scales are constant whole numbers"
    # The kernel for Arm knows two ways to round, and OpenVINO gives it layers that ask for others.
    match attributes["coordinate_transformation_mode"], attributes["nearest_mode"]:
        case "asymmetric", "floor":
            return None
        case "half_pixel", "round_prefer_floor" | "round_prefer_ceil" if not has_sizes:
            return None  # whole scales leave no ties
    return "on Arm, OpenVINO may pick another neighbour with this rounding" if IS_ARM else None


def on_arm(layer: armnn.Layer) -> str | None:
    if layer.op == "Tile":
        return "on Arm, OpenVINO's Tile may put elements in the wrong order"
    if layer.op == "ConvTranspose" and len(shape_of(layer, 1) or ()) <= 3:
        return "on Arm, OpenVINO's ConvTranspose along one axis is wrong"
    return None


def resize(layer: armnn.Layer) -> str | None:
    return spatial(layer) or _attribute_refusal(
        layer,
        antialias=[0],
        axes=[],
        exclude_outside=[0],
        keep_aspect_ratio_policy=["stretch"],
        mode=["nearest", "linear"],
        coordinate_transformation_mode=[
            "align_corners",
            "asymmetric",
            "half_pixel",
            "pytorch_half_pixel",
        ],
    )


def recurrent(layer: armnn.Layer) -> str | None:
    if input_of(layer, 4) or input_of(layer, 7):
        return "OpenVINO is not reliable with sequence_lens or peepholes"
    return _attribute_refusal(
        layer,
        activations=[],
        activation_alpha=[],
        activation_beta=[],
        clip=[],
        input_forget=[0],
        layout=[0],
    )


def branches(layer: armnn.Layer) -> str | None:
    for results in zip(*(body.outputs for body in layer.bodies.values()), strict=True):
        ranks = {None if tensor.shape is None else len(tensor.shape) for tensor in results}
        if ranks in ({0, 1}, {0, None}):
            return "OpenVINO makes a vector of one branch's scalar if the other gives a vector"
    return None


def loop(layer: armnn.Layer) -> str | None:
    if input_of(layer, 1) is None and not _keeps_going(layer.bodies["body"]):
        return "OpenVINO obeys the body's condition even in a Loop that has none"
    return None


def _keeps_going(body: armnn.SubgraphView) -> bool:
    given, returned = body.inputs[1], body.outputs[0]
    if returned.name in body.constants:
        return bool(body.constants[returned.name].all())
    copies = (layer for layer in body if layer.op == "Identity" and layer.inputs[0] is given)
    return returned is given or any(layer.outputs[0] is returned for layer in copies)


def scan(layer: armnn.Layer) -> str | None:
    return "OpenVINO's Scan cannot read values from outside its body" if layer.captured else None
