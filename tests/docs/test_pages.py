"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.models import model_from
from tests.support.opencl import require_opencl

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("sample_backends/*/*.md")])


def name_of(page):
    return str(page.relative_to(ROOT))


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", list(filter(examples_in, PAGES)), ids=name_of)
def test_examples_run(page, tmp_path, default_check):
    if page.parent.name == "opencl":
        require_opencl()
    text = (
        "(float[batch, 4] x) => (float[batch, 4] y) { p = MatMul(x, w) s = Add(p, b) y = Relu(s) }"
    )
    weights = {"w": np.eye(4, dtype=np.float32), "b": np.ones(4, np.float32)}
    (tmp_path / "model.onnx").write_bytes(model_from(text, weights=weights).SerializeToString())
    (tmp_path / "page.py").write_text("\n".join(examples_in(page)), "utf-8")
    child = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert child.returncode == 0, child.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
