from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.models import model_from


@pytest.fixture
def model_path(tmp_path):
    """A model that computes max(x + 1, 0)."""
    model = model_from(
        "(float[batch, 4] x) => (float[batch, 4] y) { [add] s = Add(x, one) [relu] y = Relu(s) }",
        weights={"one": np.ones(4, np.float32)},
    )
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.fixture
def rows():
    return np.random.default_rng(0).standard_normal((200, 4), np.float32)


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "examples"
