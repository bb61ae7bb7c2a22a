from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armnn
from tests.support.models import floats, model_from
from tests.support.node_suite import find_difference
from tests.support.real_models import onnxruntime_outputs

DOUBLING = """
(int64 limit, bool go, float[2] x, float[2] step) => (float[2] last, float[N, 2] all) {
    last, all = Loop(LIMIT, GO, x) <body = b (int64 i, bool going, float[2] v)
            => (bool more, float[2] next, float[2] seen) <float bound = {40}> {
        twice = Add(v, v)
        next = Add(twice, step)
        seen = Identity(v)
        top = ReduceMax <keepdims = 0> (next)
        more = Less(top, bound)
    }>
}"""

NESTED = """
(int64 limit, float[1, 2, 2] x) => (float[1, 2, 2] y) <int64 one = {1}> {
    outer = Neg(x)
    y = Loop(limit, "", x) <body = b (int64 i, bool going, float[1, 2, 2] v)
            => (bool more, float[1, 2, 2] next) {
        more = Identity(going)
        is_second = Equal(i, one)
        next = If(is_second) <
            then_branch = t () => (float[1, 2, 2] a) { a = Softmax(v) },
            else_branch = e () => (float[1, 2, 2] b) { b = Add(v, outer) }
        >
    }>
}"""


@pytest.fixture
def agree(run):
    def check(model, **inputs):
        inputs = {name: np.asarray(value) for name, value in inputs.items()}
        expected = list(onnxruntime_outputs(model, inputs).values())
        assert find_difference(run(model, **inputs), expected, 1e-5, 1e-6) is None

    return check


@pytest.mark.parametrize("ends", [("limit", "go"), ('""', "go"), ("limit", '""')])
@pytest.mark.parametrize(("limit", "go"), [(2, True), (99, True), (0, True), (2, False)])
def test_a_loop_ends_by_its_count_or_its_condition(agree, ends, limit, go):
    model = model_from(DOUBLING.replace("LIMIT", ends[0]).replace("GO", ends[1]))
    agree(model, limit=limit, go=go, x=floats(1, 2), step=floats(0, 1))


@pytest.mark.parametrize("opset", [11, 17, 21])
def test_nested_bodies_read_outer_values_and_keep_their_opsets_meaning(agree, opset):
    agree(model_from(NESTED, opset=opset), limit=3, x=floats(1, 2, 3, 5).reshape(1, 2, 2))


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize(
    "layout",
    [
        "scan_input_directions = [1]",
        "scan_output_directions = [1]",
        "scan_input_axes = [-1], scan_output_axes = [1]",
    ],
)
def test_a_scan_follows_its_axes_and_directions(agree, opset, layout):
    text = f"""(float[3] start, float[3, 3] x) => (float[3] total, float[3, 3] sums) {{
        total, sums = Scan(start, x) <num_scan_inputs = 1, {layout},
            body = b (float[3] s, float[3] row) => (float[3] next, float[3] out) {{
                next = Add(s, row)
                out = Mul(next, start)
            }}>
    }}"""
    x = np.arange(9, dtype=np.float32).reshape(3, 3)
    agree(model_from(text, opset=opset), start=floats(1, 2, 3), x=x)


@pytest.mark.parametrize("direction", [0, 1])
def test_the_scan_of_opset_8_has_a_batch_and_lengths(agree, direction):
    text = f"""(int64[2] lengths, float[2, 1] start, float[2, 3, 1] x)
            => (float[2, 1] total, float[2, 3, 1] sums) {{
        total, sums = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [{direction}],
            body = b (float[1] s, float[1] row) => (float[1] next, float[1] out) {{
                next = Add(s, row)
                out = Identity(next)
            }}>
    }}"""
    x = np.arange(6, dtype=np.float32).reshape(2, 3, 1)
    agree(model_from(text, opset=8), lengths=[3, 2], start=floats(10, 20)[:, None], x=x)


def test_a_loop_carries_a_sequence(agree):
    text = """(int64 n) => (seq(int64) items) {
        none = SequenceEmpty <dtype = 7> ()
        items = Loop(n, "", none) <body = b (int64 i, bool going, seq(int64) s)
                => (bool more, seq(int64) longer) {
            more = Identity(going)
            longer = SequenceInsert(s, i, i)
        }>
    }"""
    agree(model_from(text), n=3)


def test_a_loop_may_count_in_a_vector(agree):
    text = """(int64 n) => (int64[N, 1] numbers) {
        numbers = Loop(n, "") <body = b (int64[1] i, bool[1] going)
                => (bool[1] more, int64[1] out) {
            more = Identity(going)
            out = Identity(i)
        }>
    }"""
    agree(model_from(text), n=3)


def test_threads_share_a_loop(open_session):
    session = open_session(model_from(DOUBLING.replace("LIMIT", "limit").replace("GO", "go")))

    def count_down(start):
        inputs = {"limit": 20, "go": True, "x": [-start, -start], "step": [0, 0]}
        return session.run(inputs)["last"][0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count_down, range(40))) == [-start * 2**20 for start in range(40)]


def branching(then_layer):
    text = f"""(bool c, float[2] x, int64 i) => (float y) {{
        y = If(c) <then_branch = t () => (float a) {{ [inner] a = {then_layer} }},
                   else_branch = e () => (float b) {{ b = Gather(x, i) }}>
    }}"""
    return model_from(text, domains=["custom"])


def test_a_refusal_names_the_layer_in_the_body(open_session):
    with pytest.raises(armnn.UnsupportedLayerError, match=r"'inner' \(Odd\) in its then_branch"):
        open_session(branching("custom.Odd(x)"))


def test_a_failure_names_the_layer_in_the_body(run):
    with pytest.raises(armnn.ExecutionError, match=r"'inner' \(Gather\).*index 7"):
        run(branching("Gather(x, i)"), c=True, x=floats(1, 2), i=7)


def test_a_scans_state_must_keep_its_shape(run):
    text = """(float[N] first, float[T, K] rows) => (float[] last) {
        last = Scan(first, rows) <num_scan_inputs = 1,
            body = step (float[] old, float[] row) => (float[] new) { new = Add(old, row) }> }"""
    with pytest.raises(armnn.ExecutionError, match=r"changes its shape from \(1,\) to \(3,\)"):
        run(model_from(text), first=[1], rows=np.ones((2, 3)))
