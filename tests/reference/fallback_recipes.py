"""Random layers of the operators that CpuRef leaves to `onnx.reference`."""

import numpy as np

from tests.reference.generation import int64, recipe


@recipe("DepthToSpace SpaceToDepth")
def _blocks(d):
    mode = d.maybe("CRD") if d.op == "DepthToSpace" else None
    return [d.tensor([2, 8, 4, 6])], {"blocksize": 2, "mode": mode}


@recipe("Trilu")
def _trilu(d):
    return [d.tensor(d.shape(min_rank=2)), d.maybe(int64(d.integer(-5, 5)))], {"upper": d.flag()}


@recipe("Unique")
def _unique(d):
    shape, d.output_count = d.shape(1, 3, empty=False), d.integer(1, 4)
    x = d.tensor(shape, np.int8, 0, 1).astype(d.dtype)
    return [x], {"axis": d.maybe(d.axis(len(shape))), "sorted": d.flag()}


@recipe("Compress")
def _compress(d):
    shape = d.shape(min_rank=1, empty=False)
    axis = d.maybe(d.axis(len(shape)))
    return [d.tensor(shape), d.tensor([d.integer(1, shape[axis or 0])], bool)], {"axis": axis}


@recipe("Einsum")
def _einsum(d):
    equation, *shapes = d.choice(
        ("ij,jk", [2, 3], [3, 4]),
        ("...ii -> ...i", [2, 3, 3]),
        ("bij,bkj->bki", [2, 3, 4], [2, 5, 4]),
        ("ij->", [2, 3]),
    )
    return [d.tensor(shape) for shape in shapes], {"equation": equation}


@recipe("LpNormalization")
def _lp_normalization(d):
    shape = d.shape(min_rank=1, empty=False)
    return [d.tensor(shape)], {"axis": d.maybe(d.axis(len(shape))), "p": d.maybe(1)}


@recipe("BitShift")
def _bit_shift(d):
    shape = d.shape()
    shifts = d.tensor(d.broadcastable(shape), low=0, high=7)
    return [d.tensor(shape, extreme=True), shifts], {"direction": d.choice("LEFT", "RIGHT")}


@recipe("EyeLike")
def _eye_like(d):
    return [d.tensor(d.shape(2, 2))], {
        "k": d.maybe(d.integer(-3, 3)),
        "dtype": d.choice(None, 1, 7),
    }


@recipe("Det")
def _determinant(d):
    return [d.tensor([*d.shape(max_rank=1, empty=False), 3, 3])], {}


@recipe("MeanVarianceNormalization")
def _mean_variance_normalization(d):
    return [d.tensor([3, 4, 3, 3], np.float32)], {"axes": d.choice(None, [1, 2], [0, 1, 2, 3])}


@recipe("ReverseSequence")
def _reverse_sequence(d):
    shape, time = d.shape(min_rank=2, empty=False), d.integer(0, 1)
    lengths = d.tensor([shape[1 - time]], np.int64, 1, shape[time])
    return [d.tensor(shape), lengths], {"time_axis": time, "batch_axis": 1 - time}


@recipe("CenterCropPad")
def _center_crop_pad(d):
    shape = d.shape(min_rank=1, empty=False)
    axes = d.maybe(d.axes(len(shape)))
    return [d.tensor(shape), int64(d.integers(len(axes or shape), 1, 6))], {"axes": axes}


@recipe("MaxUnpool")
def _max_unpool(d):
    indices = d.random.permutation(18)[:8].reshape(1, 2, 2, 2)
    attributes = {
        "kernel_shape": [2, 2],
        "strides": d.choice([2, 2], [1, 3]),
        "pads": d.maybe([0, 1, 0, 0]),
    }
    return [d.tensor(indices.shape), indices, d.maybe(int64([1, 2, 5, 5]))], attributes


@recipe("Col2Im")
def _col2im(d):
    image, block, strides = d.integers(2, 5, 6), d.integers(2, 1, 2), d.integers(2, 1, 2)
    dilations, pads = d.integers(2, 1, 2), d.integers(4, 0, 1)
    room = np.add(pads[:2], pads[2:]) + image - np.subtract(block, 1) * dilations - 1
    x = d.tensor([2, 2 * np.prod(block), np.prod(room // strides + 1)])
    return [x, int64(image), int64(block)], {
        "strides": strides,
        "dilations": dilations,
        "pads": pads,
    }


@recipe("NonMaxSuppression")
def _non_max_suppression(d):
    boxes, scores = d.tensor([2, 6, 4], low=0), d.tensor([2, 2, 6], low=0, high=1)
    limits = [d.maybe(d.tensor([1], low=0, high=0.6)) for _ in range(2)]
    return [boxes, scores, d.maybe(int64([d.integer(1, 5)])), *limits], {
        "center_point_box": d.flag()
    }


@recipe("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def _loss(d):
    others, d.output_count = d.shape(max_rank=2, empty=False), d.integer(1, len(d.schema.outputs))
    inputs = [d.tensor([5, 4, *others]), d.tensor([5, *others], np.int64, 0, 3)]
    attributes = {"reduction": d.choice(None, "none", "sum"), "ignore_index": d.maybe(2)}
    return [*inputs, d.maybe(d.tensor([4], low=1))], attributes


@recipe("DFT")
def _dft(d):
    width, inverse = d.integer(1, 2), d.flag()
    attributes = {"axis": d.choice(None, 1, 2, -2), "inverse": inverse}
    attributes["onesided"] = d.flag() if width == 1 and not inverse else None
    return [d.tensor([2, 4, 5, width]), d.maybe(int64(d.integer(3, 8)))], attributes


@recipe("STFT")
def _stft(d):
    window = d.maybe(d.tensor([8]))
    inputs = [d.tensor([2, d.integer(16, 20), 1]), int64(d.integer(2, 5)), window]
    return [*inputs, int64(8) if window is None else d.maybe(int64(8))], {"onesided": d.flag()}


@recipe("BlackmanWindow HammingWindow HannWindow")
def _window(d):
    return [d.tensor([], low=2, high=9)], {"periodic": d.flag(), "output_datatype": d.maybe(11)}


@recipe("AffineGrid")
def _affine_grid(d):
    sizes = d.integers(d.integer(2, 3), 2, 4)
    theta = d.tensor([2, len(sizes), len(sizes) + 1])
    return [theta, int64([2, 1, *sizes])], {"align_corners": d.flag()}


@recipe("SplitToSequence")
def _split_to_sequence(d):
    split = d.choice(None, int64(3), int64([1, 3]))
    return [d.tensor([4, 4]), split], {
        "axis": d.axis(2),
        "keepdims": d.flag() if split is None else None,
    }
