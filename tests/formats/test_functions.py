"""A model's own functions are inlined, whatever names, attributes and opsets they have."""

import sys

import numpy as np
import pytest
from onnx import helper, numpy_helper

import armnn
from tests.support.models import floats, model_from
from tests.support.node_suite import find_difference
from tests.support.one_layer import unoptimized_outputs

X = floats(1, -2, 3, 5).reshape(2, 2)


def calling(layers, *functions, opset=17, function_opset=17):
    header = f'<domain: "own", opset_import: ["" : {function_opset}, "own" : 1]>'
    text = f"(float[2, 2] x, bool c) => (float[] y) {{ {layers} }}"
    text += "".join(f" {header} {function}" for function in functions)
    return model_from(text, opset=opset, domains=["own"])


def answer(model):
    return armnn.Session(model, "CpuRef").run({"x": X, "c": True})["y"]


BRANCHES = """then_branch = first () => (float[] t) {{ {} }},
    else_branch = second () => (float[] e) {{ e = Constant <value_float = 0.0> () }}"""
LEAKY = "Leaky <slope> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"


@pytest.mark.parametrize(
    ("layers", "functions", "expected"),
    [
        ("t = Neg(x)  y = own.F(t)", ["F (y) => (x) { t = Abs(y)  x = Add(t, y) }"], abs(X) - X),
        ("a = own.F(x)  y = own.F(a)", ["F (a) => (b) { t = Add(a, a)  b = Neg(t) }"], 4 * X),
        ("y = own.F(x)", ["F (a) => (a) { unused = Neg(a) }"], X),
        ("p, q = own.F(x)  y = Add(p, q)", ["F (a) => (b, b) { b = Neg(a) }"], -2 * X),
        ('"", y = own.F(x)', ["F (a) => (b, c) { b = Neg(a)  c = Mul(b, a) }"], -X * X),
        ("y = own.F(x)", ["F (a, low) => (b) { b = Clip(a, low) }"], X),
        ("y = own.Leaky <slope = 2.0> (x)", [LEAKY], np.where(X < 0, 2 * X, X)),
        ("y = own.Leaky(x)", [LEAKY], np.where(X < 0, 0.01 * X, X)),
        (
            "y = own.F(x)",
            [LEAKY, "F <k: float = 3.0> (a) => (b) { b = own.Leaky <slope: float = @k> (a) }"],
            np.where(X < 0, 3 * X, X),
        ),
        (
            f"y = If(c) <{BRANCHES.format('n = Neg(x)  t = own.F(n)')}>",
            ["F (a) => (b) { n = Abs(a)  x = Mul(n, a)  b = Add(x, a) }"],
            -abs(X) * X - X,
        ),
        (
            """n = Neg(x)
            y = own.F <chosen = given () => (float[] r) { r = Add(n, x) }> (x, c)""",
            [
                """F <chosen> (x, c) => (b) { n = Abs(x)
                b = If(c) <then_branch: graph = @chosen, else_branch: graph = @chosen> }"""
            ],
            0 * X,
        ),
    ],
    ids=[
        "the caller's names",
        "called twice",
        "returns its input",
        "returns a value twice",
        "an output left out",
        "an input left out",
        "an attribute",
        "an attribute left out",
        "a default that is passed on",
        "called in a branch",
        "a graph as an attribute",
    ],
)
def test_a_call_computes_what_its_function_does(layers, functions, expected):
    np.testing.assert_allclose(answer(calling(layers, *functions)), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("layer", "old", "new"),
    [
        ("b = ReduceMean <axes = [1]> (a)", 17, 18),
        ("b, rest = Split <axis = 1> (a)", 13, 21),
        ("b = Softmax <axis = 0> (a)", 11, 17),
        ("t = Unsqueeze <axes = [0]> (a)  b = ReduceSum <axes = [2]> (t)", 11, 20),
        ("b = Clip <min = 0.0, max = 2.0> (a)", 9, 13),
    ],
)
def test_each_part_keeps_the_meaning_of_its_own_opset(layer, old, new):
    pytest.importorskip("onnxruntime")  # the newest Python has none
    alone = model_from(f"(float[2, 2] a) => (float[] b) {{ {layer} }}", opset=old)
    (expected,) = unoptimized_outputs(alone, {"a": X})
    old_function = calling(
        "y = own.F(x)", f"F (a) => (b) {{ {layer} }}", opset=new, function_opset=old
    )
    old_caller = calling(
        f"a = own.F(x)  {layer}  y = own.F(b)",
        "F (a) => (b) { b = Identity(a) }",
        opset=old,
        function_opset=new,
    )
    for model in (old_function, old_caller):
        assert find_difference(answer(model), expected, 1e-6, 0) is None


def test_a_function_may_use_a_domain_that_the_model_does_not_name():
    model = calling("y = own.F(x)", "F (a) => (b) { b = ai.onnx.ml.Binarizer(a) }")
    model.functions[0].opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    assert answer(model).tolist() == (X > 0).tolist()


def test_a_function_cannot_read_the_callers_values():
    with pytest.raises(armnn.ModelError, match="function 'F' that reads 'x'"):
        armnn.load_model(calling("y = own.F(x)", "F (a) => (b) { b = Add(a, x) }"))


def doubling(depth, innermost):
    passed = "<k: tensor = @k>"
    return calling(
        f"y = own.F{depth} <k = float {{1}}> (x)",
        f"F0 <k> (a) => (b) {{ {innermost} }}",
        *(
            f"F{n + 1} <k> (a) => (b) {{ t = own.F{n} {passed} (a)  b = own.F{n} {passed} (t) }}"
            for n in range(depth)
        ),
    )


@pytest.mark.parametrize("value", ["= float {1}", ": tensor = @k"], ids=["own", "passed"])
def test_functions_that_would_copy_a_constant_into_gigabytes_are_refused(value):
    def with_depth(depth):
        model = doubling(depth, f"w = Constant <value {value}> ()  b = Add(a, w)")
        holder = model.graph.node[0] if "@" in value else model.functions[0].node[0]
        holder.attribute[0].t.CopyFrom(numpy_helper.from_array(np.ones((2**16, 2, 2), np.float32)))
        return model

    assert answer(with_depth(2))[0].tolist() == (X + 4).tolist()
    with pytest.raises(armnn.ModelError, match=r"too large.* would copy 4,29\d,\d{3},\d{3} bytes"):
        armnn.load_model(with_depth(12))


def test_the_work_to_inline_grows_like_the_layers():
    def lines_run(depth):
        model, count = doubling(depth, "[same] b = Abs(a)"), 0

        def trace(frame, event, argument):
            nonlocal count
            count += 1
            return trace

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            armnn.load_model(model)
        finally:
            sys.settrace(previous)
        return count

    lines_run(1)
    assert lines_run(10) < 9 * lines_run(7)
