"""What ONNX Runtime cannot vouch for: its gaps, its faults, and the ends of each type's range."""

import math
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import armnn
from armnn import onnx_backend
from tests.support.models import floats, model_from
from tests.support.real_models import onnxruntime_outputs


def compute(op, *inputs, outputs=1, opset=22, **attributes):
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    node = helper.make_node(op, names, [f"y{index}" for index in range(outputs)], **attributes)
    given = [value for value in inputs if value is not None]
    results = onnx_backend.run_node(node, given, opset_version=opset, backends="CpuRef")
    return results[0] if outputs == 1 else results


def test_erf_is_right_to_the_last_digits_of_float32():
    x = np.concatenate([np.linspace(-6, 6, 20001), np.geomspace(1e-30, 1, 999), [np.inf]])
    x = x.astype(np.float32)
    np.testing.assert_allclose(compute("Erf", x), [math.erf(value) for value in x], rtol=4e-7)


def test_large_integers_stay_exact():
    big = 2**62 + 1
    assert compute("Div", [big, -big, -7], [2, 2, -2]).tolist() == [2**61, -(2**61), 3]
    assert compute("ReduceMean", [big, 1]).tolist() == [2**61 + 1]
    assert compute("Pow", [3, -1, 2], [39, -3, -1]).tolist() == [3**39, -1, 0]
    assert compute("Gemm", [[big]], [[1]], [[2]]).tolist() == [[big + 2]]
    assert compute("Range", big, big + 3, 2).tolist() == [big, big + 2]
    assert compute("Resize", [big], None, floats(2)).tolist() == [big, big]


def test_long_integer_products_stay_exact():
    a = np.full((1, 3001), 255, np.uint8)
    assert compute("MatMulInteger", a, a.T).tolist() == [[3001 * 255 * 255]]


def test_quantizing_saturates_past_the_range_of_int32():
    y = compute("QuantizeLinear", floats(1e20, -1e20, np.inf, 2.5), np.float32(1), np.int8(1))
    assert y.tolist() == [127, -128, 127, 3]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_sixteen_bit_floats_are_summed_in_more_bits(dtype):
    ones = np.ones((4096, 2), dtype)
    assert compute("ReduceSum", ones, [0]).tolist() == [[4096, 4096]]
    assert compute("MatMul", ones.T, ones).tolist() == [[4096, 4096]] * 2
    assert compute("Softmax", ones, axis=0).tolist() == [[1 / 4096] * 2] * 4096


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_mean_and_a_norm_do_not_overflow_on_the_way(dtype):
    x = np.full(4, np.finfo(dtype).max / 2, dtype)
    assert compute("ReduceMean", x) == x[0]
    np.testing.assert_allclose(compute("ReduceL2", x[:2]), x[0] * math.sqrt(2), rtol=1e-6)


def test_activations_take_extreme_values():
    x = floats(-np.inf, -1e30, 1e30, np.inf, np.nan)
    np.testing.assert_array_equal(compute("Sigmoid", x), [0, 0, 1, 1, np.nan])
    np.testing.assert_array_equal(compute("Softplus", x), floats(0, 0, 1e30, np.inf, np.nan))
    np.testing.assert_array_equal(compute("Softmax", x[:3]), [0, 0, 1])


def test_a_maximums_index_never_points_into_the_padding():
    x = np.zeros((1, 1, 2), np.uint8)
    _, indices = compute("MaxPool", x, outputs=2, kernel_shape=[2], pads=[1, 1])
    assert indices.tolist() == [[[0, 0, 1]]]


def test_same_padding_allows_for_dilation():
    x, weights = floats(1, 2, 3, 4)[None, None], floats(1, 1, 1)[None, None]
    y = compute("Conv", x, weights, auto_pad="SAME_UPPER", dilations=[2])
    assert y.tolist() == [[[4, 6, 4, 6]]]


def test_lrn_with_an_even_size_looks_further_up_than_down():
    y = compute("LRN", floats(1, 2).reshape(1, 2, 1), size=2, alpha=2.0, beta=1.0, bias=0.0)
    np.testing.assert_allclose(y.ravel(), [1 / 5, 2 / 4])


def test_a_batch_first_lstm_is_the_transposed_one():
    shapes = [(3, 2, 4), (2, 20, 4), (2, 20, 5), (2, 2, 5)]
    x, w, r, h = (np.random.default_rng(0).normal(size=shape) for shape in shapes)
    both = {"outputs": 3, "hidden_size": 5, "direction": "bidirectional"}
    y, *states = compute("LSTM", x, w, r, None, None, h, **both)
    swapped = compute(
        "LSTM", x.swapaxes(0, 1), w, r, None, None, h.swapaxes(0, 1), layout=1, **both
    )
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    for actual, wanted in zip(swapped, expected, strict=True):
        np.testing.assert_allclose(actual, wanted)


def test_a_causal_attention_takes_a_mask_that_is_the_same_for_each_query():
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 1, 3, 4), np.float32)
    mask = np.array([[True, False, True]])
    short, full = (
        compute("Attention", q, k, v, rows, is_causal=1, opset=23)
        for rows in (mask, mask.repeat(3, 0))
    )
    np.testing.assert_array_equal(short, full)


def test_a_normalization_keeps_the_digits_of_values_far_from_zero():
    y = compute("MeanVarianceNormalization", floats(9999, 10001), axes=[0])
    np.testing.assert_allclose(y, [-1, 1], rtol=1e-6)


def test_strings_are_moved_like_numbers():
    words = np.array(["a", "bc"], object)
    assert compute("Gather", words, 1).item() == "bc"
    assert compute("Pad", words, [1, 0]).tolist() == ["", "a", "bc"]
    assert compute("OneHot", 1, 2, words).tolist() == ["a", "bc"]


def test_random_draws_have_their_distribution_and_follow_their_seed():
    like = np.zeros(20000, np.float32)
    first, again, other = (
        compute("RandomNormalLike", like, mean=3.0, scale=2.0, seed=seed)
        for seed in (1.0, 1.0, 1.5)
    )
    assert (first.mean(), first.std()) == pytest.approx((3, 2), abs=0.05)
    assert (first == again).all()
    assert (first != other).any()
    even = compute("RandomUniformLike", like, low=1.0, high=3.0, seed=1.0)
    assert np.quantile(even, [0, 0.25, 1]) == pytest.approx([1, 1.5, 3], abs=0.05)
    classes = compute("Multinomial", np.log(floats(1, 3))[None], sample_size=20000, seed=1.0)
    assert classes.mean() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("shape", [(1, 16, 500, 300), (50, 16, 30, 30)])
def test_a_large_convolution_never_holds_all_its_windows(open_session, shape):
    random = np.random.default_rng(0)
    model = model_from(
        "(float[N, C, H, W] x) => (float[] y) { y = Conv <pads = [2, 2, 2, 2], group = 2> (x, w) }",
        weights={"w": random.standard_normal((2, 8, 5, 5), np.float32)},
    )
    session, inputs = open_session(model), {"x": random.standard_normal(shape, np.float32)}
    tracemalloc.start()
    try:
        y = session.run(inputs)["y"]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 6 * inputs["x"].nbytes  # the windows are 25 times the input
    np.testing.assert_allclose(y, onnxruntime_outputs(model, inputs)["y"], atol=2e-4)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cause"),
    [
        ("Gather", [floats(1, 2), 2], {}, "index 2 is out of bounds"),
        ("Split", [floats(1, 2, 3), [1]], {}, "add up to 1, and axis 0 has 3"),
        (
            "Conv",
            [np.ones((1, 3, 4)), np.ones((1, 2, 1))],
            {},
            "3 channels, and the weights take 2",
        ),
        ("MaxPool", [np.ones((1, 1, 2))], {"kernel_shape": [5]}, "window of 5 does not fit"),
        ("Resize", [floats(1, 2)], {}, "neither scales nor sizes"),
    ],
)
def test_inputs_that_do_not_fit_are_an_error_with_the_cause(op, inputs, attributes, cause):
    with pytest.raises(armnn.ExecutionError, match=cause):
        compute(op, *inputs, **attributes)
