"""The kit's generated layers in every opset, against ONNX Runtime on the model as written."""

import numpy as np
import pytest
from onnx import defs, helper

import armnn.reference
from armnn.reference.comparison.tolerance import Judge, Tolerance
from armnn.testing.generation import RECIPES, RandomLayer
from armnn.testing.generation.recipes import defining_opsets
from tests.reference.test_other_layers import Draw
from tests.support.models import model_from
from tests.support.oracle import open_oracle

FIRST_NEW_OPSET = 13
NEWEST_IN_ONNXRUNTIME = 28
FLOAT32_ROUNDING = Tolerance(1e-6, 1e-7)  # ONNX Runtime has float32 constants in float64 kernels


def opsets_of(op):
    """Return the old opsets, and each later one that revised the operator."""
    known = [opset for opset in defining_opsets(op) if opset <= NEWEST_IN_ONNXRUNTIME]
    return [v for v in known if v < FIRST_NEW_OPSET or defs.get_schema(op, v).since_version == v]


def operands_of(generated):
    return [operand.value for operand in generated.sketch(None).operands.values()]


def onnxruntime_is_wrong(node, operands):
    x = operands[0]
    if node.op_type == "Gather":  # it copies one string of each row
        return x.dtype.hasobject
    if node.op_type == "MatMul":  # it fails where it should fill the result with zeros
        return x.dtype.kind == "u" and not x.shape[-1]
    if node.op_type == "MaxPool":  # it leaves dilations out when it works out auto_pad
        attributes = {attribute.name: attribute for attribute in node.attribute}
        is_dilated = "dilations" in attributes and max(attributes["dilations"].ints) > 1
        return is_dilated and "auto_pad" in attributes and b"SAME" in attributes["auto_pad"].s
    if node.op_type == "Attention":  # one query after a past sees all new keys, though it is causal
        is_causal = any(attribute.name == "is_causal" for attribute in node.attribute)
        return is_causal and x.shape[-2] == 1 and len(node.output) > 1
    if node.op_type in ("MatMulInteger", "QLinearMatMul", "QLinearConv"):
        # Without VNNI it saturates the products of mixed signs.
        return {np.dtype(np.int8), np.dtype(np.uint8)} <= {each.dtype for each in operands}
    return False


def expected_outputs(model, inputs):
    """Return ONNX Runtime's outputs, or `None` if it lacks a kernel for this layer."""
    try:
        return list(open_oracle(model)(inputs).values())
    except Exception as error:
        lacks = (
            "NOT_IMPLEMENTED",
            "not support",
            "bfloat16",
            "Numpy_type 256",
            "under development",
        )
        if not any(text in str(error) for text in lacks):
            raise
        return None


def check(op, rounds, run, monkeypatch):
    compared = 0
    opsets = opsets_of(op)
    for index, opset in enumerate(opsets):
        # Two cases a round: one of the usual type, and one of the next among all types.
        for number in (2 * (turn * len(opsets) + index) + odd for turn in rounds for odd in (0, 1)):
            generated = RandomLayer(op, 0, number, opset=opset)
            case, operands = generated.build(), operands_of(generated)
            results = {"CpuRef": run(case.model, **case.inputs)}
            if opset < 17:
                with monkeypatch.context() as patch:
                    patch.setattr(
                        "armnn.compile.formats.model.convert_to_baseline", lambda model: model
                    )
                    results["CpuRef, unconverted"] = run(case.model, **case.inputs)
            if onnxruntime_is_wrong(case.model.graph.node[0], operands):
                continue
            if (expected := expected_outputs(case.model, case.inputs)) is None:
                continue
            compared += 1
            for label, outputs in results.items():
                judge = Judge([op], operands, FLOAT32_ROUNDING)
                difference = judge.find_difference(outputs, expected)
                assert difference is None, f"{label}, {generated}: an output {difference}"
    return compared


OPERATORS = sorted(op for op in RECIPES if opsets_of(op))


@pytest.mark.parametrize("op", OPERATORS)
def test_a_few_layers_agree_with_onnxruntime(op, run, monkeypatch):
    assert check(op, range(1), run, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("op", OPERATORS)
def test_many_layers_agree_with_onnxruntime(op, run, monkeypatch):
    assert check(op, range(1, 8), run, monkeypatch)


def one_layer(op, *operands):
    kind = helper.np_dtype_to_tensor_dtype(operands[0].dtype)
    name = helper.tensor_dtype_to_string(kind).removeprefix("TensorProto.").lower()
    inputs = {f"x{index}": operand for index, operand in enumerate(operands)}
    declared = ", ".join(f"{name}[n] {each}" for each in inputs)
    return model_from(f"({declared}) => (y) {{ y = {op}({', '.join(inputs)}) }}", opset=18), inputs


@pytest.mark.parametrize(
    "op",
    """Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp HardSwish Log Mish Reciprocal Relu Sigmoid
    Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh""".split(),  # noqa: SIM905
)
def test_values_outside_the_domain_give_what_onnxruntime_gives(op, run):
    x = np.float32([0, -0.0, 1, -1, 0.5, 2.5, -2.5, 100, -100, np.inf, -np.inf, np.nan])
    model, inputs = one_layer(op, x)
    expected = expected_outputs(model, inputs)
    assert Judge([op], [x]).find_difference(run(model, **inputs), expected) is None


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Abs", "Neg"])
def test_integers_wrap_as_in_onnxruntime(op, dtype, run):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    operands = np.array([[low, low, high, high, low], [low, high, high, 2, -1]], dtype)
    model, inputs = one_layer(op, *operands[: 1 if op in ("Abs", "Neg") else 2])
    np.testing.assert_equal(run(model, **inputs), expected_outputs(model, inputs))


POOLS = [
    f"{op}<kernel_shape=[{taps}, 2], strides=[3, 2], pads=[{pad},1,{pad},0], ceil_mode=1{more}>(x)"
    for op, more in [("MaxPool", ""), ("AveragePool", ""), ("AveragePool", ", count_include_pad=1")]
    for taps, pad in [(1, 0), (2, 1), (3, 2)]
]


@pytest.mark.parametrize(
    ("layer", "dtype", "opset"),
    [
        *((f"{op}<axes=[-1]>(x)", "int32", 13) for op in ("ReduceMean", "ReduceL2")),
        *(
            (f"Reduce{kind}<noop_with_empty_axes=1>(x)", "float", 18)
            for kind in ("L1", "L2", "LogSum", "LogSumExp", "SumSquare")
        ),
        *((pool, "float", opset) for pool in POOLS for opset in (10, 19)),
        *(
            (f'Resize<nearest_mode="{mode}">(x, "", scales)', "float", 13)
            for mode in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
        ),
    ],
)
def test_what_onnx_leaves_open_is_as_in_onnxruntime(layer, dtype, opset, run):
    weights = {"scales": np.float32([1, 1, 1.5, 0.75])}
    text = f"({dtype}[1, 2, 6, 7] x) => (y) {{ y = {layer} }}"
    model = model_from(text, opset=opset, weights=weights)
    x = np.random.default_rng(0).uniform(1, 9, (1, 2, 6, 7)).astype(dtype.replace("float", "f"))
    expected = expected_outputs(model, {"x": x})
    assert Judge([layer.partition("<")[0]], [x]).find_difference(run(model, x=x), expected) is None


def test_each_kernel_that_is_not_random_has_a_recipe():
    operators = {schema.name for schema in defs.get_all_schemas() if not schema.domain}
    with_kernel = {op for op in operators if armnn.operation_registry().contains(op, "CpuRef")}
    assert with_kernel - {*RECIPES, *vars(Draw)} == {
        "Multinomial",
        "RandomNormal",
        "RandomNormalLike",
        "RandomUniform",
        "RandomUniformLike",
    }
