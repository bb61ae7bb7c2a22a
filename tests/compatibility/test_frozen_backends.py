"""Backends written for API 1.0 keep working."""

from pathlib import Path

import pytest

from tests.support.distributions import Site
from tests.support.models import model_from

APPLICATION = """
    load(strict=True)
    calls = []
    keywords = {"options": {"Frozen": {"calls": calls}}, "strict": True, "profile": True}
    with armnn.Session("model.onnx", ["Frozen", "CpuRef"], **keywords) as session:
        y = session.run({"x": [-4, 3]})["y"]
    answer([y.tolist(), calls, [layer.backend for layer in session.placement]])
"""


@pytest.mark.parametrize(
    ("form", "first_backend"),
    [("kernels", "Frozen"), ("compiler", "CpuRef"), ("own_memory", "CpuRef")],
)
def test_it_loads_and_runs(form, first_backend, tmp_path):
    site = Site(tmp_path)
    site.install("Frozen", (Path(__file__).parent / "api_1_0" / f"{form}.py").read_text())
    text = """(float[2] x) => (float[2] y, float[2] t) {
        leaked = LeakyRelu <alpha=-0.5> (x)  t = frozen.Twice(leaked)  y = Relu(t) }"""
    (tmp_path / "model.onnx").write_bytes(model_from(text, domains=["frozen"]).SerializeToString())
    assert site.run(APPLICATION) == [[4, 6], ["Relu"], [first_backend, "Frozen", "Frozen"]]
