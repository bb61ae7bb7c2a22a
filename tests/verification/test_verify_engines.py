"""`verify=` on the real engines. They are trusted, so that none of our own rules protects them."""

import pytest

import armnn
from armnn.testing.generation.graphs import RandomGraph
from armnn.verification.referee import Referee
from benchmarks.campaign import FAULTS, judge_graph
from tests.support.real_models import ALL_MODELS, LANGUAGE_MODELS
from tests.support.traps import TRAPS

RAISING_WHEN_TRUSTED = [("rms_norm_that_its_scale_widens", "OnnxRuntime")]
ENGINES = ["OnnxRuntime", "OpenVino"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", TRAPS)
def test_a_trusted_engines_wrong_answer_is_corrected(name, engine):
    trap, raises = TRAPS[name](), (name, engine) in RAISING_WHEN_TRUSTED
    keywords = {"trust": True, "verify": True, "fallback": raises}
    with armnn.Session(trap.model, [engine, "CpuRef"], **keywords) as session:
        trap.check(session)
        trap.check(session)
        assert sum(len(f.layers) for f in session.fallbacks if not raises) <= 3


@pytest.mark.parametrize("listed", [["OnnxRuntime", "CpuRef"], ["OnnxRuntime"]])
def test_the_cache_keeps_what_was_learned(listed, tmp_path, monkeypatch):
    trap = TRAPS["layer_norm_whose_means_drop_their_axis"]()
    keywords = {"trust": True, "cache": tmp_path}
    first = armnn.Session(trap.model, listed, verify=True, **keywords)
    trap.check(first)
    assert [len(fallback.layers) for fallback in first.fallbacks] == [1]

    monkeypatch.delattr(Referee, "judge")
    second = armnn.Session(trap.model, listed, verify=True, **keywords)
    assert (second.placement, second.fallbacks) == (first.placement, first.fallbacks)
    trap.check(second)
    with pytest.raises(AssertionError):  # the cache changes no answer
        trap.check(armnn.Session(trap.model, listed, **keywords))


def test_a_saved_network_and_a_worker_are_verified(tmp_path):
    trap = TRAPS["layer_norm_whose_means_drop_their_axis"]()
    armnn.optimize(armnn.load_model(trap.model), "OnnxRuntime", trust=True).save(tmp_path / "net")
    with armnn.Session(tmp_path / "net", verify=True, workers=["OnnxRuntime"]) as session:
        trap.check(session)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "numbers", [range(10), pytest.param(range(10, 100), marks=pytest.mark.slow)]
)
def test_random_graphs_raise_no_alarm(engine, numbers):
    verdicts = [judge_graph(RandomGraph(0, n), [engine], verify=True) for n in numbers]
    assert [verdict.text for verdict in verdicts if verdict.kind in FAULTS] == []


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("name", "trust"),
    [*((name, False) for name in ALL_MODELS), ("resnet18-qdq", True), ("minilm-quantized", True)],
)
def test_a_real_model_raises_no_alarm(name, trust, engine):
    model = ALL_MODELS[name]
    with armnn.Session(model.path(), [engine, "CpuRef"], trust=trust, verify=True) as session:
        session.run(model.inputs())
        assert [fallback.reason for fallback in session.fallbacks if not fallback.error] == []


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", [*ALL_MODELS, *LANGUAGE_MODELS])
def test_the_default_check_raises_no_alarm_on_a_real_model(name, engine, default_check):
    model = (ALL_MODELS | LANGUAGE_MODELS)[name]
    with armnn.Session(model.path(), [engine, "CpuRef"]) as session:
        session.run(model.inputs())
        assert [fallback.reason for fallback in session.fallbacks if not fallback.error] == []
