"""Backends written for API 1.1 keep working, on a model and on a saved network."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.distributions import Site
from tests.support.models import floats, model_from

APPLICATION = """
    load(strict=True)
    calls = []
    keywords = {"options": {"Frozen": {"calls": calls}}, "strict": True}
    network = armnn.optimize(armnn.load_model("model.onnx"), ["Frozen", "CpuRef"], **keywords)
    network.save("model.armnn")
    results = []
    for source in ("model.onnx", "model.armnn"):
        with armnn.Session(source, ["Frozen", "CpuRef"], **keywords) as session:
            results.append(session.run({"x": [-4, 3]})["y"].tolist())
    answer([results, calls, [layer.op for layer in session.placement if layer.backend == "Frozen"]])
"""
MODELS = {
    "compiler": "leaked = LeakyRelu <alpha=-0.5> (x)  t = frozen.Twice(leaked)  y = Relu(t)",
    "groups": """q = QuantizeLinear(x, half, zero)  a = DequantizeLinear(q, half, zero)
        b = DequantizeLinear(w, half)  p = Mul(a, b)  r = Relu(p)
        i = QuantizeLinear(r, half, zero)  y = DequantizeLinear(i, half, zero)""",
    "patterns": "s = Add(x, bias)  r = LeakyRelu <alpha=-1.0> (s)  y = Mul(two, r)",
}
WEIGHTS = {
    "half": np.float32(0.5),
    "two": np.float32(2),
    "zero": np.uint8(100),
    "w": np.int8([-2, 4]),
    "bias": floats(2, 0),
}


@pytest.mark.parametrize(
    ("form", "call", "claimed"),
    [
        ("compiler", "Twice", "Twice"),
        ("groups", "Mul", "DequantizeLinear DequantizeLinear Mul Relu QuantizeLinear"),
        ("patterns", "fused", "Add LeakyRelu Mul"),
    ],
)
def test_it_loads_and_runs(form, call, claimed, tmp_path):
    site = Site(tmp_path)
    site.install("Frozen", (Path(__file__).parent / "api_1_1" / f"{form}.py").read_text())
    text = f"(float[2] x) => (float[2] y, float[2] t) {{ {MODELS[form]} }}"
    text = text if form == "compiler" else text.replace(", float[2] t", "")
    model = model_from(text, domains=["frozen"], weights=WEIGHTS)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert site.run(APPLICATION) == [[[4, 6]] * 2, [call] * 2, claimed.split()]
