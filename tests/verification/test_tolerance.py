import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armnn.reference.comparison.tolerance import Judge
from tests.support.models import floats


def difference(operator, actual, expected, *inputs):
    return Judge([operator], inputs).find_difference(np.asarray(actual), np.asarray(expected))


@given(st.integers(0, 1000), st.integers(1, 2000), st.sampled_from([1e-6, 1, 1e6]))
def test_the_order_of_a_sum_is_no_fault_but_a_lost_term_is(seed, length, scale):
    random = np.random.default_rng(seed)
    terms = (random.uniform(0.5, 1, length) * random.choice([-1, 1], length) * scale).astype("f")
    exact = terms.sum(dtype=np.float64).astype("f")
    assert difference("ReduceSum", terms.cumsum()[-1], exact, terms) is None
    assert difference("ReduceSum", terms[1:].sum(), exact, terms)


@pytest.mark.parametrize(("dtype", "narrower"), [("f8", "f4"), ("f4", "f2")])
def test_computing_in_a_narrower_type_is_a_fault(dtype, narrower):
    exact = np.exp(np.linspace(-1, 1, 50, dtype=dtype))
    assert difference("Exp", np.nextafter(exact, 9), exact) is None
    assert difference("Exp", exact.astype(narrower).astype(dtype), exact)


def test_moved_values_and_integers_must_be_exact():
    assert difference("Transpose", np.nextafter(floats(1), 2), floats(1))
    assert difference("Add", [2**53], [2**53 + 1])


def test_nan_and_infinity_match_only_themselves():
    assert difference("Add", floats(np.nan, np.inf, -0.0), floats(np.nan, np.inf, 0)) is None
    assert difference("MatMul", floats(np.nan), floats(1))
    assert difference("MatMul", floats(1), floats(np.inf))


def test_an_attention_mask_hides_no_error():
    assert difference("Sum", floats(-3e38, -3e38, 1.1, 2), floats(-3e38, -3e38, 1, 2))


def test_a_huge_constant_hides_no_error_of_a_subgraph():
    judge = Judge(["Mul", "MatMul", "Softmax"], [floats(1, 2), floats(-3e38)])
    assert judge.find_difference(floats(0.5, 0.5), floats(0.501, 0.499))


def test_only_a_few_quantized_values_may_be_one_step_off():
    expected = np.zeros(200, np.int8)
    assert difference("QuantizeLinear", expected + (np.arange(200) < 2), expected) is None
    assert difference("QuantizeLinear", expected + (np.arange(200) < 9), expected)
    assert difference("Add", expected + (np.arange(200) < 1), expected)


def test_a_difference_says_where_and_how_much():
    assert difference("Add", floats(1, 2.5), floats(1, 2)) == (
        "differs in 1 of 2 elements, by up to 0.5: at [1] it is 2.5, not 2.0"
    )


def test_the_inputs_are_read_at_most_once_and_not_at_all_for_a_right_answer():
    reads = []

    class Weights(np.ndarray):
        def reshape(self, *shape):
            reads.append(shape)
            return np.asarray(self).reshape(*shape)

    judge = Judge(["MatMul"] * 2, [np.ones((99, 99), "f").view(Weights)])
    assert judge.find_difference(floats(1e-7, 2), floats(0, 2)) is None
    assert not reads
    assert all(judge.find_difference(floats(0.1, 2), floats(0, 2)) for _ in range(3))
    assert len(reads) == 1


def test_the_values_of_a_map_have_the_tolerance_of_float32():
    judge = Judge(["LinearClassifier", "ZipMap"], [])
    assert judge.find_difference([{"a": 0.3000001, "b": 0.7}], [{"b": 0.7, "a": 0.3}]) is None
    assert judge.find_difference([{"a": 0.31, "b": 0.7}], [{"a": 0.3, "b": 0.7}])
    assert judge.find_difference([{"a": 0.3}], [{"b": 0.3}])
