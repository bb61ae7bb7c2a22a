import logging
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import armnn
from armnn.tools.cli import main
from tests.support.models import model_from, new_backend


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run `armnn` in this process, in a scratch folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ARMNN_BACKENDS", "SampleDynamic,CpuRef")
    monkeypatch.setattr(logging.getLogger("armnn"), "handlers", [])

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def refused(cli):
    """Run `armnn`, expect an error of one line after any progress, and return it."""

    def invoke(*arguments):
        *progress, line = cli(*arguments, status=1).stderr.splitlines()
        assert all(re.match(r"\[\d+/\d+\] ", each) for each in progress), progress
        assert line.startswith("Error: ")
        return line

    return invoke


@pytest.fixture
def save(tmp_path):
    """Save a model, given as a proto or as text, and return its path."""

    def save_model(model, **keywords) -> Path:
        proto = model_from(model, **keywords) if isinstance(model, str) else model
        onnx.save(proto, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save_model


@pytest.fixture
def with_kernel():
    """Register a backend with this kernel for one operator, and return its id."""
    with ExitStack() as registrations:

        def register(op, kernel, **members):
            backend = new_backend(**members)
            armnn.operation(op, target=backend.id)(kernel)
            registrations.enter_context(armnn.backend_registry().registered(backend.id, backend))
            return backend.id

        yield register


@pytest.fixture
def nested_bodies(save):
    """A loop of three steps, with a branch inside. SampleDynamic runs `grow` alone."""
    return save(
        """(float[2] x) => (float[2] y) {
            [loop] y = Loop(three, yes, x) <
                body = b (int64 i, bool go, float[2] old) => (bool on, float[2] new) {
                    [keep] on = Identity(go)
                    [branch] new = If(go) <
                        then_branch = t () => (float[2] r) {
                            [grow] s = Add(old, x)  [flip] r = Neg(s)
                        },
                        else_branch = e () => (float[2] a) { [size] a = Abs(old) }
                    >
                }
            >
        }""",
        weights={"three": np.int64(3), "yes": True},
    )


@pytest.fixture
def five_layers(save):
    """SampleDynamic runs `shift` and `double`, and declines the rest for two reasons."""
    return save(
        """(float[batch, 4] x, int64[1] n) => (float[batch, 4] y, int64[1] m) {
            [shift] a = Add(x, one)
            [clip] b = Relu(a)
            [double] c = Add(b, b)
            [flip] y = Neg(c)
            [count] m = Add(n, n)
        }""",
        weights={"one": np.ones(4, np.float32)},
    )
