"""What only shows in a run: OpenVINO alone is wrong, hangs or dies on each of these."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn
from tests.support.models import floats, model_from

INF, NAN = np.inf, np.nan


def ints(*values):
    return np.array(values, np.int64)


def run(session, **inputs):
    """Return the first output as a list, and whether OpenVINO computed it."""
    declined = sum(fallback.count for fallback in session.fallbacks)
    output, *_ = session.run(inputs).values()
    return output.tolist(), declined == sum(fallback.count for fallback in session.fallbacks)


def session_of(text, opset=18, **weights):
    return armnn.Session(model_from(text, opset=opset, weights=weights), ["OpenVino"])


def test_a_wide_input_is_declined_for_that_run_alone():
    session = session_of("(int64[1] a) => (int64[1] y) { y = Add(a, a) }")
    assert run(session, a=ints(2**40)) == ([2**41], False)
    assert run(session, a=ints(21)) == ([42], True)
    assert run(session, a=ints(-(2**63))) == ([0], False)
    (fallback,) = session.fallbacks
    assert (fallback.backend, fallback.count) == ("OpenVino", 2)
    assert "'a' holds values other than -16777215 to 16777215" in fallback.reason


@pytest.mark.parametrize("size", ["2", "n"])
@pytest.mark.parametrize("idle", ["Max(x)", "Cast <to=1> (x)", "CastLike(x, z)"])
def test_a_layer_that_does_nothing_gives_its_input_and_writes_to_no_earlier_one(idle, size):
    text = f"(float[{size}] x) => (float[{size}] y, float[{size}] z) {{ z = Neg(x)  y = {idle} }}"
    session = armnn.Session(model_from(text), ["OpenVino", "CpuRef"])
    inputs = [floats(number, -number) for number in range(4)]
    outputs = [session.run({"x": x})["y"] for x in inputs]
    assert {placed.backend for placed in session.placement} == {"OpenVino"}
    for arrays in (inputs, outputs):
        assert [array.tolist() for array in arrays] == [[n, -n] for n in range(4)]


def test_dynamic_quantization_rounds_a_tie_as_onnx_does():
    text = "(float[3] x) => (uint8[3] y, float s, uint8 z) { y, s, z = DynamicQuantizeLinear(x) }"
    assert run(session_of(text), x=floats(2, -3, -2.5)) == ([255, 0, 26], True)


def test_an_overflow_between_small_inputs_and_a_small_output_is_caught():
    session = session_of("(int64[1] a) => (int64[1] y) { s = Mul(a, a)  y = Div(s, a) }")
    assert run(session, a=ints(4000)) == ([4000], True)
    assert run(session, a=ints(2**16)) == ([2**16], False)  # the square wraps to 0


def test_integer_arithmetic_is_exact_at_every_magnitude():
    text = """(int64[2] a, int64[2] b, int64[2] c) => (int64[2] y, int64[2] r, int64[1] z) {
        p = Mul(a, b)
        d = Sub(p, a)
        y = Div(d, c)
        r = Mod(d, c)
        z = ReduceMax(d)
    }"""
    session = session_of(text)
    number = st.integers(0, 30).flatmap(lambda bits: st.integers(-(2**bits), 2**bits))

    @settings(max_examples=150)
    @given(*[st.tuples(each, each) for each in (number, number, number.filter(bool))])
    def check(a, b, c):
        a, b, c = ints(*a), ints(*b), ints(*c)
        outputs = session.run({"a": a, "b": b, "c": c})
        d = a * b - a
        assert outputs["y"].tolist() == (np.sign(d) * np.sign(c) * (abs(d) // abs(c))).tolist()
        assert outputs["r"].tolist() == (d % c).tolist()
        assert outputs["z"].tolist() == [d.max()]

    check()


def test_a_product_of_sizes_that_the_caller_sees_is_checked():
    session = session_of("(float[n] x) => (int64[1] y) { n = Shape(x)  y = Mul(n, n) }")
    assert run(session, x=np.zeros(100, np.float32)) == ([10_000], True)
    assert run(session, x=np.zeros(2**16, np.float32)) == ([2**32], False)


def test_narrow_integers_wrap():
    session = session_of("(uint8[1] a) => (uint8[1] y) { y = Add(a, a) }")
    assert run(session, a=np.uint8([100])) == ([200], True)
    assert run(session, a=np.uint8([200])) == ([144], False)


def test_a_cast_to_integers_keeps_large_values():
    session = session_of("(float[1] x) => (int64[1] y) { y = Cast<to = 7>(x) }")
    assert run(session, x=floats(-2.5)) == ([-2], True)
    assert run(session, x=floats(2**40)) == ([2**40], False)


@pytest.mark.parametrize("layer", ["Tile(x, repeats)", "LRN <size = 1, bias = 1.5> (x)"])
def test_a_tile_of_open_size_and_an_lrn_with_a_fractional_bias_are_right(layer):
    text = f"(float[5, 1, 1, n] x) => (y) {{ y = {layer} }}"
    model = model_from(text, weights={"repeats": ints(1, 2, 1, 2)})
    inputs = {"x": np.arange(15, dtype=np.float32).reshape(5, 1, 1, 3)}
    actual, expected = (
        armnn.Session(model, listed, verify=False).run(inputs)["y"]
        for listed in (["OpenVino", "CpuRef"], ["CpuRef"])
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_a_slice_to_the_largest_integer_stays_on_the_engine():
    text = "(float[3] x, int64[1] end) => (float[?] y) { y = Slice(x, start, end) }"
    session = session_of(text, start=ints(1))
    assert run(session, x=floats(1, 2, 3), end=ints(2**63 - 1)) == ([2, 3], True)


@pytest.mark.parametrize("size", ["3", "n"])
def test_an_index_out_of_bounds_is_an_error_and_not_zeros(size):
    session = session_of(f"(float[{size}] x, int64[2] i) => (float[2] y) {{ y = Gather(x, i) }}")
    assert run(session, x=floats(1, 2, 3), i=ints(-3, 2)) == ([1, 3], True)
    for index in (3, -4):
        with pytest.raises(armnn.ExecutionError, match="Gather"):
            session.run({"x": floats(1, 2, 3), "i": ints(0, index)})


def test_a_range_that_points_away_from_its_limit_is_empty():
    text = "(int64 a, int64 b) => (int64[?] y) { y = Range(a, b, step) }"
    session = session_of(text, step=np.int64(1))
    assert run(session, a=np.int64(2), b=np.int64(4)) == ([2, 3], True)
    assert run(session, a=np.int64(4), b=np.int64(2)) == ([], True)


def test_a_quotient_is_exact_before_it_is_rounded():
    text = "(float[2] x) => (float[2] y) { q = Div(x, d)  y = Floor(q) }"
    assert run(session_of(text, d=np.float32(41)), x=floats(41, 82)) == ([1, 2], True)


def test_two_random_layers_differ_from_each_other_and_between_sessions():
    text = "(float[9] x) => (y, z) { y = RandomNormalLike(x)  z = RandomNormalLike(x) }"
    inputs = {"x": np.zeros(9, np.float32)}
    draws = [y.tobytes() for _ in range(2) for y in session_of(text).run(inputs).values()]
    assert len(set(draws)) == 4


def test_random_layers_keep_their_distributions():
    text = """(float[n] x) => (y, z) {
        y = RandomNormalLike<mean = 3.0, scale = 2.0>(x)
        z = RandomUniformLike<low = -1.0, high = 5.0>(x)
    }"""
    y, z = session_of(text).run({"x": np.zeros(200_000, np.float32)}).values()
    quantiles = [0.025, 0.1587, 0.5, 0.8413, 0.975]
    np.testing.assert_allclose(np.quantile(y, quantiles), [-0.92, 1, 3, 5, 6.92], atol=0.1)
    np.testing.assert_allclose(np.quantile(z, [0, 0.25, 0.5, 1]), [-1, 0.5, 2, 5], atol=0.1)
    assert abs(np.corrcoef(y, z)[0, 1]) < 0.02


def test_of_equal_values_top_k_gives_the_first():
    text = "(float[40] x) => (int64[20] i) { v, i = TopK(x, k) }"
    x = np.arange(40, dtype=np.float32) % 2
    assert run(session_of(text, k=ints(20)), x=x) == (list(range(1, 40, 2)), True)


@pytest.mark.parametrize(("layers", "x"), [("y = Relu(x)", NAN), ("r = Sqrt(x) y = Relu(r)", -1)])
def test_nan_is_not_lost(layers, x):
    session = session_of(f"(float[1] x) => (float[1] y) {{ {layers} }}")
    assert run(session, x=floats(1)) == ([1], True)
    assert np.isnan(session.run({"x": floats(x)})["y"]).all()


def test_masks_of_infinities_stay_on_the_engine():
    text = "(float[2] x, float[2] mask) => (float[2] y) { s = Add(x, mask)  y = Softmax(s) }"
    assert run(session_of(text), x=floats(1, 2), mask=floats(0, -INF)) == ([1, 0], True)
    text = "(float[2, 2] x) => (float[2] y) { y = ReduceMax<keepdims = 0>(x, axes) }"
    x = np.float32([[-INF, -INF], [-INF, 1]])
    assert run(session_of(text, axes=ints(1)), x=x) == ([-INF, 1], True)


def test_an_empty_cache_is_joined_on_the_engine():
    text = "(float[n] past, float[1] x) => (float[?] y) { y = Concat<axis = 0>(past, x) }"
    assert run(session_of(text), past=floats(), x=floats(7)) == ([7], True)


def test_empty_inputs_that_are_joined_for_another_layer_are_declined_before_the_run():
    text = """(float[n, 1, 1] a, float[k, 1, 1] b) => (y) {
        joined = Concat<axis = 0>(a, b)  y = AveragePool<kernel_shape = [1]>(joined)
    }"""
    session, one = session_of(text), np.ones((1, 1, 1), np.float32)
    assert run(session, a=one[:0], b=one) == ([[[1]]], True)
    assert run(session, a=one[:0], b=one[:0]) == ([], False)
    assert session.fallbacks[0].reason == "'a' is empty"


def test_a_division_by_zero_keeps_its_sign():
    text = "(float[n] x) => (y) { m = Mul(x, minus)  y = Reciprocal(m) }"
    session = session_of(text, minus=np.float32(-2))
    assert run(session, x=floats(1, -2)) == ([-0.5, 0.25], True)
    assert run(session, x=floats(1, 0))[0] == [-0.5, -INF]


def test_a_convolution_of_a_tensor_that_becomes_empty_gives_zeros():
    text = """(float[1, 1, 2] x, int64[1] end) => (float[1, 1, ?] y) {
        part = Slice(x, start, end, axes)
        y = Conv<pads = [1, 1]>(part, w)
    }"""
    session = session_of(text, start=ints(0), axes=ints(2), w=np.float32([[[2]]]))
    x = np.float32([[[3, 4]]])
    assert run(session, x=x, end=ints(1)) == ([[[0, 6, 0]]], True)
    assert run(session, x=x, end=ints(0)) == ([[[0, 0]]], False)


SQUARING_LOOP = """(int64 n, bool go, int64[1] a) => (int64[1] y) {
    y = Loop(n, go, a) <
        body = b (int64 i, bool going, int64[1] old) => (bool on, int64[1] new) {
            on = Identity(going)
            new = If(going) <
                then_branch = t () => (int64[1] square) { square = Mul(old, old) },
                else_branch = e () => (int64[1] same) { same = Identity(old) }
            >
        }
    >
}"""


def test_an_overflow_in_a_branch_in_a_loop_is_caught():
    session = session_of(SQUARING_LOOP)
    assert run(session, n=np.int64(0), go=True, a=ints(2)) == ([2], True)
    assert run(session, n=np.int64(4), go=True, a=ints(2)) == ([2**16], True)
    assert run(session, n=np.int64(5), go=True, a=ints(2)) == ([2**32], False)


def test_an_overflow_in_a_scan_is_caught():
    text = """(int64[1] start, int64[n, 1] x) => (int64[1] y, int64[n, 1] steps) {
        y, steps = Scan(start, x) <
            num_scan_inputs = 1,
            body = b (int64[1] old, int64[1] row) => (int64[1] new, int64[1] step) {
                new = Mul(old, row)
                step = Identity(new)
            }
        >
    }"""
    session = session_of(text)
    assert run(session, start=ints(1), x=ints(2, 3, 4)[:, None]) == ([24], True)
    assert run(session, start=ints(1), x=ints(2**16, 2**16, 3)[:, None]) == ([3 * 2**32], False)


def test_what_would_kill_or_hang_the_process_does_not(pytestconfig):
    script = f"""
import numpy as np
import armnn
from tests.support.models import floats, model_from

def show(text, backends=("OpenVino",), **inputs):
    try:
        print(armnn.Session(model_from(text), backends).run(inputs)["y"].tolist())
    except armnn.ExecutionError:
        print("error")

pad = "(float[2] x, int64[2] p) => (float[?] y) {{ y = Pad(x, p) }}"
show(pad, x=floats(1, 2), p=np.int64([-1, 1]))
show(pad, x=floats(1, 2), p=np.int64([-9, 0]))
show({SQUARING_LOOP!r}, n=np.int64(-1), go=True, a=np.int64([3]))
show(
    '''(float[1, 2, 2, 2] x, bool[1] c) => (float[1, 2, 2, 2] y) {{
        s = MatMul(x, x)  p = Softmax(s)  o = MatMul(p, x)  y = Where(c, o, o)
    }}''',
    ["OpenVino", "CpuRef"], x=np.zeros((1, 2, 2, 2), np.float32), c=np.array([True]),
)
"""
    child = subprocess.run(
        [sys.executable, "-c", script],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert child.returncode == 0, child.stderr
    zeros = str(np.zeros((1, 2, 2, 2)).tolist())
    assert child.stdout.splitlines() == ["[2.0, 0.0]", "error", "[3]", zeros]


@pytest.mark.parametrize("backend", ["OpenVino", "CpuRef"])
def test_updates_of_a_wrong_shape_are_an_error(backend):
    text = "(float[3, m] x, int64[n, 1] i, float[k, l] u) => (y) { y = ScatterND(x, i, u) }"
    session = armnn.Session(model_from(text), backend)
    inputs = {"x": np.zeros((3, 2), np.float32), "i": [[0], [2]]}
    assert session.run({**inputs, "u": [[1, 2], [3, 4]]})["y"].tolist() == [[1, 2], [0, 0], [3, 4]]
    assert not session.fallbacks
    with pytest.raises(armnn.ExecutionError, match="the updates have the shape"):
        session.run({**inputs, "u": [[1], [3]]})


def test_a_prelu_of_one_value_is_not_its_slope():
    model = model_from("(float[1, 1] x, float s) => (y, z) { y = PRelu(x, s) z = Sqrt(x) }")
    session = armnn.Session(model, ["OpenVino", "CpuRef"])
    assert session.run({"x": [[4]], "s": 3})["y"] == 4
