"""OpenVino's parts, saved and loaded again."""

import subprocess
import sys
from functools import partial

import numpy as np
import openvino
import pytest

import armnn
from tests.support.models import floats, model_from


@pytest.fixture
def save(tmp_path):
    def save(text, weights=None, **keywords):
        model = armnn.load_model(model_from(text, weights=weights))
        armnn.optimize(model, ["OpenVino"], **keywords).save(tmp_path / "saved.armnn")
        return tmp_path / "saved.armnn"

    return save


def test_a_saved_part_runs_without_onnx_and_the_rules(save):
    w = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    path = save("(float[n, 64] x) => (y) { y = MatMul(x, w) }", {"w": w})
    script = f"""
import sys
import numpy as np
import armnn

with armnn.Session({str(path)!r}, strict=True) as session:
    print(session.run({{"x": np.eye(64, dtype=np.float32)[2:3]}})["y"][0, 1])
print(*{{"onnx", "armnn_backend_openvino.rules"}} & set(sys.modules))
"""
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert child.stdout.split() == ["129.0"], child.stderr


@pytest.mark.parametrize("threads", [0, 1])
def test_a_saved_part_keeps_its_checks_and_is_not_compiled_again(threads, save, monkeypatch):
    path = save("(int64[1] a) => (int64[1] y) { s = Mul(a, a)  y = Div(s, a) }")
    monkeypatch.delattr(openvino.Core, "compile_model")
    monkeypatch.delattr(openvino.Core, "read_model")
    with armnn.Session(path, options={"OpenVino": {"threads": threads}}, strict=True) as session:
        for a, declined in [(4000, 0), (2**16, 1), (2**30, 2)]:
            assert session.run({"a": [a]})["y"].tolist() == [a]
            assert sum(fallback.count for fallback in session.fallbacks) == declined


def test_a_saved_quotient_stays_exact(save):
    path = save("(float[2] x) => (y) { q = Div(x, d)  y = Floor(q) }", {"d": np.float32(41)})
    assert armnn.Session(path).run({"x": floats(41, 82)})["y"].tolist() == [1, 2]


def test_each_session_of_a_saved_part_draws_other_numbers(save):
    path = save("(float[9] x) => (y, z) { y = RandomNormalLike(x)  z = RandomUniformLike(x) }")
    first, second = (armnn.Session(path).run({"x": np.zeros(9, np.float32)}) for _ in range(2))
    assert not any(np.array_equal(first[name], second[name]) for name in "yz")


COUNTING = """(int64 n, float[2] x) => (float[2] y) {
    y = Loop(n, "", x) <body = b (int64 i, bool go, float[2] old) => (bool on, float[2] new) {
        on = Identity(go)
        new = Add(old, one)
    }>
}"""


@pytest.mark.parametrize("threads", [0, 1])
@pytest.mark.parametrize("is_saved", [False, True])
def test_a_time_out_ends_a_loop_and_the_session_goes_on(is_saved, threads, save):
    weights = {"one": np.float32(1)}
    model = save(COUNTING, weights) if is_saved else model_from(COUNTING, weights=weights)
    with armnn.Session(model, ["OpenVino"], options={"OpenVino": {"threads": threads}}) as session:
        with pytest.raises(armnn.RunTimeoutError):
            session.run({"n": 10**8, "x": floats(0, 1)}, timeout=0.1)  # minutes of work
        assert session.run({"n": 500, "x": floats(0, 1)})["y"].tolist() == [500, 501]
        assert session.run({"n": 3, "x": floats(0, 1)}, timeout=600)["y"].tolist() == [3, 4]
        assert not session.fallbacks


@pytest.mark.parametrize("trust", [False, True])
@pytest.mark.parametrize("shape", ["3, 2, 4", "steps, n, 4"])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("op", "gates"), [("GRU", 3), ("LSTM", 4), ("RNN", 1)])
def test_a_saved_recurrent_layer_keeps_steps_and_batch_apart(
    op, gates, direction, shape, trust, tmp_path
):
    draw = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    ways = 1 + (direction == "bidirectional")
    weights = {"w": draw((ways, 2 * gates, 4)), "r": draw((ways, 2 * gates, 2))}
    layer = f'{op}<hidden_size = 2, direction = "{direction}">(a, w, r)'
    model = model_from(f"(float[{shape}] x) => (y) {{ a = Neg(x) y = {layer} }}", weights=weights)
    network = armnn.optimize(armnn.load_model(model), ["OpenVino", "CpuRef"], trust=trust)
    network.save(tmp_path / "saved.armnn")
    inputs = {"x": draw((3, 2, 4))}
    actual, expected = (
        armnn.Session(*each).run(inputs)["y"]
        for each in ([tmp_path / "saved.armnn"], [model, "CpuRef"])
    )
    np.testing.assert_allclose(actual, expected, 1e-4, 1e-5)
