"""Quantized layers stay on an untrusted engine, and its integer kernels do not saturate."""

import numpy as np
import openvino
import pytest

import armnn
from armnn_backend_onnxruntime import saturation
from armnn_backend_onnxruntime.settings import DEFAULT_OPTIONS, EXACT_PRODUCTS, read_settings
from tests.support.models import floats, model_from


def quantized_product(op, largest_weight, zero_point):
    shape = (4, 32, 1, 1) if op == "Conv" else (32, 4)
    weights = {"step": np.float32(0.01), "zero": zero_point, "wide_step": np.float32(0.5)}
    weights |= {"integers": np.full(shape, largest_weight, np.int8), "out_zero": np.uint8(0)}
    text = f"""(float[1, 32, 1, 1] image) => (y) {{
        x = {"Identity" if op == "Conv" else "Flatten"}(image)
        q = QuantizeLinear(x, step, zero)  d = DequantizeLinear(q, step, zero)
        w = DequantizeLinear(integers, step)  p = {op}(d, w)
        r = QuantizeLinear(p, wide_step, out_zero)  y = DequantizeLinear(r, wide_step, out_zero)
    }}"""
    return model_from(text, weights=weights)


@pytest.mark.parametrize("engine", ["OnnxRuntime", "OpenVino"])
@pytest.mark.parametrize("op", ["Conv", "MatMul"])
@pytest.mark.parametrize("zero_point", [np.uint8(0), np.int8(0)], ids=["uint8", "int8"])
def test_products_of_the_largest_8_bit_values_are_right(engine, op, zero_point):
    model, inputs = (
        quantized_product(op, 127, zero_point),
        {"image": np.full((1, 32, 1, 1), 9, "f")},
    )
    session = armnn.Session(model, [engine, "CpuRef"], verify=False)
    assert {layer.backend for layer in session.placement if layer.op == op} == {engine}
    np.testing.assert_equal(session.run(inputs), armnn.Session(model, ["CpuRef"]).run(inputs))


def test_untrusted_openvino_computes_a_quantized_convolution_in_integers(monkeypatch):
    compile_model, compiled = openvino.Core.compile_model, []
    monkeypatch.setattr(
        openvino.Core,
        "compile_model",
        lambda *a: compiled.append(compile_model(*a)) or compiled[-1],
    )
    armnn.Session(quantized_product("Conv", 63, np.uint8(0)), ["OpenVino", "CpuRef"])
    (model,) = compiled
    kernels = [node.get_rt_info() for node in model.get_runtime_model().get_ops()]
    found = {(k["layerType"].astype(str), k["runtimePrecision"].astype(str)) for k in kernels}
    assert ("Convolution", "u8") in found


def test_openvino_rounds_a_tie_exactly_where_the_integers_are_seen():
    text = "(float[4] x) => (y) { y = QuantizeLinear(x, step, zero) }"
    model = model_from(text, weights={"step": np.float32(2), "zero": np.uint8(3)})
    outputs = armnn.Session(model, ["OpenVino"], verify=False).run({"x": floats(1, 3, -99, 999)})
    assert outputs["y"].tolist() == [3, 5, 0, 255]


@pytest.mark.parametrize("saturates", [False, True])
def test_onnx_runtime_gets_its_slow_switch_only_where_products_saturate(saturates, monkeypatch):
    monkeypatch.setattr(saturation, "_products_saturate", lambda: saturates)
    settings = saturation.without_saturation(read_settings(DEFAULT_OPTIONS, trusted=False))
    assert (EXACT_PRODUCTS in settings.session_options) == saturates


@pytest.mark.parametrize(
    "layers",
    [
        "a = AveragePool<kernel_shape = [1]>(d)  r = QuantizeLinear(a, wide, middle)"
        "  y = DequantizeLinear(r, other, middle)",
        "e = DequantizeLinear(q, other, zero)  m = ReduceMean<axes = [1]>(e)  y = Sub(e, m)",
        "w = DequantizeLinear(integers, step)  c = Conv(d, w)  a = Min(c, wide)  y = Max(a, other)",
        "w = DequantizeLinear(integers, step)  c = Conv(d, w)  a = Sin(x)  m = Mul(a, gains)"
        "  n = InstanceNormalization(m, steps, steps)  y = Add(c, n)",
        "y = QuantizeLinear<axis = 1>(d, steps, zeros)",
    ],
    ids=["pool", "another scale", "float result", "zero gain", "along an axis"],
)
def test_openvino_is_right_beside_a_quantization_that_is_no_usual_group(layers):
    text = f"""(float[2, 3, 2] x) => (y) {{
        q = QuantizeLinear(x, step, zero)  d = DequantizeLinear(q, step, zero)  {layers}
    }}"""
    weights = {"step": np.float32(0.031), "wide": np.float32(0.11), "other": np.float32(0.02)}
    weights |= {"zero": np.uint8(0), "middle": np.uint8(128), "zeros": np.int8([0, 5, -5])}
    weights |= {"steps": floats(0.1, 0.2, 0.3), "integers": np.int8([[[1], [-2], [3]]])}
    weights["gains"] = np.float32([[0], [0], [-1]])
    model = model_from(text, opset=17, weights=weights)
    inputs = {"x": np.linspace(-1, 4, 12, dtype=np.float32).reshape(2, 3, 2)}
    actual = armnn.Session(model, ["OpenVino"], verify=False).run(inputs)["y"]
    expected = armnn.Session(model, ["CpuRef"]).run(inputs)["y"]
    np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("engine", ["OnnxRuntime", "OpenVino"])
@pytest.mark.parametrize(("op", "rank"), [("Conv", 3), ("Gemm", 2)])
def test_a_quantized_bias_keeps_a_scale_of_its_own(engine, op, rank):
    text = f"""(float{[1] * rank} x) => (y) {{
        q = QuantizeLinear(x, step, zero)  d = DequantizeLinear(q, step, zero)
        w = DequantizeLinear(integers, step, none)  b = DequantizeLinear(sums, step)
        p = {op}(d, w, b)  r = QuantizeLinear(p, step, zero)  y = DequantizeLinear(r, step, zero)
    }}"""
    weights = {"step": np.float32(0.25), "zero": np.uint8(0), "none": np.int8(0)}
    weights |= {"integers": np.full([1] * rank, 4, np.int8), "sums": np.int32([40])}
    session = armnn.Session(model_from(text, weights=weights), [engine], verify=False)
    assert session.run({"x": np.ones([1] * rank, np.float32)})["y"].item() == 11
