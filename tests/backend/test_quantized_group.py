import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn
from tests.support.layers import layers_of
from tests.support.models import floats, model_from

CONSTANTS = {
    "s": np.float32(0.5),
    "z": np.uint8(10),
    "other_s": np.float32(0.25),
    "w": np.arange(-3, 3, dtype=np.int8).reshape(2, 3, 1, 1),
    "ws": floats(0.1, 0.2),
    "wz": np.int8([0, 1]),
    "b": np.int32([100, -100]),
    "bs": floats(0.05, 0.1),
    "real_w": floats(-100, 0.26, 0.1, 0.1, 0.29, 0.31).reshape(2, 3, 1, 1),
    "real_b": floats(1.5, -2),
    "six": np.float32(6),
    "flat": np.int64([-1]),
}


def group_in(body, *, inputs="", outputs="", opset=17, **constants):
    """Return the group of the layer that makes `t`."""
    text = f"""(uint8[1, 3, 2, 2] q {inputs}) => (y {outputs}) {{
        x = DequantizeLinear(q, s, z)  {body} }}"""
    return armnn.quantized_group(
        layers_of(model_from(text, opset=opset, weights=CONSTANTS | constants))["t"]
    )


def test_a_convolution_with_scales_by_channel_a_bias_and_an_activation():
    group = group_in("""
        bias = DequantizeLinear <axis=0> (b, bs)  weights = DequantizeLinear <axis=-4> (w, ws, wz)
        t = Conv(x, weights, bias)  r = Clip(t, , six)  y = QuantizeLinear(r, other_s, z)""")

    assert [layer.outputs[0].name for layer in group.layers] == [
        *("x", "weights", "bias", "t", "r", "y")
    ]
    assert (group.layer.op, group.activation.op, group.only_moves_values) == ("Conv", "Clip", False)
    x, weights, bias = group.inputs
    assert (x.tensor.name, x.tensor.dtype, x.scale, x.zero_point) == ("q", np.uint8, 0.5, 10)
    assert (x.axis, x.values, x.low, x.high) == (None, None, 0, 255)
    assert (weights.axis, weights.zero_point.tolist()) == (0, [0, 1])
    np.testing.assert_array_equal(weights.values, CONSTANTS["w"], strict=True)
    np.testing.assert_allclose(weights.dequantized().ravel(), [-0.3, -0.2, -0.1, -0.2, 0, 0.2])
    np.testing.assert_array_equal(bias.zero_point, np.int32([0, 0]), strict=True)
    np.testing.assert_allclose(bias.dequantized(), [5, -10])
    (y,) = group.outputs
    assert (y.tensor.name, y.scale, y.low, y.high) == ("y", 0.25, 0, 34)
    with pytest.raises(ValueError, match="'q' is no constant"):
        x.dequantized()


def test_weights_and_a_bias_that_training_left_in_floats():
    group = group_in("""
        integers = QuantizeLinear <axis=0> (real_w, ws, wz)
        weights = DequantizeLinear <axis=0> (integers, ws, wz)
        t = Conv(x, weights, real_b)  y = QuantizeLinear(t, s)""")

    assert [layer.op[0] for layer in group.layers] == ["D", "Q", "D", "C", "Q"]
    _, weights, bias = group.inputs
    np.testing.assert_array_equal(
        weights.values.ravel(), np.int8([-128, 3, 1, 1, 2, 3]), strict=True
    )
    assert (bias.values.dtype, bias.dequantized().tolist()) == (np.float32, [1.5, -2])
    np.testing.assert_array_equal(group.outputs[0].zero_point, np.uint8(0), strict=True)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("t = Reshape(x, flat)  y = QuantizeLinear(t, s, z)", True),
        ("t = Concat <axis=1> (x, x)  y = QuantizeLinear(t, s, z)", True),
        ("t = Reshape(x, flat)  y = QuantizeLinear(t, other_s, z)", False),
        ("t = Reshape(x, flat)  y = QuantizeLinear(t, s)", False),
        ("t = Reshape(x, flat)  r = Relu(t)  y = QuantizeLinear(r, s, z)", False),
        ("t = Neg(x)  y = QuantizeLinear(t, s, z)", False),
    ],
)
def test_operators_that_only_move_values(body, expected):
    group = group_in(body)
    assert group.only_moves_values is expected
    assert len(set(group.layers)) == len(group.layers)


def test_what_holds_no_real_values_is_none():
    resize = group_in("t = Resize(x, , by)  y = QuantizeLinear(t, s, z)", by=floats(1, 1, 2, 2))
    assert [each and each.tensor.name for each in resize.inputs] == ["q", None, None]
    pool = group_in("t, where = MaxPool <kernel_shape=[1, 1]> (x)  y = QuantizeLinear(t, s, z)")
    assert [each and each.tensor.name for each in pool.outputs] == ["y", None]


def test_each_output_has_its_own_quantization():
    group = group_in(
        "t, u = Split <axis=2> (x)  v = QuantizeLinear(u, other_s)  y = QuantizeLinear(t, s, z)",
        outputs=", v",
    )
    assert [(each.tensor.name, each.scale) for each in group.outputs] == [("y", 0.5), ("v", 0.25)]


QUANTIZED = "y = QuantizeLinear(t, s, z)"


@pytest.mark.parametrize(
    ("body", "keywords"),
    [
        ("t = QuantizeLinear(x, s, z)  y = Identity(t)", {}),
        ("t = Neg(x)  y = Neg(t)", {}),
        (f"t = Neg(x)  {QUANTIZED}", {"outputs": ", t"}),
        (f"t = Neg(x)  {QUANTIZED}  u = Abs(t)", {"outputs": ", u"}),
        ("t = Neg(x)  r = Relu(t)  y = QuantizeLinear(r, s, z)", {"outputs": ", r"}),
        ("t = Neg(x)  r = Clip(t, f)  y = QuantizeLinear(r, s, z)", {"inputs": ", float f"}),
        (f"t = Add(x, f)  {QUANTIZED}", {"inputs": ", float f"}),
        (f"t = Add(x, six)  {QUANTIZED}", {}),
        (f"t = Conv(x, real_w)  {QUANTIZED}", {}),
        ("t = Neg(x)  y = QuantizeLinear(t, f, z)", {"inputs": ", float f"}),
        ("t = Neg(x)  y = QuantizeLinear(t, s, u)", {"inputs": ", uint8 u"}),
        ("t = Neg(x)  y = QuantizeLinear(t, bad)", {"bad": np.float32(0)}),
        ("t = Neg(x)  y = QuantizeLinear(t, bad)", {"bad": np.float32(-1)}),
        ("t = Neg(x)  y = QuantizeLinear(t, bad)", {"bad": np.float32(np.inf)}),
        ("t = Neg(x)  y = QuantizeLinear <axis=1> (t, ws)", {}),
        ("t = ReduceMax <keepdims=0> (x)  y = QuantizeLinear(six, t)", {}),
        ("t = Neg(x)  y = QuantizeLinear <output_dtype=17> (t, s)", {"opset": 21}),
        (
            "t = Neg(x)  y = QuantizeLinear <axis=1, block_size=3> (t, blocks)",
            {"opset": 21, "blocks": np.ones((1, 1, 2, 2), np.float32)},
        ),
    ],
)
def test_what_is_no_group(body, keywords):
    assert group_in(body, **keywords) is None


@settings(max_examples=30)
@given(
    st.sampled_from([np.int8, np.uint8, np.int16]),
    st.lists(st.floats(2**-7, 2, width=32), min_size=1, max_size=3),
    st.integers(0, 127),
    st.tuples(*[st.floats(-64, 64, width=32) | st.sampled_from([-np.inf, np.inf])] * 2),
)
def test_low_and_high_are_what_the_reference_saturates_to(dtype, scales, zero_point, bounds):
    count = len(scales)
    model = model_from(
        f"""(int8[2, {count}] q) => (y) {{ x = DequantizeLinear(q, huge)  t = Identity(x)
            r = Clip(t, least, most)  y = QuantizeLinear(r, s, z) }}""",
        opset=21,
        weights={
            "huge": np.float32(1e9),
            "least": np.float32(bounds[0]),
            "most": np.float32(bounds[1]),
            "s": floats(*scales),
            "z": np.full(count, zero_point, dtype),
        },
    )
    (y,) = armnn.quantized_group(layers_of(model)["t"]).outputs
    with armnn.Session(model, "CpuRef") as session:
        low, high = session.run({"q": np.int8([[-1] * count, [1] * count])})["y"]
    assert (y.low.ravel().tolist(), y.high.ravel().tolist()) == (low.tolist(), high.tolist())
