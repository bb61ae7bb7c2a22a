"""`LiteRt` runs a whole model as LiteRT does, and any part of one."""

import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

import armnn
from armnn.reference.comparison.noise import NoisyRuns
from armnn.runtime.failures import CancelledError
from armnn.tools.cli import main
from tests.litert.building import File, classifier, image_for, random_values, run_on_litert
from tests.support.models import model_from

BOTH = pytest.mark.parametrize("quantized", [False, True])


def backends_of(session):
    return {placed.backend for placed in session.placement}


def assert_identical(session, model, image):
    (expected,) = run_on_litert(model, [image])
    np.testing.assert_array_equal(session.run({"image": image})["scores"], expected, strict=True)


@BOTH
def test_it_comes_first_and_gives_identical_answers(quantized, warnings_logged):
    model = classifier(quantized, batch=None)
    with armnn.Session(model, profile=True) as session:
        for batch in (2, 1, 3):
            assert_identical(session, model, image_for(quantized, batch))
        assert backends_of(session) == {"LiteRt"}
    assert warnings_logged() == []


def test_an_onnx_model_costs_nothing_of_it(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(model_from("(float[2] x) => (float[2] y) { y = Relu(x) }").SerializeToString())
    program = f"""
import sys, armnn
session = armnn.Session({str(path)!r}, verify=False)
print(session.placement[0].declined, *(m for m in sys.modules if "litert." in m or "ai_edge" in m))
"""
    armnn.load_dynamic_backends()
    child = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert child.stdout == "{}\n", child.stderr


def test_without_litert_the_error_says_what_to_install(monkeypatch):
    armnn.load_model(model := classifier())
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    with pytest.raises(armnn.ModelError, match=r"'TfLite' is not usable: .*pip install ai-edge"):
        armnn.Session(model)


@BOTH
def test_any_one_layer_can_be_elsewhere(quantized):
    model, image = classifier(quantized), image_for(quantized)
    (expected,) = run_on_litert(model, [image])
    loaded = armnn.load_model(model)
    with armnn.Session(loaded, "LiteRt", verify=False) as whole:
        first_layers = {placed.layer.split("/")[0]: placed.layer for placed in whole.placement}
    for operator, layer in first_layers.items():
        with armnn.Session(
            loaded, ["LiteRt", "CpuRef"], hints={layer: "CpuRef"}, verify=False
        ) as session:
            scores = session.run({"image": image})["scores"]
            moved = {p.layer.split("/")[0] for p in session.placement if p.backend == "CpuRef"}
        assert moved == {operator}
        np.testing.assert_allclose(np.float64(scores), expected, atol=1 if quantized else 1e-5)


def test_a_python_kernel_takes_the_convolutions_and_sees_them_channels_first(with_kernel):
    def convolve(x, weights, bias, **attributes):
        text = ", ".join(f"{k}={list(v)}" for k, v in attributes.items() if isinstance(v, tuple))
        model = model_from(
            f"(float[a,b,c,d] x) => (float[e,f,g,h] y) {{ y = Conv <{text}> (x, w, b) }}",
            weights={"w": weights, "b": bias},
        )
        return armnn.Session(model, "CpuRef").run({"x": x})["y"]

    python, calls = with_kernel("Conv", convolve)
    with armnn.Session(classifier(), [python, "LiteRt", "CpuRef"], verify=False) as session:
        scores = session.run({"image": image_for()})["scores"]
        assert {p.backend for p in session.placement if p.op in ("Add", "Gemm")} == {"LiteRt"}
    assert [inputs[0].shape for inputs in calls] == [(1, 3, 12, 12), (1, 8, 6, 6), (1, 8, 6, 6)]
    np.testing.assert_allclose(scores, run_on_litert(classifier(), [image_for()])[0], atol=1e-5)


def test_an_inner_tensor_can_be_an_output():
    with armnn.Session(classifier(), outputs=["pooled", "logits"]) as session:
        outputs = session.run({"image": image_for()})
        assert backends_of(session) == {"LiteRt"}
    (scores,) = run_on_litert(classifier(), [image_for()])
    np.testing.assert_allclose(1 / (1 + np.exp(-outputs["logits"])), scores, atol=1e-6)


def test_the_sources_survive_saving_replanning_pickling_and_the_cache(tmp_path):
    model, image, saved = classifier(quantized=True), image_for(True), tmp_path / "model.armnn"
    armnn.optimize(armnn.load_model(model), "CpuRef").save(saved)
    assert saved.read_bytes().count(model) == 1
    sessions = [
        armnn.Session(saved, "LiteRt"),
        armnn.Session(pickle.loads(pickle.dumps(armnn.load_model(saved)))),
        pickle.loads(pickle.dumps(armnn.Session(model))),
        *(armnn.Session(model, "LiteRt", cache=tmp_path / "cache") for _ in range(2)),
    ]
    for session in sessions:
        with session:
            assert_identical(session, model, image)
            assert backends_of(session) == {"LiteRt"}
            assert (session.outputs["scores"].scale, session.outputs["scores"].zero_point) == (
                1 / 256,
                -128,
            )


def test_a_saved_network_runs_in_a_worker_with_other_threads(tmp_path):
    model, saved = classifier(), tmp_path / "model.armnn"
    armnn.optimize(armnn.load_model(model)).save(saved)
    options = {"LiteRt": {"threads": 2}}
    with armnn.Session(saved, options=options, workers=["LiteRt"], strict=True) as session:
        assert_identical(session, model, image_for())


def test_threads_share_a_session():
    model = classifier(batch=None)
    images = [image_for(batch=1 + seed % 3, seed=seed) for seed in range(24)]
    with armnn.Session(model, verify=False) as session, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda image: assert_identical(session, model, image), images))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.timeout(120)
def test_a_forked_child_gets_threads_of_its_own():
    model, image = classifier(batch=64), image_for(batch=64)
    with armnn.Session(model, options={"LiteRt": {"threads": 2}}, verify=False) as session:
        expected = session.run({"image": image})["scores"]
        if (child := os.fork()) == 0:
            os._exit(0 if np.array_equal(session.run({"image": image})["scores"], expected) else 1)
        assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("scale", [1e-2, 1e-35])
def test_no_false_alarm_where_litert_computes_otherwise_on_purpose(scale, warnings_logged):
    """It rounds the input of a dynamic-range layer, and overflows on a scale that is almost 0."""
    random, graph = np.random.default_rng(0), File().main
    x = graph.input("float32", [4, 64], name="x")
    weights = graph.constant(random_values(random, "int8", (64, 64)).clip(-127), (0.002, 0))
    y = graph.add("FULLY_CONNECTED", [x, weights, None], options=("FullyConnected", {}))
    q = graph.input("uint8", [4, 64], (0.02, 0), name="q")
    product = graph.add("MUL", [q, q], [graph.tensor("uint8", q=(scale, 0))], ("Mul", {}))
    inputs = {
        "x": random_values(random, "float32", (4, 64)),
        "q": random_values(random, "uint8", (4, 64)),
    }
    with armnn.Session(graph.returns(y, product), verify=True) as session:
        session.run(inputs)
        assert backends_of(session) == {"LiteRt"}
    assert warnings_logged() == []


def test_a_check_that_runs_out_of_time_does_not_blame_a_choice_between_equals(
    monkeypatch, warnings_logged
):
    """LiteRT rounds the average 0.5 up and ONNX down, so the two find other largest elements."""

    def run_out_of_time(*arguments):
        raise CancelledError

    monkeypatch.setattr(NoisyRuns, "run_until", run_out_of_time)
    graph, q = File().main, (1, 0)
    window = {"padding": 1, "strideH": 1, "strideW": 1, "filterHeight": 1, "filterWidth": 2}
    x = graph.input("uint8", (1, 1, 2, 2), q, name="x")
    averages = graph.add("AVERAGE_POOL_2D", [x], [graph.tensor("uint8", q=q)], ("Pool2D", window))
    best = graph.add(
        "ARG_MAX",
        [averages, graph.constant(3)],
        [graph.tensor("int32")],
        ("ArgMax", {"outputType": 2}),
    )
    with armnn.Session(graph.returns(graph.add("CAST", [best]))) as session:
        (y,) = session.run({"x": np.uint8([[[[0, 0], [0, 1]]]])}).values()
        assert (y.item(), backends_of(session)) == (1, {"LiteRt"})
    (warning,) = warnings_logged()
    assert "not fully checked" in warning


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.tflite").write_bytes(classifier(quantized=True, batch=None))

    def invoke(*arguments):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke


def test_explain_shows_the_operators_of_the_file(cli, tmp_path):
    text = cli("explain", "model.tflite", "--html", "page.html")
    assert "CONV_2D (3)" in text.partition("Operators of the file")[2].partition("LiteRt")[2]
    assert "Conv of CONV_2D" in (tmp_path / "page.html").read_text()
    layers = json.loads(cli("explain", "model.tflite", "--json"))["layers"]
    assert {each.get("source_op") for each in layers if each["op"] == "Gemm"} == {"FULLY_CONNECTED"}
    assert {each["backend"] for each in layers} == {"LiteRt"}


def test_run_compile_and_compare(cli):
    assert "'image' has the scale 0.03 and the zero point -5" in cli("run", "model.tflite")
    cli("compile", "model.tflite", "--dim", "batch=2", "-o", "model.armnn")
    assert "[2, 4]" in cli("run", "model.armnn", "--strict")
    assert "is the same" in cli("compare", "model.tflite", "--backends", "LiteRt")


@pytest.mark.slow
def test_bench_and_tune(cli):
    assert "LiteRt" in cli("bench", "model.tflite")
    assert "LiteRt" in cli("tune", "model.tflite", "-o", "tuned.armnn")
    assert "scores" in cli("run", "tuned.armnn", "--strict")
