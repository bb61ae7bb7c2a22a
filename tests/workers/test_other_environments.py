"""Workers in a virtual environment of their own, and the commands' flag."""

import json
import sys

import pytest

from tests.support.distributions import Site
from tests.support.models import model_from
from tests.support.venvs import REPOSITORY, Environment, core_wheel, environment_with_the_wheel, run

MODEL = """(float[2, 2] x, string[1] s) => (float[2, 2] y, string[2] t) {
    doubled = Add(x, x)  y = MatMul(doubled, x)  t = Concat <axis=0> (s, s) }"""
APPLICATION = """
import importlib.util, json, sys
import armnn, numpy

assert numpy.__version__ >= "2" and not importlib.util.find_spec("onnxruntime")
backends = ["SampleDynamic", "OnnxRuntime"]
workers = dict.fromkeys(backends, armnn.Worker(python=sys.argv[1]))
with armnn.Session("model.onnx", backends, workers=workers, strict=True, cache="cache") as session:
    y, t = session.run({"x": [[1, 2], [3, 4]], "s": ["a"]}).values()
placement = [layer.backend for layer in session.placement]
print(json.dumps([y.tolist(), t.tolist(), placement, "onnx" in sys.modules]))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="NumPy 1.26 has no wheels for it")
def test_backends_with_numpy_1_serve_a_host_that_has_neither_them_nor_their_engine(
    tmp_path, tmp_path_factory
):
    other = Environment.create(tmp_path / "other")
    samples = [REPOSITORY / "sample_backends" / name for name in ("sample", "onnxruntime")]
    other.install("--no-compile", core_wheel(tmp_path_factory), "numpy==1.26.*", *samples)
    (tmp_path / "model.onnx").write_bytes(model_from(MODEL).SerializeToString())

    with environment_with_the_wheel(tmp_path_factory) as host:
        starts = [host.run("python", "-c", APPLICATION, other.python, cwd=tmp_path) for _ in "12"]
    expected = [[[14, 20], [30, 44]], ["a", "a"], ["SampleDynamic", "OnnxRuntime", "OnnxRuntime"]]
    # The second start comes from the cache.
    assert [json.loads(each.stdout) for each in starts] == [[*expected, True], [*expected, False]]


@pytest.mark.parametrize("command", ["bench", pytest.param("check", marks=pytest.mark.slow)])
def test_a_command_calls_the_factory_only_in_a_worker(command, tmp_path):
    site = Site(tmp_path)
    factory = """
        def backend_factory():
            import armnn, sys
            assert "armnn.workers.inside" in sys.modules, "this is no worker"

            class Backend(armnn.Backend):
                id = "Lonely"

            if not armnn.operation_registry().contains("Neg", "Lonely"):
                armnn.operation("Neg", target="Lonely", dtypes=["float32"])(lambda x: -x)
            return Backend()
    """
    site.install("Lonely", after=factory)
    model = model_from("(float[2] x) => (float[2] y) { y = Neg(x) }")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    arguments = {
        "bench": ["model.onnx", "--backends", "Lonely", "--runs", "5"],
        "check": ["Lonely", "--operators", "Neg", "--generated", "2", "-j", "1"],
    }[command]
    variables = site.environment | {"PYTHONPATH": str(site.folder)}
    words = [sys.executable, "-m", "armnn", command, *arguments, "--workers", "Lonely"]
    output = run(*words, cwd=tmp_path, env=variables).stdout
    assert {"bench": "agrees", "check": "Lonely passes"}[command] in output
