"""Each kernel against CpuRef, on generated layers."""

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes
from onnx import helper, numpy_helper

import armnn
from tests.support.models import floats, model_from
from tests.support.real_models import onnxruntime_outputs

EXTREMES = floats(np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-20, 80, -80, 3e38)


def noise(*shape):
    return np.random.default_rng(len(shape) + sum(shape)).standard_normal(shape, np.float32)


def one_layer(op, operands, *, constant=(), opset=22, **attributes):
    """Return a model whose sizes are known only at run time, and its inputs."""
    names = ["" if value is None else f"x{index}" for index, value in enumerate(operands)]
    given = {name: value for name, value in zip(names, operands, strict=True) if name}
    weights = [numpy_helper.from_array(given.pop(f"x{index}"), f"x{index}") for index in constant]
    graph = helper.make_graph(
        [helper.make_node(op, names, ["y"], **attributes)],
        op,
        [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * value.ndim)
            for name, value in given.items()
        ],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        weights,
    )
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), given


def run(backend, model, inputs):
    with armnn.Session(model, [backend]) as session:
        return session.run(inputs)["y"]


def assert_like_cpuref(model, inputs, atol=1e-5):
    actual, expected = run("OpenCl", model, inputs), run("CpuRef", model, inputs)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=atol, strict=True)


@st.composite
def windows(draw):
    """Draw an input's spatial sizes, and the attributes of a window that fits them."""
    rank = draw(st.integers(1, 3))

    def numbers(low, high, count=rank):
        return draw(st.lists(st.integers(low, high), min_size=count, max_size=count))

    kernel, dilations = numbers(1, 3), numbers(1, 2)
    reaches = [(taps - 1) * dilation + 1 for taps, dilation in zip(kernel, dilations, strict=True)]
    attributes = {"kernel_shape": kernel, "dilations": dilations, "strides": numbers(1, 3)}
    attributes["auto_pad"] = draw(st.sampled_from(["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]))
    if attributes["auto_pad"] == "NOTSET":
        attributes["pads"] = [draw(st.integers(0, taps - 1)) for taps in kernel * 2]
    return tuple(np.add(reaches, numbers(0, 6)).tolist()), attributes


@settings(max_examples=80)
@given(
    window=windows(),
    batch=st.sampled_from([1, 2, 3, 0]),
    groups=st.integers(1, 3),
    channels=st.integers(1, 4),
    filters=st.sampled_from([1, 3, 16, 17, 35]),
    has_bias=st.booleans(),
    constant_weights=st.booleans(),
)
def test_conv(window, batch, groups, channels, filters, has_bias, constant_weights):
    sizes, attributes = window
    operands = [
        noise(batch, groups * channels, *sizes),
        noise(groups * filters, channels, *attributes["kernel_shape"]),
        noise(groups * filters) if has_bias else None,
    ]
    constant = [1] if constant_weights else []
    layer = one_layer("Conv", operands, constant=constant, group=groups, **attributes)
    assert_like_cpuref(*layer, atol=5e-5)


@settings(max_examples=80)
@given(
    window=windows(),
    batch=st.sampled_from([1, 2, 0]),
    count_include_pad=st.sampled_from([None, 0, 1]),
    ceil_mode=st.integers(0, 1),
)
def test_pooling(window, batch, count_include_pad, ceil_mode):
    sizes, attributes = window
    op = "MaxPool" if count_include_pad is None else "AveragePool"
    assume(not (ceil_mode and attributes["auto_pad"] == "VALID"))
    assume(not (ceil_mode and count_include_pad and max(attributes["dilations"]) > 1))
    attributes |= {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    assert_like_cpuref(*one_layer(op, [noise(batch, 3, *sizes)], **attributes))


def test_padding_counts_in_an_average_but_the_overhang_of_ceil_mode_does_not():
    window = {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    layer = one_layer(
        "AveragePool", [np.ones((1, 1, 4), np.float32)], count_include_pad=1, **window
    )
    np.testing.assert_allclose(run("OpenCl", *layer), [[[2 / 3, 1, 1 / 2]]], rtol=1e-6)
    np.testing.assert_allclose(onnxruntime_outputs(*layer)["y"], [[[2 / 3, 1, 1 / 2]]], rtol=1e-6)


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool"])
@pytest.mark.parametrize("shape", [(2, 3, 5), (1, 2, 40, 41), (2, 1, 2, 3, 2, 3), (0, 3, 2, 2)])
def test_global_pooling(op, shape):
    assert_like_cpuref(*one_layer(op, [noise(*shape)]))


def test_the_average_of_a_large_image_keeps_its_precision():
    layer = one_layer("GlobalAveragePool", [np.full((1, 1, 1000, 1000), 0.1, np.float32)])
    np.testing.assert_allclose(run("OpenCl", *layer), 0.1, rtol=1e-4)


SIDES = st.sampled_from([1, 2, 5, 16, 19, 33, 0])


@settings(max_examples=50)
@given(
    batches=mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=3),
    rows=st.none() | SIDES,
    depth=SIDES,
    columns=st.none() | SIDES,
)
def test_matmul(batches, rows, depth, columns):
    a_batch, b_batch = batches.input_shapes
    a = noise(depth) if rows is None else noise(*a_batch, rows, depth)
    b = noise(depth) if columns is None else noise(*b_batch, depth, columns)
    assert_like_cpuref(*one_layer("MatMul", [a, b]))


@settings(max_examples=50)
@given(
    batch=st.sampled_from([(), (2,), (3, 2)]),
    sides=st.tuples(SIDES, SIDES, SIDES),
    transposed=st.tuples(st.integers(0, 1), st.integers(0, 1)),
    stretched=st.none() | st.lists(st.booleans(), max_size=2),
    beta=st.sampled_from([1.0, -0.5, 0.0]),
)
def test_gemm(batch, sides, transposed, stretched, beta):
    (rows, depth, columns), (trans_a, trans_b) = sides, transposed
    a, b, c = noise(*batch, rows, depth), noise(depth, columns), None
    if stretched is not None:
        pairs = zip(stretched, (columns, rows), strict=False)
        c = noise(*[1 if is_one else side for is_one, side in pairs][::-1])
    operands = [a.swapaxes(-1, -2) if trans_a else a, b.T if trans_b else b, c]
    attributes = {"alpha": 0.75, "beta": beta, "transA": trans_a, "transB": trans_b}
    assert_like_cpuref(*one_layer("Gemm", operands, opset=29 if batch else 17, **attributes))


@settings(max_examples=60)
@given(
    op=st.sampled_from(["Sum", "Min"]),
    shapes=st.integers(1, 3).flatmap(
        lambda count: mutually_broadcastable_shapes(
            num_shapes=count, max_dims=8, min_side=0, max_side=3
        )
    ),
)
def test_broadcasting(op, shapes):
    assert_like_cpuref(*one_layer(op, [noise(*shape) for shape in shapes.input_shapes]))


def test_broadcasting_that_alternates_over_eight_dimensions():
    assert_like_cpuref(*one_layer("Sub", [noise(*[2, 1] * 4), noise(*[1, 3] * 4)]))


@settings(max_examples=15)
@given(shape=array_shapes(min_dims=1, min_side=0, max_side=3), data=st.data())
def test_flatten(shape, data):
    axis = data.draw(st.integers(-len(shape), len(shape)))
    assert_like_cpuref(*one_layer("Flatten", [noise(*shape)], axis=axis), atol=0)


def test_batch_normalization():
    statistics = [noise(3), floats(1, 2, 3), floats(-1, 0, 1), floats(0.5, 0, 2)]
    layer = one_layer("BatchNormalization", [noise(2, 3, 4, 5), *statistics], epsilon=0.1)
    assert_like_cpuref(*layer)


UNARY = (
    "Abs Ceil Elu Erf Exp Floor HardSigmoid HardSwish Identity LeakyRelu Log Neg Reciprocal Relu "
    "Sigmoid Softplus Sqrt Tanh"
)


@pytest.mark.parametrize("op", UNARY.split())
def test_unary_operators_on_extreme_values(op):
    assert_like_cpuref(*one_layer(op, [EXTREMES]), atol=1e-30)


@pytest.mark.parametrize("op", ["Add", "Div", "Max", "Min", "Mul", "Pow", "PRelu", "Sub"])
def test_binary_operators_on_extreme_values(op):
    assert_like_cpuref(*one_layer(op, np.meshgrid(EXTREMES, EXTREMES)), atol=1e-30)


@pytest.mark.parametrize("bounds", [(None, None), (0, None), (None, 1), (-1, 2), (2, -1)])
def test_clip(bounds):
    bounds = [None if bound is None else np.array(bound, np.float32) for bound in bounds]
    assert_like_cpuref(*one_layer("Clip", [EXTREMES, *bounds]), atol=0)


def test_a_nan_or_an_infinity_reaches_only_the_windows_that_hold_it():
    x = noise(1, 2, 20)
    x[0, 0, 3], x[0, 1, 15] = np.nan, -np.inf
    assert_like_cpuref(*one_layer("Conv", [x, noise(3, 2, 3)], constant=[1], pads=[1, 1]))
    assert_like_cpuref(*one_layer("MaxPool", [x], kernel_shape=[3]))
    assert_like_cpuref(*one_layer("GlobalMaxPool", [x]))


@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        ("Add", [(3,), (4,)], "broadcast"),
        ("BatchNormalization", [(1, 3, 2), *[(2,)] * 4], "do not fit 3 channels"),
        ("Clip", [(3,), (2,)], "a bound is one number"),
        ("Conv", [(1, 2, 5), (4, 3, 1)], "do not fit an input"),
        ("Conv", [(1, 2, 5), (4, 2, 1), (3,)], "does not fit 4 filters"),
        ("Conv", [(1, 2, 2), (4, 2, 5)], "larger than its padded input"),
        ("Gemm", [(2, 3), (3, 4), (3, 4)], "does not broadcast"),
        ("MatMul", [(2, 3), (4, 5)], "cannot be multiplied"),
        ("PRelu", [(1,), (4,)], "does not broadcast"),
    ],
)
def test_shapes_that_do_not_fit_are_refused_before_a_kernel_reads_past_a_tensor(
    op, shapes, message
):
    with pytest.raises(armnn.ExecutionError, match=f"'OpenCl'.*{op}.*{message}"):
        run("OpenCl", *one_layer(op, [noise(*shape) for shape in shapes]))


@pytest.mark.parametrize(
    ("inputs", "outputs", "body", "reason"),
    [
        ("double[2] x", "double[2] y", "y = Relu(x)", "float32, not float64"),
        ("float[2] x, int64[2] n", "float[2] y", "y = Pow(x, n)", "float32, not int64"),
        ("float[1,1,1,1,1,1,1,1,2] x", "float[] y", "y = Neg(x)", "8 dimensions at most"),
        ("float[65536,65536] x", "float[] y", "y = Neg(x)", "elements at most"),
        (
            "float[1,1,2,2,2,2] x",
            "float[] y",
            "y = MaxPool<kernel_shape=[1,1,1,1]>(x)",
            "1 to 3 spatial dimensions, not 4",
        ),
        (
            "float[1,1,4] x",
            "float[] y, int64[] i",
            "y, i = MaxPool<kernel_shape=[2]>(x)",
            "optional output",
        ),
        (
            "float[1,1,n] x",
            "float[] y",
            'y = MaxPool<kernel_shape=[2], auto_pad="VALID", ceil_mode=1>(x)',
            "VALID with ceil_mode",
        ),
    ],
)
def test_what_it_cannot_compute_is_declined_with_a_reason(inputs, outputs, body, reason):
    with pytest.raises(armnn.UnsupportedLayerError, match=f"OpenCl: .*{reason}"):
        armnn.Session(model_from(f"({inputs}) => ({outputs}) {{ {body} }}"), ["OpenCl"])
