"""Inputs as people pass them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armnn
from tests.support.models import floats, model_from


def echo(dtype, value):
    model = model_from(f"({dtype}[N] x) => ({dtype}[N] y) {{ y = Identity(x) }}")
    with armnn.Session(model, "CpuRef") as session:
        return session.run({"x": value})["y"]


class OnlyDlpack:
    def __dlpack__(self, **keywords):
        return floats(1, 2).__dlpack__(**keywords)

    def __dlpack_device__(self):
        return floats().__dlpack_device__()


class OnlyArray:
    def __array__(self, dtype=None, copy=None):
        return np.array([1.0, 2.0])


ONE_AND_TWO = {
    "list": [1, 2],
    "tuple": (1.0, 2.0),
    "float64": np.array([1.0, 2.0]),
    "strided": floats(2, 0, 1)[::-2],
    "read-only": np.frombuffer(floats(1, 2).tobytes(), np.float32),
    "unaligned": np.frombuffer(b"\0" + floats(1, 2).tobytes(), np.float32, offset=1),
    "big-endian": np.array([1, 2], ">f4"),
    "dlpack": OnlyDlpack(),
    "array": OnlyArray(),
}


def test_every_usual_form_works_on_every_backend(each_backend):
    model = model_from("(float[N] x, float k) => (float[N] y) { y = Add(x, k) }")
    with armnn.Session(model, each_backend) as session:
        for form, value in ONE_AND_TWO.items():
            result = session.run({"x": value, "k": 0.5})["y"]
            assert (result.dtype, result.tolist()) == (np.float32, [1.5, 2.5]), form


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("int64", [1.0, -(2.0**53)]),
        ("uint64", [2**64 - 1]),
        ("bool", [0, 1]),
        ("float", [np.inf, 0.5]),
        ("float", [2**100]),
        ("string", ["é", ""]),
        ("string", np.array(["a"])),
        ("int32", []),
    ],
)
def test_a_conversion_that_keeps_the_meaning_is_made(dtype, value):
    assert echo(dtype, value).tolist() == list(value)


@pytest.mark.parametrize(
    ("dtype", "value", "got"),
    [
        ("int64", [1.5], "1.5"),
        ("int64", [np.nan], "nan"),
        ("int64", [2**63], str(2**63)),
        ("int64", [2.0**63], r"9.2.*e\+18"),
        ("int64", [2**70], "Overflow"),
        ("uint8", [256], "256"),
        ("uint64", [-1], "-1"),
        ("bool", [2], "2"),
        ("float", [1e39], r"1e\+39"),
        ("float16", [70000], "70000"),
        ("float", [1j], "imaginary"),
        ("float", ["1"], "no numbers"),
        ("float", [None], "None"),
        ("float", [[1], [2, 3]], "no array"),
        ("float", np.ma.array([1.0], mask=[True]), "masked"),
        ("string", [1], "no str"),
        ("float", [[1.0]], r"the shape \[1, 1\]"),
    ],
)
def test_a_conversion_that_changes_the_meaning_is_refused(dtype, value, got):
    with pytest.raises(armnn.InvalidArgumentError, match=rf"'x': expected \w+ \[N\], got .*{got}"):
        echo(dtype, value)


@given(st.sampled_from(["int8", "uint8", "int32", "int64", "uint64"]), st.integers() | st.floats())
def test_an_integer_input_is_exact_or_refused(dtype, number):
    limits = np.iinfo(dtype)
    if limits.min <= number <= limits.max and number == int(number):
        assert echo(dtype, [number]).tolist() == [number]
    else:
        with pytest.raises(armnn.InvalidArgumentError):
            echo(dtype, [number])


@pytest.mark.parametrize(
    ("inputs", "complaint"),
    [
        ({"a": [1]}, r"Expected the inputs \['a', 'b'\], got \['a'\]: missing \['b'\]"),
        ({"a": [1], "B": [1]}, r"missing \['b'\]; unknown \['B'\]"),
        ({"a": [1], "b": [1], "c": [1]}, r"unknown \['c'\]"),
        ([[1], [1]], "Expected a dict.*got list"),
        ({"a": [1, 2], "b": [1]}, r"'b': expected 2 for the dimension 'N', as in 'a'.*\[1\]"),
    ],
)
def test_wrong_names_and_sizes_say_what_was_expected(inputs, complaint):
    model = model_from("(float[N] a, float[N] b) => (float[N] y) { y = Add(a, b) }")
    with (
        armnn.Session(model, "CpuRef") as session,
        pytest.raises(armnn.InvalidArgumentError, match=complaint),
    ):
        session.run(inputs)


def test_a_sequence_is_a_list_of_converted_arrays():
    model = model_from(
        "(seq(float[N]) xs) => (float[M] y) { y = ConcatFromSequence <axis=0> (xs) }"
    )
    with armnn.Session(model, "CpuRef") as session:
        assert session.run({"xs": [[1], [2, 3]]})["y"].tolist() == [1, 2, 3]
