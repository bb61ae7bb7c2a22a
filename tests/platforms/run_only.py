"""The run-only install of docs/platforms.md, and a network that is saved for it."""

import json
import os
from pathlib import Path
from textwrap import dedent

import numpy as np

import armnn
from tests.support.models import model_from
from tests.support.venvs import plain_variables, run

LEFT_OUT = ["onnx", "google", "ml_dtypes", "click", "rich", "jinja2", "pluggy"]

_MODEL = """(float[N, 8, 12, 12] x) => (float[N, 5] y) {
    c = Conv<pads = [1, 1, 1, 1]>(x, filters, bias)
    r = Relu(c)
    p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
    f = Flatten(p)
    q, scale, zero = DynamicQuantizeLinear(f)
    i = MatMulInteger(q, integers, zero)
    s = Cast<to = 1>(i)
    scales = Mul(scale, step)
    m = Mul(s, scales)
    y = Softmax(m)
}"""
_PRELUDE = """
import importlib.util, json, logging, numpy, armnn
assert not any(map(importlib.util.find_spec, {left_out!r}))
warnings = []
logging.getLogger("armnn").addHandler(handler := logging.Handler(logging.WARNING))
handler.emit = lambda record: warnings.append(record.getMessage())
x = numpy.load("x.npy")

def report(session):
    y = session.run({{"x": x}})["y"].tolist()
    backends = sorted({{layer.backend for layer in session.placement}})
    print(json.dumps({{"y": y, "backends": backends, "warnings": warnings}}))
"""


class Board:
    """A folder with `model.onnx` and an input, in which a run-only Python runs programs."""

    def __init__(self, python, folder, **variables):
        self.folder = Path(folder)
        self._python = python
        self._variables = plain_variables() | variables
        self._variables["ARMNN_CACHE_DIR"] = os.fspath(self.folder / "cache")
        self._variables.pop("ARMNN_VERIFY", None)
        random = np.random.default_rng(0)
        weights = {
            "filters": random.standard_normal((16, 8, 3, 3), np.float32) / 8,
            "bias": random.standard_normal(16, np.float32),
            "integers": random.integers(-127, 128, (576, 5), np.int8),
            "step": np.float32(4e-4),
        }
        model = model_from(_MODEL, weights=weights)
        (self.folder / "model.onnx").write_bytes(model.SerializeToString())
        np.save(self.folder / "x.npy", x := random.standard_normal((2, 8, 12, 12), np.float32))
        with armnn.Session(model, ["CpuRef"]) as session:
            self.expected = session.run({"x": x})["y"]

    def save(self, name, **options):
        model = armnn.load_model(self.folder / "model.onnx")
        network = armnn.optimize(model, ["OnnxRuntime"], options={"OnnxRuntime": options})
        network.save(self.folder / name)

    def python(self, *arguments):
        return run(self._python, *arguments, cwd=self.folder, env=self._variables, check=False)

    def run(self, code):
        """Run a program that calls `report(session)`, check the answer, and return the report."""
        result = self.python("-c", _PRELUDE.format(left_out=LEFT_OUT) + dedent(code))
        assert result.returncode == 0, result.stderr
        report = json.loads(result.stdout)
        np.testing.assert_allclose(report["y"], self.expected, rtol=2e-3)
        return report
