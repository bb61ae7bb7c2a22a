"""What engines get after conversion must mean what the file did."""

import numpy as np
import onnx
import pytest

import armnn
from armnn.compile.formats.convert import convert_to_baseline
from armnn.testing.generation import RandomLayer
from armnn.testing.generation.recipes import defining_opsets
from tests.reference.test_random_layers import expected_outputs
from tests.support.models import floats, model_from
from tests.support.node_suite import find_difference
from tests.support.real_models import onnxruntime_outputs

REDEFINED = [
    "BatchNormalization",
    "Clip",
    "Dropout",
    "Hardmax",
    "LogSoftmax",
    "Pad",
    "ReduceSum",
    "Resize",
    "RoiAlign",
    "Scatter",
    "Slice",
    "Softmax",
    "Split",
    "Squeeze",
    "TopK",
    "Unsqueeze",
    "Upsample",
]


def opset_of(model):
    return model.opset_import[0].version


@pytest.mark.parametrize("op", REDEFINED)
def test_onnxruntime_computes_the_same_before_and_after(op):
    compared = 0
    for opset in sorted({7, 9, 10, 12}.intersection(defining_opsets(op))):
        for number in range(5):
            case = RandomLayer(op, 0, number, opset=opset).build()
            converted = convert_to_baseline(case.model)
            before = expected_outputs(case.model, case.inputs)
            if before is not None and opset_of(converted) == 17:
                after = expected_outputs(converted, case.inputs)
                assert find_difference(after, before, 1e-3, 1e-6) is None, case
                compared += 1
    assert compared


@pytest.mark.parametrize(
    ("layers", "new_opset"),
    [
        (
            """a = ReduceSum <axes = [0]> (x)  b = ReduceSum <axes = [0]> (a)
            y = If(c) <else_branch = e () => (float[] r) { r = Relu(b) },
                then_branch = t () => (float[] t4) {
                    t1 = ReduceSum <axes = [0]> (b)  t2 = ReduceSum <axes = [0]> (t1)
                    t3 = ReduceSum <axes = [0]> (t2)  t4 = ReduceSum <axes = [0]> (t3)
                }>""",
            17,
        ),
        (
            """s = Softmax(x)
            y = If(c) <then_branch = t () => (float[] n) { n = Neg(s) },
                       else_branch = e () => (float[] r) { r = Relu(s) }>""",
            9,
        ),
        (
            """s = Upsample(x, twos)
            y = If(c) <then_branch = t () => (float[] n) { n = Neg(s) },
                       else_branch = e () => (float[] r) { r = Relu(s) }>""",
            17,
        ),
        ("y_intermediate = Relu(x)  s = Neg(y_intermediate)  y = Softmax(s)", 9),
        ("y, unused = Dropout(x)", 17),
    ],
    ids=[
        "new values in a body",
        "captured Softmax",
        "captured Upsample",
        "a name is taken",
        "an unused mask",
    ],
)
def test_the_values_that_conversion_adds_are_told_apart(run, layers, new_opset):
    text = f"(float[2, 3, 2] x, bool c) => (float[] y) {{ {layers} }}"
    model = model_from(text, opset=9, weights={"twos": floats(2, 2, 2)})
    inputs = {"x": np.arange(12, dtype=np.float32).reshape(2, 3, 2), "c": np.array(True)}
    converted, expected = convert_to_baseline(model), onnxruntime_outputs(model, inputs)["y"]
    assert opset_of(converted) == new_opset
    np.testing.assert_allclose(onnxruntime_outputs(converted, inputs)["y"], expected, rtol=1e-5)
    np.testing.assert_allclose(run(model, **inputs)[0], expected, rtol=1e-5)


def test_the_mask_of_an_old_dropout_has_the_datas_type(run):
    model = model_from(
        "(float[2] x) => (float[2] z) { y, mask = Dropout(x) z = Add(y, mask) }", opset=9
    )
    assert run(model, x=floats(1, 2))[0].tolist() == [2, 3]


def resize_10(scale):
    text = f"(float[4] x) => (float[N] y) <float[1] s = {{{scale}}}> {{ y = Resize(x, s) }}"
    return model_from(text, opset=10)


def test_a_resize_that_enlarges_is_converted_and_one_that_shrinks_is_not(run):
    assert opset_of(convert_to_baseline(resize_10(2))) == 17
    assert opset_of(convert_to_baseline(resize_10(0.6))) == 10
    assert run(resize_10(0.6), x=floats(1, 2, 3, 4))[0].tolist() == [1, 3]


def test_an_old_softmax_takes_an_empty_tensor(run):
    model = model_from("(float[A, B, C] x) => (float[A, B, C] y) { y = Softmax(x) }", opset=11)
    assert run(model, x=np.zeros((2, 3, 0), np.float32))[0].shape == (2, 3, 0)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize(("axis", "is_last"), [(2, True), (-1, True), (1, False), (-2, False)])
def test_an_old_softmax_is_flattened_only_where_that_matters(open_session, op, axis, is_last):
    # At opset 11, inference cannot tell the rank that a computed shape gives.
    layers = f"s = Shape(x)  r = Reshape(x, s)  y = {op} <axis = {axis}> (r)"
    model = model_from(f"(float[A, B, C] x) => (float[] y) {{ {layers} }}", opset=11)
    inputs = {"x": np.random.default_rng(0).standard_normal((2, 3, 4), np.float32)}
    session = open_session(model)
    assert ([placed.op for placed in session.placement] == ["Shape", "Reshape", op]) == is_last
    expected = onnxruntime_outputs(model, inputs)["y"]
    np.testing.assert_allclose(session.run(inputs)["y"], expected, rtol=1e-5)


def test_old_softmax_layers_in_a_row_and_in_a_body_lose_their_flattening(run):
    layers = """s = Shape(x)  r = Reshape(x, s)  a = Softmax(r)  b = LogSoftmax(a)  n = Neg(b)
        y = If(c) <then_branch = t () => (float[] t2) { t1 = Neg(n)  t2 = Softmax(t1) },
                   else_branch = e () => (float[] e1) { e1 = Relu(n) }>"""
    model = model_from(f"(float[A, B] x, bool c) => (float[] y) {{ {layers} }}", opset=11)
    converted = convert_to_baseline(model)
    assert opset_of(converted) == 17
    assert "Flatten" not in onnx.printer.to_text(converted)
    inputs = {"x": floats(1, 2, 3, 5).reshape(2, 2), "c": np.array(True)}
    expected = onnxruntime_outputs(model, inputs)["y"]
    np.testing.assert_allclose(run(model, **inputs)[0], expected, rtol=1e-5)


def test_a_replaced_layer_keeps_its_name(open_session):
    text = "(float[2] x) => (float[4] y) { [grow] a = Upsample <scales = [2.0]> (x) y = Neg(a) }"
    placement, _ = open_session(model_from(text, opset=7)).placement
    assert (placement.layer, placement.op) == ("grow", "Resize")


def test_the_slopes_of_an_old_prelu_are_for_channels(run):
    text = "(float[1, 2, 2] x, float[2] s) => (float[1, 2, 2] y) { y = PRelu(x, s) }"
    (y,) = run(model_from(text, opset=6), x=-np.ones((1, 2, 2)), s=floats(2, 3))
    assert y.tolist() == [[[-2, -2], [-3, -3]]]


@pytest.mark.parametrize(
    ("layer", "opset"),
    [
        ("y = Add <broadcast = 1, axis = 1> (x, s)", 6),
        ("y, a, b, c, d = BatchNormalization(x, s, s, s, s)", 9),
    ],
)
def test_an_old_meaning_that_nothing_computes_is_declined(open_session, layer, opset):
    model = model_from(
        f"(float[2, 3, 3] x, float[3] s) => (float[2, 3, 3] y) {{ {layer} }}", opset=opset
    )
    with pytest.raises(armnn.UnsupportedLayerError, match=f"as opset {opset} defines it"):
        open_session(model)
