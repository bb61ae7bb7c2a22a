"""Backends written for API 1.2 keep working, on a model and on a saved network."""

from pathlib import Path

import pytest

from tests.support.distributions import Site
from tests.support.models import model_from

APPLICATION = """
    load(strict=True)
    calls = []
    keywords = {"options": {"Frozen": {"calls": calls}}, "strict": True}
    armnn.optimize(armnn.load_model("model.onnx"), ["Frozen"], **keywords).save("model.armnn")
    results = []
    for source in ("model.onnx", "model.armnn"):
        with armnn.Session(source, ["Frozen"], **keywords) as session:
            y = session.run({"x": [-4, 3]}, keep=True)["y"]
            results.append(session.run({"x": y})["y"].tolist())
    answer([results, calls])
"""


@pytest.mark.parametrize(
    ("form", "calls"), [("arrays", ["kept"] * 4), ("device_outputs", ["array", "kept"])]
)
def test_it_loads_and_runs(form, calls, tmp_path):
    site = Site(tmp_path)
    site.install("Frozen", (Path(__file__).parent / "api_1_2" / f"{form}.py").read_text())
    text = "(float[2] x) => (float[2] y) { t = frozen.Twice(x)  y = frozen.Twice(t) }"
    (tmp_path / "model.onnx").write_bytes(model_from(text, domains=["frozen"]).SerializeToString())
    assert site.run(APPLICATION) == [[[-64, 48]] * 2, ["device", *calls] * 2]
