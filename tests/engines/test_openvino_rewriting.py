"""What OpenVINO alone computes wrongly on ordinary values, each kind in several forms."""

import math
from itertools import product

import numpy as np
import openvino
import pytest

import armnn
from tests.support.models import floats, model_from

ONE_THREAD = {"OpenVino": {"threads": 1}}


@pytest.fixture
def draw():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.standard_normal(shape).astype(np.float32)


def model_of(layers, inputs, constants=(), *, outputs="y", fixed=True, opset=18):
    """Declare the inputs as they are, with the first size open unless `fixed`."""
    types = {"f": "float", "i": "int64", "b": "bool"}
    declared = []
    for name, value in inputs.items():
        sizes = [str(size) if axis or fixed else "n" for axis, size in enumerate(value.shape)]
        shape = f"[{', '.join(sizes)}]" if sizes else ""
        declared.append(f"{types[value.dtype.kind]}{shape} {name}")
    weights = {k: np.float32(v) if isinstance(v, float) else v for k, v in dict(constants).items()}
    text = f"({', '.join(declared)}) => ({outputs}) {{ {layers} }}"
    return model_from(text, opset=opset, weights=weights)


def on_the_engine(model, inputs):
    with armnn.Session(model, ["OpenVino"], options=ONE_THREAD) as session:
        outputs = session.run(inputs)
        assert not session.fallbacks
    return outputs


def assert_right(layers, inputs, constants=(), **keywords):
    model = model_of(layers, inputs, constants, **keywords)
    outputs = on_the_engine(model, inputs)
    for name, expected in armnn.Session(model, ["CpuRef"]).run(inputs).items():
        np.testing.assert_allclose(outputs[name], expected, 1e-4, 1e-5, strict=True, err_msg=layers)


@pytest.mark.parametrize(
    "producer", ["MatMul(x, w)", "Conv(x, kernel)", "ReduceSum(x, axes)", 'Resize(x, "", scales)']
)
@pytest.mark.parametrize(
    "quotient", ["Div(two, p)", "Div(count, p)", "Div(channels, p)", "Reciprocal(p)"]
)
def test_a_constant_divided_by_a_layer_is_not_upside_down(producer, quotient, draw):
    constants = {"w": abs(draw(3, 3)), "kernel": abs(draw(3, 3, 1, 1)), "channels": draw(3, 1, 1)}
    constants |= {"two": 2.0, "axes": [2], "scales": floats(1, 1, 2, 2)}
    layers = f"size = Size(x)  count = Cast<to=1>(size)  p = {producer}  y = {quotient}"
    assert_right(layers, {"x": abs(draw(1, 3, 3, 3)) + 1}, constants)


@pytest.mark.parametrize("producer", ["MatMul(x, w)", "ReduceSum(x)"])
def test_a_quotient_that_is_rounded_is_exact_after_any_layer(producer):
    constants = {"w": np.ones((2, 1), np.float32), "d": 41.0}
    layers = f"p = {producer}  q = Div(p, d)  y = Floor(q)"
    assert_right(layers, {"x": np.float32([[40, 1]])}, constants)


def test_a_constant_after_a_reduction_goes_along_its_own_axis(draw):
    rng = np.random.default_rng(1)
    for _ in range(30):
        rank, keep = rng.integers(2, 6), rng.integers(4) == 0
        axes = rng.permutation(rank)[: rng.integers(1, rank)]
        shape = np.ones(rank if keep else rank - len(axes), int)
        shape[rng.integers(len(shape))] = 3
        reduction = rng.choice(["Sum", "Mean", "Max", "L2"])
        layers = f"""r = Reduce{reduction}<keepdims={keep:d}>(x, axes)
            y = {rng.choice(["Add", "Mul", "Sub", "PRelu"][: 4 - keep])}(r, c)"""
        constants = {"axes": axes, "c": draw(*shape)}
        assert_right(layers, {"x": draw(*[3] * rank)}, constants, fixed=rng.integers(2))


@pytest.mark.parametrize("rank", [3, 5])
def test_a_vector_after_a_product_is_a_bias_along_the_last_axis_only(rank, draw):
    for axis, fixed in product(range(rank), (True, False)):
        constants = {"w": draw(2, 2), "c": draw(2, *[1] * axis)}
        layers = "p = MatMul(x, w)  y = Add(c, p)"
        assert_right(layers, {"x": draw(*[2] * rank)}, constants, fixed=fixed)


NORM = """m = ReduceMean<keepdims={}>(x, first)  c = {}  q = Pow(c, two)
    v = ReduceMean<keepdims={}>(q, second)  e = Add(v, tiny)  s = Sqrt(e)
    n = Div(c, s)  z = Mul(n, gain)  y = Add(z, two)"""


def test_a_look_alike_of_a_norm_is_computed_as_it_is_written(draw):
    rng = np.random.default_rng(2)

    def mostly(usual, *others):
        return usual if rng.random() < 0.7 else others[rng.integers(len(others))]

    for _ in range(40):
        layers = NORM.format(mostly(1, 0), rng.choice(["Sub(x, m)", "Neg(x)"]), mostly(1, 0))
        constants = {
            "first": mostly([-1], [0], [0, 1]),
            "second": mostly([-1], [0], [0, 1]),
            "two": 2.0,
            "tiny": abs(draw(*mostly((), (4,), (4, 1), (1, 1, 1)))) + np.float32(0.1),
            "gain": draw(*mostly((4,), (), (4, 1), (4, 4), (2, 1, 4))),
        }
        assert_right(layers, {"x": draw(*mostly((4, 4), (4, 1)))}, constants, fixed=mostly(1, 0))


TANH_GELU = """p = Pow(x, three)  h = Mul(p, cubic)  i = Add(x, h)  j = Mul(i, slope)  k = Tanh(j)
    l = Add(k, one)  m = Mul(x, l)  y = Mul(m, half)"""
ERF_GELU = "d = Div(x, root)  e = Erf(d)  f = Add(e, one)  g = Mul(x, f)  y = Mul(g, half)"
GELU_NUMBERS = {"cubic": 0.044715, "slope": math.sqrt(2 / math.pi), "root": math.sqrt(2)}
GELU_NUMBERS |= {"three": 3.0, "one": 1.0, "half": 0.5}


@pytest.mark.parametrize(
    ("layers", "name", "by"),
    [(TANH_GELU, "cubic", 9e-4), (TANH_GELU, "slope", -9e-3), (ERF_GELU, "root", 9e-4)],
    ids=["cubic", "slope", "root"],
)
def test_nearly_a_gelu_is_not_taken_for_one(layers, name, by, draw):
    assert_right(layers, {"x": 2 * draw(64)}, GELU_NUMBERS | {name: GELU_NUMBERS[name] + by})


@pytest.mark.parametrize("name", ["root", "one", "half"])
def test_a_number_of_higher_rank_widens_a_gelu(name, draw):
    wide = np.full((1, 1, 1), GELU_NUMBERS[name], np.float32)
    assert_right(ERF_GELU, {"x": draw(2, 8)}, GELU_NUMBERS | {name: wide})


@pytest.mark.parametrize("axis", range(-3, 3))
def test_a_reduction_after_a_reshape_keeps_to_its_axis(axis, draw):
    layers = "r = Reshape(x, sizes)  y = ReduceMean(r, axes)"
    assert_right(layers, {"x": draw(6, 1)}, {"sizes": [6, 1, 1], "axes": [axis]})


@pytest.mark.parametrize(
    "layers",
    [
        "s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)",
        "sizes = Shape(k)  n = Slice(sizes, last, end)  r = Reshape(v, n)  y = Neg(r)",
    ],
    ids=["attention", "reshape"],
)
def test_sizes_that_clash_are_an_error(layers, draw):
    text = f"(float[2, 1, a, 2] q, float[2, 1, 2, b] k, float[2, 1, c, 2] v) => (y) {{ {layers} }}"
    session = armnn.Session(model_from(text, weights={"last": [3], "end": [4]}), ["OpenVino"])
    with pytest.raises(armnn.ExecutionError):
        session.run({"q": draw(2, 1, 1, 2), "k": draw(2, 1, 2, 1), "v": draw(2, 1, 3, 2)})


@pytest.mark.parametrize(
    "layers",
    [
        "d = Sub(x, large)  y = Mul(d, tenth)",
        "d = Add(x, large)  e = Sub(d, large)  y = Sub(e, x)",
        "q = Cast<to=3>(x)  d = DequantizeLinear(q, tenth, zero)  y = Sign(d)",
        "q = Cast<to=3>(x)  d = DequantizeLinear<axis=0>(q, tenths, zeros)  y = Sign(d)",
    ],
)
def test_an_offset_is_taken_before_the_next_constant(layers):
    constants = {"large": 1e7, "tenth": 0.11, "zero": np.int8(-9)}
    constants |= {"tenths": floats(0.11, 0.3), "zeros": np.int8([-9, 7])}
    x = floats(1e7 + 1, 1e7 + 3) if "Mul" in layers else floats(-9.25, 7.25)
    assert_right(layers, {"x": x}, constants)


@pytest.mark.parametrize("trust", [False, True])
def test_a_failed_run_leaves_no_shape_behind(trust, draw):
    text = "(float[a, b] x, float[c, d] z) => (y, sum) { y = Neg(x)  sum = Add(x, z) }"
    session = armnn.Session(model_from(text), ["OpenVino"], trust=trust)
    for size in (6, 2, 9):
        x = draw(4, 4)
        np.testing.assert_equal(session.run({"x": x, "z": x}), {"y": -x, "sum": 2 * x})
        with pytest.raises(armnn.ExecutionError):
            session.run({"x": draw(4, size), "z": x})


@pytest.mark.parametrize(
    "layers",
    [
        "p = Pad(a, border)  y = Conv<strides=[2, 2]>(p, w)",
        "y = Conv<strides=[2, 2], pads=[1, 2, 0, 2]>(a, w)",
    ],
)
def test_a_pointwise_convolution_pads_before_it_strides(layers, draw):
    inputs = {"x": draw(2, 2, 8, 8)}
    constants = {"border": [0, 0, 1, 2, 0, 0, 0, 2], "w": draw(2, 2, 1, 1)}
    model = model_of(f"a = Add(x, x)  {layers}", inputs, constants)
    ours, reference = (armnn.Session(model, ids) for ids in ("OpenVino,CpuRef", "CpuRef"))
    np.testing.assert_allclose(ours.run(inputs)["y"], reference.run(inputs)["y"], atol=1e-5)


@pytest.mark.parametrize("between", ["Identity(m)", "Unsqueeze(m, axes)"])
@pytest.mark.parametrize("activation", [ERF_GELU, "y = HardSwish(x)"], ids=["gelu", "hard swish"])
def test_an_activation_stays_behind_a_maximum(activation, between, draw):
    layers = f"c = Conv(image, w)  m = MaxPool<kernel_shape=[2, 2]>(c)  x = {between}  {activation}"
    constants = GELU_NUMBERS | {"w": draw(8, 4, 1, 1), "axes": [0]}
    assert_right(layers, {"image": draw(1, 4, 6, 6)}, constants)


@pytest.mark.parametrize("back", ["Identity(b)", "Cast<to=1>(b)"])
def test_a_size_that_is_cast_to_bool_is_1(back, draw):
    layers = f"""s = Shape(x)  b = Cast<to=9>(s)  c = {back}  i = Cast<to=7>(c)
        y = ConstantOfShape(i)"""
    assert_right(layers, {"x": draw(4, 1)}, fixed=False)


def test_a_stack_of_weights_may_be_read_transposed_too(draw):
    layers = "t = Transpose<perm=[0, 2, 1]>(w)  a = MatMul(x, t)  b = Tanh(a)  y = MatMul(b, w)"
    assert_right(layers, {"x": draw(2, 5, 3)}, {"w": draw(2, 3, 3)})


@pytest.fixture
def kernels(monkeypatch):
    """Collect the kinds of kernel that OpenVINO has chosen."""
    compile_model, kinds = openvino.Core.compile_model, []

    def recording(*arguments):
        model = compile_model(*arguments)
        nodes = model.get_runtime_model().get_ordered_ops()
        kinds.extend(node.get_rt_info()["layerType"].astype(str) for node in nodes)
        return model

    monkeypatch.setattr(openvino.Core, "compile_model", recording)
    return lambda: [kind for kind in kinds if kind not in ("Const", "Input", "Output", "Reorder")]


def test_a_true_layer_norm_is_still_fused(kernels, draw):
    constants = {"first": [-1], "second": [-1], "two": 2.0, "tiny": 1e-5, "gain": draw(32)}
    assert_right(NORM.format(1, "Sub(x, m)", 1), {"x": draw(2, 3, 32)}, constants)
    assert "MVN" in kernels()
    assert "Reduce" not in kernels()


@pytest.mark.parametrize(
    ("op", "weights", "bias"), [("Conv", (8, 8, 1, 1), (8, 1, 1)), ("MatMul", (8, 8), (8,))]
)
def test_a_bias_and_a_true_gelu_are_still_fused_into_their_layer(op, weights, bias, kernels, draw):
    layers = f"a = {op}(image, w)  x = Add(a, b)  {ERF_GELU}  z = {op}(y, w)"
    constants = GELU_NUMBERS | {"w": draw(*weights) / 3, "b": draw(*bias)}
    assert_right(layers, {"image": draw(1, 8, 8, 8)}, constants, outputs="z")
    assert not {"Eltwise", "Subgraph"} & set(kernels())


@pytest.mark.parametrize(
    ("op", "exact"),
    [
        ("Softplus", lambda x: np.logaddexp(0, x)),
        ("Mish", lambda x: x * np.tanh(np.logaddexp(0, x))),
        ("Erf", np.vectorize(math.erf)),
    ],
)
def test_a_result_near_zero_keeps_its_digits(op, exact):
    rng = np.random.default_rng(3)
    x = np.float32(rng.choice([-1, 1], 2000) * 10 ** rng.uniform(-8, 1.9, 2000))
    y = on_the_engine(model_of(f"y = {op}(x)", {"x": x}), {"x": x})["y"]
    np.testing.assert_allclose(y, exact(x.astype(float)), rtol=3e-5)


def test_a_softplus_is_exact_under_a_tiny_offset():
    layers = "s = Softplus(x)  a = Add(s, tiny)  y = Log(a)"
    assert_right(layers, {"x": floats(-12, -17, -25)}, {"tiny": 1e-9})


@pytest.mark.parametrize("fixed", [True, False])
def test_a_loop_gives_its_states_after_any_number_of_steps(fixed, draw):
    rng = np.random.default_rng(4)
    results = ["Neg(z)", "Identity(a)", "Identity(b)", "Add(a, b)", "Identity(z)"]
    for _ in range(6):
        layers = f"""y, w = Loop(steps, go, x, z)<body = body(
            int64 i, bool going, float[?] a, float[?] b) => (bool on, float[?] c, float[?] d) {{
            on = Identity(going)  c = {rng.choice(results)}  d = {rng.choice(results)} }}>"""
        inputs = {"steps": np.int64(0), "go": np.True_, "x": draw(3), "z": draw(3)}
        model = model_of(layers, inputs, outputs="y, w", fixed=fixed)
        ours, reference = (armnn.Session(model, [id]) for id in ("OpenVino", "CpuRef"))
        for steps, go in [(0, True), (3, True), (2, False), (1, True), (-1, True), (2, True)]:
            inputs = {"steps": steps, "go": go, "x": draw(3), "z": draw(3)}
            np.testing.assert_equal(ours.run(inputs), reference.run(inputs), layers)
        assert not ours.fallbacks


@pytest.mark.parametrize(
    "step",
    [
        "t = LayerNormalization(z, gain, gain)",
        "v = Reshape(z, sizes)  t = LayerNormalization(v, gain, gain)",
        "t = Softmax(z)",
    ],
)
def test_each_step_of_a_loop_reads_the_same_outer_value(step, draw):
    layers = f"""y = Loop(steps, "", x)<body = body(int64 i, bool go, float[2, 9] s)
        => (bool on, float[2, 9] u) {{ on = Identity(go)  {step}  u = Add(t, s) }}>"""
    inputs = {"steps": np.int64(3), "x": draw(2, 9), "z": draw(2, 9)}
    assert_right(layers, inputs, {"gain": draw(9), "sizes": [2, -1]})


def test_a_branch_keeps_its_scalar_though_the_other_gives_a_vector(draw):
    layers = """y = If(c)<then_branch = t() => (float u) { u = ReduceSum<keepdims=0>(x) },
        else_branch = e() => (float[1] v) { v = ReduceSum(x) }>"""
    inputs = {"x": draw(2), "c": np.True_}
    assert on_the_engine(model_of(layers, inputs), inputs)["y"].shape == ()


def test_a_state_of_a_scan_that_grows_is_an_error(draw):
    text = """(float[k] z, float[2, n] x) => (y) { y = Scan(z, x)<num_scan_inputs = 1,
        body = body(float[?] s, float[?] r) => (float[?] t) { t = Add(s, r) }> }"""
    with pytest.raises(armnn.ExecutionError):
        armnn.Session(model_from(text), ["OpenVino"]).run({"z": draw(1), "x": draw(2, 3)})


def test_a_loop_may_return_a_state_as_it_came(draw):
    layers = """y = Loop(steps, "", x)<body = body(int64 i, bool on, float[2] a)
        => (bool on, float[2] a) {}>"""
    assert_right(layers, {"steps": np.int64(2), "x": draw(2)})


@pytest.mark.parametrize("outputs", ["y", "rows", "y, rows"])
@pytest.mark.parametrize(
    "body", ["t = Neg(s)  u = Abs(s)", "t = Identity(r)  u = Identity(s)", "t = Sin(s)  u = Neg(r)"]
)
def test_a_scan_takes_every_step_whatever_is_read(body, outputs, draw):
    layers = f"""y, rows = Scan(z, x)<num_scan_inputs = 1,
        body = body(float s, float r) => (float t, float u) {{ {body} }}>"""
    assert_right(layers, {"z": draw(), "x": draw(4)}, outputs=outputs, fixed=False)


BRANCHES = """{} = If(c)<then_branch = t() => (float[2] u) {{ u = Abs(x) }},
    else_branch = e() => (float[2] v) {{ v = Neg(b) }}>"""
LOOP = """y{} = Loop(two, "", x{})<body = body(int64 i, bool go, float[2] s{})
    => (bool on, float[2] t{}) {{ on = Identity(go)  {} }}>"""


@pytest.mark.parametrize(
    "layers",
    [
        f"b = Add(x, x)  {BRANCHES.format('y')}",
        "b = Add(x, x)  " + LOOP.format(*[""] * 4, "t = Add(s, b)"),
        "b = Add(x, x)  " + LOOP.format(*[""] * 4, BRANCHES.format("t")),
        LOOP.format(
            ", z", ", x", ", float[2] r", ", float[2] b", "b = Add(s, r)  " + BRANCHES.format("t")
        )
        + "  b = Neg(z)",
    ],
    ids=["branch", "loop", "branch in a loop", "result of a loop"],
)
def test_a_body_may_read_an_output(layers, draw):
    assert_right(layers, {"x": draw(2), "c": np.False_}, {"two": np.int64(2)}, outputs="b, y")


@pytest.mark.parametrize("reader", ["Cos(r)", "Clip(r, low)"])
@pytest.mark.parametrize(
    "layers", ["b = Neg(x)  " + BRANCHES.format("r"), LOOP.format(*[""] * 4, "t = Neg(s)")]
)
def test_the_result_of_a_body_outlasts_a_larger_tensor_of_a_later_layer(layers, reader, draw):
    layers = layers.replace("float[2]", "float[?]").replace("y = Loop", "r = Loop")
    layers += f"  y = {reader}  j = Cos(z)  w = Cos(j)"
    text = f"(float[n] x, bool c, float[k] z) => (y, w) {{ {layers} }}"
    model = model_from(text, weights={"two": np.int64(2), "low": np.float32(-1)})
    ours, reference = (armnn.Session(model, [id]) for id in ("OpenVino", "CpuRef"))
    for size in (100, 1000, 10_000):
        inputs = {"x": draw(size // 10), "c": size == 1000, "z": draw(size)}
        np.testing.assert_allclose(ours.run(inputs)["y"], reference.run(inputs)["y"], atol=1e-6)


@pytest.mark.parametrize(
    "layers",
    [
        'y = Resize<mode="linear">(x, nothing, scales)',
        'y = Resize<mode="linear">(x, nothing, nothing, sizes)',
        "y = Reshape(x, no_sizes)",
    ],
)
def test_an_empty_list_of_numbers_is_no_empty_tensor(layers, draw):
    constants = {"nothing": floats(), "no_sizes": np.int64([])}
    constants |= {"scales": floats(1, 1, 2, 2), "sizes": [1, 1, 2, 3]}
    assert_right(layers, {"x": draw(1, 1, 1, 1)}, constants, opset=11)


@pytest.mark.parametrize("auto_pad", ["SAME_LOWER", "SAME_UPPER", "VALID"])
def test_a_pad_counts_before_a_convolution_that_pads_by_itself(auto_pad, draw):
    layers = f'p = Pad(x, pads)  y = Conv<auto_pad = "{auto_pad}">(p, w)'
    constants, inputs = (
        {"pads": [0, 0, 2, 1, 0, 0, 0, 1], "w": draw(2, 3, 3, 3)},
        {"x": draw(1, 3, 4, 4)},
    )
    model = model_from(f"(float[1, 3, h, 4] x) => (y) {{ {layers} }}", weights=constants)
    expected = armnn.Session(model, "CpuRef").run(inputs)["y"]
    np.testing.assert_allclose(on_the_engine(model, inputs)["y"], expected, 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("operands", "op"), list(product(["x, v", "v, x", "row, w"], ["Add", "Mul", "PRelu"]))
)
def test_a_constant_after_a_product_with_a_vector_goes_along_the_result(operands, op, draw):
    constants = {"v": draw(3), "c": draw(3), "w": draw(3, 3)}
    assert_right(
        f"p = MatMul({operands})  y = {op}(p, c)", {"x": draw(3, 3), "row": draw(3)}, constants
    )


@pytest.mark.parametrize("fixed", [True, False])
def test_a_prelu_after_a_product_of_one_row_has_a_slope_for_each_column(fixed):
    inputs = {"x": np.float32([[1]]), "w": np.float32([[-1, -2]])}
    assert_right("p = MatMul(x, w)  y = PRelu(p, c)", inputs, {"c": floats(2, 3)}, fixed=fixed)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(
    "reader",
    ["MatMul(x, w)", "MatMul(w, x)", "Gemm(x, w)", "Gemm<transB = 1>(x, w)", "MatMul(x, turned)"],
)
def test_the_scales_of_weights_stay_along_their_axis(reader, axis, draw):
    constants = {"q": (40 * draw(4, 4)).clip(-99, 99).astype(np.int8)}
    constants |= {"scales": floats(0.01, 0.02, 0.03, 0.04), "step": 0.02, "zero": np.int8(0)}
    layers = f"""n = Cast<to = 3>(f)  x = DequantizeLinear(n, step, zero)
        w = DequantizeLinear<axis = {axis}>(q, scales)  turned = Transpose(w)  y = {reader}"""
    assert_right(layers, {"f": (20 * draw(4, 4)).round()}, constants)


@pytest.mark.parametrize("between", ["Identity(b)", "Relu(b)", "Add(b, a)", "Mul(b, b)"])
def test_a_strided_pointwise_convolution_reads_the_right_one_of_several_outputs(between, draw):
    layers = f"""a, b = Split<axis = 1, num_outputs = 2>(x)  c = {between}
        y = Conv<strides = [2, 2]>(c, w)"""
    inputs = {"x": draw(1, 4, 4, 4)}
    model = model_of(layers, inputs, {"w": draw(3, 2, 1, 1)})
    actual = armnn.Session(model, ["OpenVino", "CpuRef"]).run(inputs)["y"]
    np.testing.assert_allclose(actual, armnn.Session(model, "CpuRef").run(inputs)["y"], 1e-4, 1e-5)


@pytest.mark.parametrize("kind", [1, 6])
@pytest.mark.parametrize("between", ["Identity(c)", "Reshape(c, flat)"])
def test_an_abs_leaves_the_other_readers_of_a_concat_alone(between, kind, draw):
    layers = f"""n = Cast<to = {kind}>(x)  m = Neg(n)  c = Concat<axis = 0>(n, m)  d = {between}
        y = Abs(d)  other = Neg(c)"""
    assert_right(layers, {"x": 9 * draw(4)}, {"flat": [-1]}, outputs="y, other")


def test_a_repaired_erf_leaves_a_concat_alone(draw):
    assert_right("m = Neg(x)  c = Concat<axis = 0>(x, m)  y = Erf(c)", {"x": draw(4)})


@pytest.mark.parametrize(("values", "width"), [("q", 1), ("turned", 3)])
def test_an_attention_with_other_values_than_scores_is_an_error(values, width, draw):
    text = """(float[n, 3] q, float[3, k] keys, bool[a, b] mask) => (y) {
        s = MatMul(q, keys)  t = Mul(s, half)  m = Where(mask, t, half)  p = Softmax<axis = 1>(m)
        turned = Transpose(keys)  v = MatMul(VALUES, w)  y = MatMul(p, v)
    }""".replace("VALUES", values)
    model = model_from(text, weights={"half": np.float32(0.5), "w": draw(3, 3)})
    with pytest.raises(armnn.ExecutionError):
        on_the_engine(model, {"q": draw(3, 3), "keys": draw(3, 1), "mask": [[True] * width]})


def test_a_sum_behind_a_padded_convolution_may_broadcast(draw):
    text = """(float[2, 4, a] x, float[2, 4, b] z) => (y) {
        p = Pad(x, pads)  c = Conv<auto_pad = "SAME_UPPER">(p, w)  s = Add(bias, c)  y = Add(s, z)
    }"""
    weights = {"pads": [0, 0, 1, 0, 0, 2], "w": draw(4, 4, 3), "bias": draw(4, 1)}
    model, inputs = model_from(text, weights=weights), {"x": draw(2, 4, 5), "z": draw(2, 4, 1)}
    expected = armnn.Session(model, "CpuRef").run(inputs)["y"]
    np.testing.assert_allclose(on_the_engine(model, inputs)["y"], expected, 1e-4, 1e-5)


def test_a_sum_behind_a_convolution_may_broadcast_over_an_open_batch(draw):
    text = "(float[n, 3, 1] x, float[1, 16, 1] z) => (y) { c = Conv(x, w)  y = Add(z, c) }"
    model = model_from(text, weights={"w": draw(16, 3, 1)})
    ours, reference = (armnn.Session(model, [id]) for id in ("OpenVino", "CpuRef"))
    for batch in (1, 16):
        inputs = {"x": draw(batch, 3, 1), "z": draw(1, 16, 1)}
        np.testing.assert_allclose(ours.run(inputs)["y"], reference.run(inputs)["y"], 1e-4, 1e-5)
    assert not ours.fallbacks


def test_gathered_elements_may_come_from_larger_data(draw):
    random = np.random.default_rng(0)
    for _ in range(10):
        axis, indices = random.integers(-3, 3), random.integers(-3, 3, random.integers(1, 4, 3))
        layers = f"y = GatherElements<axis = {axis}>(x, i)"
        assert_right(layers, {"x": draw(3, 3, 3)}, {"i": indices}, fixed=bool(axis % 2))


@pytest.mark.parametrize("weights", [(2, 1, 1), (2, 3, 2), (2, 1, 3, 2)])
def test_one_matrix_meets_each_of_a_stack_of_weights(weights, draw):
    assert_right(
        "y = MatMul(x, w)", {"x": draw(1, 1, weights[-2])}, {"w": draw(*weights)}, fixed=False
    )


def test_the_check_of_a_divisor_leaves_a_concat_alone(draw):
    layers = "m = Neg(x)  c = Concat<axis = 0>(x, m)  y = Div(two, c)"
    assert_right(layers, {"x": draw(3)}, {"two": 2.0}, fixed=False)


@pytest.mark.parametrize(
    "gained", ["n = LayerNormalization(x, g)", "p = MatMul(x, m) n = Mul(p, g)"]
)
def test_a_gain_along_the_last_axis_stays_out_of_a_convolution(gained, draw):
    layers = f'{gained}  y = Conv<auto_pad = "SAME_UPPER">(n, w)'
    constants = {"g": draw(2), "m": draw(2, 2), "w": draw(2, 2, 3, 2)}
    assert_right(layers, {"x": draw(2, 2, 3, 2)}, constants)


@pytest.mark.parametrize("batch", [(), (2,), (2, 3)])
def test_arithmetic_behind_an_attention_does_not_crash_the_compiler(batch, draw):
    layers = """r = ReduceLogSumExp(z)  other = LeakyRelu(r)
        s = MatMul(x, k)  t = Mul(s, half)  u = Add(bias, t)  p = Softmax(u)  a = MatMul(p, v)
        b = Add(a, r)  c = Mul(b, half)  y = Min(c, b)"""
    inputs = {name: draw(*batch, 10, 10) for name in "xkv"} | {"z": draw(5, 15)}
    assert_right(layers, inputs, {"half": -0.5, "bias": draw(10, 10)}, outputs="y, other")


@pytest.mark.parametrize("shape", [(), (1,), (2, 3)])
def test_expanding_to_no_sizes_is_declined_before_any_run(shape, draw):
    inputs = {"x": np.asarray(draw(*shape)), "sizes": np.zeros(0, np.int64)}
    model = model_of("y = Expand(x, sizes)", inputs)
    with armnn.Session(model, ["OpenVino", "CpuRef"]) as session:
        np.testing.assert_array_equal(session.run(inputs)["y"], inputs["x"], strict=True)
        assert not session.fallbacks
