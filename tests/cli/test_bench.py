import json
import math
import time
from functools import partial

import numpy as np
import pytest

import armnn
from armnn.tools.tuning.verifying import relative_error
from tests.support.models import floats

NEGATION = "(float[8] x) => (float[8] y) { y = Neg(x) }"


@pytest.fixture
def negating_with(with_kernel):
    return partial(with_kernel, "Neg")


@pytest.fixture
def bench(cli):
    def invoke(model, *backends, arguments=(), status=0):
        listed = ["-b", ",".join(backends), "--runs", 5]
        survey = json.loads(
            cli("bench", model, "--json", *listed, *arguments, status=status).stdout
        )
        return survey, {measured["backend"]: measured for measured in survey["measured"]}

    return invoke


def slowly(x):
    time.sleep(0.03)
    return -x


def test_it_times_both_engines_and_prints_a_line_that_works(cli, five_layers, monkeypatch):
    monkeypatch.delenv("ARMNN_BACKENDS")
    listed = "OnnxRuntime,OpenVino,SampleDynamic"
    lines = cli("bench", five_layers, "-b", listed, "--runs", 5, "--dim", "batch=2").stdout
    rows = {line.split()[0]: line for line in lines.splitlines() if line}
    assert "5 of 5" in rows["OnnxRuntime"]
    assert "2 of 5" in rows["SampleDynamic"]
    assert all("agrees" in rows[id] for id in listed.split(","))
    assert "the reference" in rows["CpuRef"]

    name, recommended = lines.splitlines()[-1].split("=")
    monkeypatch.setenv(name, recommended)
    assert armnn.Session(five_layers, strict=True).placement[0].backend == recommended.split(",")[0]


def test_the_fastest_is_recommended_and_the_figures_are_measured(bench, save, negating_with):
    slow = negating_with(slowly)
    survey, measured = bench(save(NEGATION), slow)
    assert survey["recommended"] == "CpuRef"
    assert list(measured) == ["CpuRef", slow]
    assert 30 <= measured[slow]["p10_ms"] <= measured[slow]["median_ms"] <= measured[slow]["p90_ms"]
    assert measured[slow]["load_ms"] > 0
    assert (measured[slow]["runs"], measured[slow]["agrees"]) == (5, True)


def test_a_pipe_gets_progress_apart_from_the_result(cli, five_layers):
    result = cli("bench", five_layers, "--runs", 1, "--json")
    assert result.stderr.splitlines()[:2] == ["[0/2] Timing CpuRef", "[1/2] Timing SampleDynamic"]
    assert len(json.loads(result.stdout)["measured"]) == 2


def test_a_slow_backend_stops_at_the_time_limit(bench, save, negating_with):
    slow = negating_with(slowly)
    assert bench(save(NEGATION), slow, arguments=["--seconds", 0])[1][slow]["runs"] == 3


def test_a_wrong_backend_is_not_recommended_however_fast(cli, bench, save, negating_with):
    model = save(
        "(float[100000] x) => (float[100000] y) { a = Neg(x) b = Neg(a) y = Neg(b) }",
    )
    wrong = negating_with(lambda x: x)
    survey, measured = bench(model, wrong, status=1)
    assert (measured[wrong]["agrees"], measured[wrong]["error"]) == (False, 2)
    assert survey["recommended"] == "CpuRef"
    assert "DIFFERS (error 2)" in cli("bench", model, "-b", wrong, "--runs", 1, status=1).stdout
    assert bench(model, wrong, arguments=["--tolerance", 3])[1][wrong]["agrees"]


def test_a_backend_that_goes_wrong_after_its_first_run_differs(bench, save, negating_with):
    factors = iter([-1])
    drifting = negating_with(lambda x: x * next(factors, math.nan))
    measured = bench(save(NEGATION), drifting, status=1)[1][drifting]
    assert (measured["agrees"], measured["error"]) == (False, None)


def test_each_backend_that_is_not_timed_has_its_reason(bench, save, negating_with):
    def no_driver(self):
        raise OSError("no driver")

    unavailable = negating_with(slowly, get_layer_support=no_driver)
    failing = negating_with(lambda x: x[99])
    survey, measured = bench(save(NEGATION), unavailable, failing, "SampleDynamic")
    assert list(measured) == ["CpuRef"]
    assert "no driver" in survey["skipped"][unavailable]
    assert "IndexError" in survey["skipped"][failing]
    assert "takes no layer" in survey["skipped"]["SampleDynamic"]


def test_runs_that_a_backend_declines_are_counted_and_shown(cli, bench, save, negating_with):
    def decline(x):
        raise armnn.RunDeclinedError("not today")

    declining = negating_with(decline)
    measured = bench(save(NEGATION), declining)[1]
    assert (measured[declining]["fallbacks"], measured["CpuRef"]["fallbacks"]) == (6, 0)
    printed = cli("bench", "model.onnx", "-b", declining, "--runs", 1).stdout
    assert f"{declining} declined 2 runs" in printed


def test_an_engine_is_the_reference_where_cpuref_cannot_run_the_model(bench, save, refused):
    text = "(float[2,2] x) => (float[2,2] y) { y = com.microsoft.Inverse(x) }"
    model = save(text, domains=["com.microsoft"])
    survey, _ = bench(model, "OnnxRuntime")
    assert (survey["reference"], survey["recommended"]) == ("OnnxRuntime", "OnnxRuntime,CpuRef")
    assert "No backend runs the model" in refused("bench", model, "-b", "CpuRef")


def test_a_backend_for_a_custom_operator_is_timed_with_each_other_backend(bench, save, with_kernel):
    custom = with_kernel("Sin", np.sin)
    armnn.operation("Twice", target=custom, domain="acme")(lambda x: x * 2)
    armnn.operation("Neg", target=custom)(slowly)
    text = "(float[8] x) => (float[8] y) <float[8] a> { a = acme.Twice(x) y = Neg(a) }"
    survey, measured = bench(save(text, domains=["acme"]), custom, "OnnxRuntime")
    assert measured["OnnxRuntime"]["backends"] == ["OnnxRuntime", "CpuRef", custom]
    assert measured["OnnxRuntime"]["agrees"]
    assert not survey["recommended"].startswith(custom)


def test_a_backend_for_some_layers_is_timed_in_front_of_another(bench, save, with_kernel):
    first, second = with_kernel("Neg", np.negative), with_kernel("Abs", np.abs)
    model = save("(float[8] x) => (float[8] y) { a = Abs(x) y = Neg(a) }")
    (both,) = (m for name, m in bench(model, first, second)[1].items() if " before " in name)
    assert ({*both["backends"][:2]}, both["agrees"]) == ({first, second}, True)


def test_fixed_shapes_are_timed_too(bench, five_layers):
    survey, measured = bench(five_layers, "OnnxRuntime")
    assert measured["OnnxRuntime, fixed shapes"]["dims"] == {"batch": 1}
    assert survey["recommended"] in ("OnnxRuntime,CpuRef", "CpuRef")


def test_a_wrong_layer_is_found_though_the_answer_hides_it(bench, save, negating_with):
    model = save("(float[8] x) => (float[8] y) { [neg] a = Neg(x) y = Sign(a) }")
    wrong = negating_with(lambda x: -1.1 * x)
    measured = bench(model, wrong, status=1)[1][wrong]
    assert (measured["error"], measured["agrees"]) == (0, False)
    assert "'neg'" in measured["fault"]


def test_the_answers_of_a_random_model_are_not_compared(bench, save):
    model = save("(float[8] x) => (float[8] y) { y = RandomNormalLike(x) }")
    survey, measured = bench(model, "OnnxRuntime")
    assert not survey["repeatable"]
    assert measured["OnnxRuntime"]["agrees"] is None


def test_a_quantized_model_may_round_a_tie_either_way_but_not_be_wrong(bench, save, with_kernel):
    model = save(
        "(float[200] x) => (float[200] y) <float one = {1}, float s = {0.5}, int8 z = {0}>"
        "{ n = Mul(x, one)  q = QuantizeLinear(n, s, z)  y = DequantizeLinear(q, s, z) }"
    )
    np.save("ties.npy", np.arange(-100, 100, dtype=np.float32) / 2 + 0.25)
    rounding = with_kernel("Mul", lambda a, b: np.nextafter(a * b, np.float32(np.inf)))
    wrong = with_kernel("Mul", lambda a, b: 0.9 * a * b)
    measured = bench(model, rounding, wrong, arguments=["-i", "ties.npy"], status=1)[1]
    assert 0 < measured[rounding]["error"] < measured[wrong]["error"] < 0.2
    assert (measured[rounding]["agrees"], measured[wrong]["agrees"]) == (True, False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-b", "OnnxRuntim"], "Did you mean 'OnnxRuntime'"),
        (["-b", "OnnxRuntime", "--option", "OnnxRuntime.threads=many"], "'threads'"),
        (["--option", "Nobody.threads=1"], "'Nobody'"),
    ],
)
def test_a_mistake_is_refused_in_one_line(refused, save, arguments, cause):
    assert cause in refused("bench", save(NEGATION), "--runs", 1, *arguments)


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        (floats(3, 5), floats(3, 4), 0.2),
        (floats(math.nan, -math.inf, 1), floats(math.nan, -math.inf, 1), 0),
        (floats(math.inf), floats(-math.inf), math.inf),
        (floats(1), floats(1, 1), math.inf),
        (floats(), floats(), 0),
        (np.array([1, 2, 3, 4]), np.array([1, 2, 3, 5]), 0.25),
        ([{"a": 1.5}], [{"a": 1.0}], 0.5),
        ([floats(1)], [], math.inf),
        (None, None, 0),
    ],
)
def test_relative_error(actual, expected, error):
    assert relative_error(actual, expected) == error
