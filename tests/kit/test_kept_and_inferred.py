"""The kit's rules on kept tensors and on `infer`, and what it says of a backend's layers."""

import numpy as np
import pytest

import armnn
from armnn.testing import Case
from armnn.testing.api_usage import advise_on_api_version
from tests.support.models import floats, model_from


class Device(armnn.ArrayBackend):
    """Its memory is its own, so that only a kept tensor shows a write to an input."""

    id = "Device"
    default_options = {"faults": ()}  # noqa: RUF012

    def from_numpy(self, array):
        return Stored(array.copy())

    def to_numpy(self, tensor):
        return tensor.values


class Stored:
    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype


@armnn.operation("Neg", target="Device", dtypes=["float32"])
def negate(x, *, backend):
    in_place = "in place" in backend.options["faults"]
    return Stored(np.negative(x.values, out=x.values if in_place else None))


TYPES = {
    "right": ("float32", ["n", None]),
    "size": ("float32", ["n", 3]),
    "symbol": ("float32", [None, "n"]),
    "rank": ("float32", ["n"]),
    "type": ("int32", None),
}


@armnn.operation(
    "Twice", domain="acme", target="Device", infer=lambda layer: [TYPES[layer.attributes["says"]]]
)
def twice(x, *, says):
    return Stored(2 * x.values)


def check_case(check, text, inputs, expected=None, faults=()):
    cases = [Case(model_from(text, domains=["acme"]), inputs, expected)]
    return check(Device, *faults, cases=cases, operators=[], in_foreground=True)


@pytest.mark.parametrize("faults", [(), ("in place",)])
def test_a_backend_that_overwrites_a_kept_tensor_fails(check, faults):
    text = "(float[2] x) => (float[2] y) { y = Neg(x) }"
    report = check_case(check, text, {"x": floats(1, 2)}, faults=faults)
    assert [failure.rule for failure in report.failures] == ["kept tensors unchanged"] * len(faults)


@pytest.mark.parametrize("says", TYPES)
@pytest.mark.parametrize("last", ["y = {}", "t = {}  y = Identity(t)"], ids=["declared", "inner"])
def test_a_wrong_infer_fails(check, says, last):
    layers = last.format(f'acme.Twice <says="{says}"> (x)')
    text = f"(float[n, 2] x) => (float[n, 2] y) {{ {layers} }}"
    report = check_case(check, text, {"x": [[1, 2]]}, {"y": [[2, 4]]})
    assert [failure.rule for failure in report.failures] == ["inferred types"] * (says != "right")


def test_a_layer_in_a_body_is_not_taken_for_its_namesake(check):
    text = """(float16[2] h, float[2] x, bool c) => (float16[2] z, float[2] y) {
        z = Neg(h)
        y = If(c) <then_branch = t () => (float[2] a) { a = Neg(x) },
                   else_branch = e () => (float[2] b) { b = Abs(x) }> }"""
    report = check_case(check, text, {"h": [1, 2], "x": [1, 2], "c": True})
    assert [row[:2] for row in map(tuple, report.capability_rows())] == [("Neg", "float32")]


@pytest.mark.parametrize(
    ("source", "declared", "needed"),
    [
        ("class B(armnn.CompilerBackend): pass", (1, 0), "1.1"),
        ("class B(armnn.CompilerBackend): pass", (1, 1), None),
        ("class B(armnn.Backend, declines_runs=False): pass", (1, 0), "1.1"),
        ("from armnn import ArrayBackend, pattern", (1, 0), "1.2"),
        ("armnn.operation('A', infer=f)", (1, 1), "1.2"),
        ("if armnn.BACKEND_API_VERSION >= (1, 2): armnn.operation('A', infer=f)", (1, 1), None),
        ("try: from armnn import ArrayBackend\nexcept ImportError: pass", (1, 0), None),
    ],
)
def test_names_that_are_newer_than_the_declared_api(
    source, declared, needed, tmp_path, monkeypatch
):
    (tmp_path / "vendor_package").mkdir()
    (tmp_path / "vendor_package" / "__init__.py").touch()
    (tmp_path / "vendor_package" / "backend.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    advice = list(advise_on_api_version("vendor_package", declared))
    assert [f"it needs {needed}." in text for text in advice] == [True] * bool(needed)
