"""Which layers a pattern fits. tests/runtime/test_patterns.py runs them."""

import numpy as np
import pytest

import armnn
from tests.support.layers import layers_of
from tests.support.models import floats, model_from, new_backend

CONSTANTS = {"one": np.float32(1), "half": np.float32(0.5), "root": np.float32(1.4142135)}
GELU = "x * (Erf(x / 2 ** 0.5) + 1) * 0.5"
GELU_LAYERS = "d = Div(a, root)  e = Erf(d)  s = Add(e, one)  m = Mul(a, s)  y = Mul(m, half)"


def declare(text, **keywords):
    return armnn.pattern(text, target=new_backend().id, **keywords)


def match(text, body, *, outputs="", dtype="float", opset=17, weights=None, **keywords):
    model = model_from(
        f"({dtype}[2, 3] a, {dtype}[2, 3] b) => (y {outputs}) {{ {body} }}",
        opset=opset,
        domains=["com.example"],
        weights=CONSTANTS | (weights or {}),
    )
    return declare(text, **keywords).match(layers_of(model)["y"])


def test_a_match_tells_its_layers_and_what_the_names_stand_for():
    found = match(
        "LeakyRelu(x * gain, alpha=slope)", "t = Mul(a, half)  y = LeakyRelu <alpha=0.25> (t)"
    )
    assert [layer.op for layer in found.layers] == ["Mul", "LeakyRelu"]
    assert {name: tensor.name for name, tensor in found.inputs.items()} == {
        "x": "a",
        "gain": "half",
    }
    assert (found.constants, found.attributes) == ({"gain": 0.5}, {"slope": 0.25})
    assert found.output.name == "y"


@pytest.mark.parametrize(
    ("text", "body"),
    [
        (GELU, GELU_LAYERS),
        (GELU, "d = Div(a, root)  e = Erf(d)  s = Add(one, e)  m = Mul(s, a)  y = Mul(half, m)"),
        # The first way to read the Mul binds x and z the wrong way round.
        ("(x * z) - x", "m = Mul(b, a)  y = Sub(m, a)"),
        ("x + z", "y = Add(a, a)"),
        ("r = Relu(x)\nr * r", "r = Relu(a)  y = Mul(r, r)"),
        ("Relu(x) * Relu(x)", "r = Relu(a)  y = Mul(r, r)"),
        ("Relu(x) * Relu(x)", "r = Relu(a)  s = Relu(a)  y = Mul(r, s)"),
        ("-x", "y = Neg(a)"),
        ("Clip(x, None, 1)", "y = Clip(a, , one)"),
        ("Clip(x, 1, None)", "y = Clip(a, one)"),
        ("Softmax(x)", "y = Softmax <axis=-1> (a)"),
        ("Softmax(x, axis=-1)", "y = Softmax(a)"),
        ("LeakyRelu(x, alpha=0.1)", "y = LeakyRelu <alpha=0.1> (a)"),
        ("ReduceMean(x, axes=[-1])", "y = ReduceMean <axes=[-1]> (a)"),
        ("com.example.Twice(x, mode='fast')", 'y = com.example.Twice <mode="fast"> (a)'),
    ],
)
def test_what_fits(text, body):
    assert len(match(text, body).layers) == body.count(" = ")


@pytest.mark.parametrize(
    ("text", "body"),
    [
        (GELU, GELU_LAYERS.replace("Div(a, root)", "Div(root, a)")),
        (GELU, GELU_LAYERS.replace("Mul(a, s)", "Mul(b, s)")),
        (GELU, GELU_LAYERS.replace("Erf", "Tanh")),
        (GELU, GELU_LAYERS.replace("half", "one")),
        (GELU, GELU_LAYERS.replace("one", "b")),
        ("Relu(x) + z", "r = Relu(a)  y = Add(r, r)"),
        ("r = Relu(x)\nr * r", "r = Relu(a)  s = Relu(a)  y = Mul(r, s)"),
        ("Clip(x, low)", "y = Clip(a, half, one)"),
        ("Clip(x, low, high)", "y = Clip(a, half)"),
        ("Max(x, z)", "y = Max(a, b, b)"),
        ("Softmax(x)", "y = Softmax <axis=0> (a)"),
        ("Softmax(x, axis=0)", "y = Softmax(a)"),
        ("ReduceMean(x)", "y = ReduceMean <axes=[-1]> (a)"),
        ("ReduceMean(x, axes=[-1])", "y = ReduceMean(a)"),
        ("Elu(Elu(x, alpha=k), alpha=k)", "t = Elu <alpha=2.0> (a)  y = Elu(t)"),
        ("Dropout(x)", "y, mask = Dropout(a)"),
        ("Relu(x)", "y = com.example.Relu(a)"),
    ],
)
def test_what_does_not_fit(text, body):
    assert match(text, body) is None


@pytest.mark.parametrize("inner", "desm")
def test_no_inner_value_may_be_needed_elsewhere(inner):
    assert match(GELU, GELU_LAYERS, outputs=f", {inner}") is None
    assert match(GELU, f"{GELU_LAYERS}  n = Neg({inner})", outputs=", n") is None
    branch = f"g () => (r) {{ r = Neg({inner}) }}"
    other = "h () => (o) { o = Neg(a) }"
    body = f"{GELU_LAYERS}  n = If <then_branch={branch}, else_branch={other}> (yes)"
    assert match(GELU, body, outputs=", n", weights={"yes": np.True_}) is None


@pytest.mark.parametrize(
    ("constant", "keywords", "fits"),
    [
        (np.float32(1.41421), {}, True),
        (np.float32(1.414), {}, False),
        (np.float32(1.414), {"rtol": 1e-3}, True),
        (np.float32(np.nan), {}, False),
        (np.float16(2**0.5), {"dtype": "float16"}, True),
        (np.float16(1.416), {"dtype": "float16"}, False),
        (np.int32(1), {"dtype": "int32", "rtol": 0.5}, False),
        (np.full((1, 1), 2**0.5, np.float32), {}, True),
        (np.full((1, 1, 1), 2**0.5, np.float32), {}, False),  # the result gains a dimension
        (floats(2**0.5, 2**0.5, 1), {}, False),
    ],
)
def test_constants_within_a_tolerance(constant, keywords, fits):
    found = match("x / 2 ** 0.5", "y = Div(a, c)", weights={"c": constant}, **keywords)
    assert (found is not None) == fits


def test_a_number_that_a_narrow_type_cannot_hold_is_not_its_zero():
    weights = {"c": np.float16(0)}
    assert match("x + 1e-12", "y = Add(a, c)", dtype="float16", weights=weights) is None


def test_limits():
    softmax = ("Softmax(x, axis=0)", "y = Softmax <axis=0> (a)")
    assert match(*softmax, dtypes=["float32"])
    assert match(*softmax, dtypes=["float64"]) is None
    assert match(*softmax, opsets=range(18, 20)) is None
    assert match(*softmax, supports=lambda found: None)
    assert match(*softmax, supports=lambda found: f"{found.output} is too small") is None
    assert match("ReduceMean(x)", "y = ReduceMean(a)", opset=18) is None  # its meaning changed
    assert match("ReduceMean(x)", "y = ReduceMean(a)", opset=18, opsets=range(18, 19))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "last line must be an expression with an operator"),
        ("x", "last line must be an expression with an operator"),
        ("Relu(x", "never closed"),
        ("x % 2", "`x % 2` is no operator"),
        ("x + 1 / 0", "division by zero"),
        ("Relu(x)\nNeg(x)", "must be `name = expression`"),
        ("r = Relu(x)\nNeg(x)", "does not depend on its Relu"),
        ("x = Relu(x)\nNeg(x)", "'x' names two values"),
        ("Elu(x, alpha=x)", "both a value and an attribute"),
        ("Elu(x, alpha=f(1))", "no plain constant"),
        ("Elu(x, **more)", "must be named"),
    ],
)
def test_a_text_that_is_no_pattern(text, cause):
    with pytest.raises(armnn.InvalidArgumentError, match=cause):
        declare(text)


def test_a_kernel_must_fit_its_pattern():
    with pytest.raises(armnn.InvalidArgumentError, match="needs a parameter 'z'"):
        declare("x + z")(lambda x: x)
    with pytest.raises(armnn.InvalidArgumentError, match="has no 'layer'"):
        declare("-x")(lambda x, *, layer: x)
    with pytest.raises(armnn.InvalidArgumentError, match="as text"):
        armnn.pattern(lambda x: -x, target="Foo")
