import math
import os
import random
import signal
import time
from functools import partial

import numpy as np
import psutil
import pytest

import armnn
from armnn.tools.timing import paired_timing
from armnn.tools.tuning.candidates import common_sizes
from armnn.verification.referee import Referee
from tests.support.models import floats, model_from, new_backend, registry_with
from tests.support.real_models import ALL_MODELS, onnxruntime_outputs, relative_error
from tests.support.traps import TRAPS
from tests.tuning.backends import FUNCTIONS, SLOW, compiler, kernels
from tests.verification.compilers import fuse_wrongly

X = {"x": floats(-2.5, -1, 0.5, 2.5)}
LAYERS = "{ [cos] a = Cos(x)  [sin] b = Sin(a)  [abs] c = Abs(b)  [neg] y = Neg(c) }"
CHAIN = model_from(f"(float[4] x) => (float[4] y) {LAYERS}")
ANY_LENGTH = model_from(f"(float[n] x) => (float[n] y) {LAYERS}")
everything = partial(kernels, Sin=SLOW, Abs=SLOW, Cos=SLOW, Neg=SLOW)


def tune(*backends, model=CHAIN, inputs=X, **keywords):
    ids = [backend.id for backend in backends]
    return armnn.tune(model, inputs, ids, registry=registry_with(*backends), **keywords)


tune_any_length = partial(tune, model=ANY_LENGTH)


def places(tuning):
    return {placed.layer: placed.backend for placed in tuning.network.placement}


def trial_of(tuning, name):
    return next(trial for trial in tuning.trials if trial.name == name)


def assert_right(tuning):
    with armnn.Session(tuning.network) as session:
        np.testing.assert_allclose(session.run(X)["y"], -abs(np.sin(np.cos(X["x"]))), rtol=1e-6)


def test_the_faster_backend_wins_whatever_the_order():
    slow, fast = everything(), everything(Sin=0, Abs=0, Cos=0)
    children = psutil.Process().children()
    tuning = tune(slow, fast)
    assert set(places(tuning).values()) == {fast.id}
    assert (tuning.trials[0].name, tuning.trials[0].reason) == (fast.id, None)
    loser = trial_of(tuning, slow.id)
    assert f"times as long as {fast.id}" in loser.reason
    assert (loser.error, loser.layers) == (0, {slow.id: 4})
    assert loser.milliseconds >= 4000 * SLOW
    assert "not listed" in trial_of(tuning, "CpuRef").reason
    assert psutil.Process().children() == children
    assert_right(tuning)


def test_each_backend_gets_the_operators_that_it_is_fast_at():
    one, other = everything(Sin=0, Abs=0), everything(Cos=0, Neg=0)
    tuning = tune(one, other)
    assert places(tuning) == {"sin": one.id, "abs": one.id, "cos": other.id, "neg": other.id}
    assert_right(tuning)


def test_the_mix_of_two_compilers_is_found_though_no_profile_shows_it():
    one = compiler(lambda _, operators: 3 * SLOW * operators.count("Cos"))
    other = compiler(lambda _, operators: 4 * SLOW * operators.count("Sin"))
    tuning = tune(one, other)
    assert (places(tuning)["sin"], places(tuning)["cos"]) == (one.id, other.id)
    assert_right(tuning)


def test_a_part_that_costs_more_than_it_gains_is_taken_back():
    model = model_from("""(float[4] x, float[9] z) => (float[4] y, float[9] w) {
        [small] a = Sin(x)  b = Neg(a)  [again] y = Sin(b)  c = Neg(z)  [large] w = Sin(c)
    }""")
    base = kernels(Sin=lambda x: time.sleep(5 * SLOW * (x.size > 4)), Neg=0)
    device = kernels(Sin=3 * SLOW)
    tuning = tune(device, base, model=model, inputs={**X, "z": np.ones(9, np.float32)})
    assert [layer for layer, id in places(tuning).items() if id == device.id] == ["large"]


def test_several_samples_are_tuned_for_their_total():
    for_short = everything(Sin=lambda x: time.sleep(SLOW * x.size), Abs=0, Cos=0, Neg=0)
    for_long = everything(Sin=4 * SLOW, Abs=0, Cos=0, Neg=0)
    short, long = ({"x": np.ones(size, np.float32)} for size in (1, 16))
    assert places(tune_any_length(for_short, for_long, inputs=short))["sin"] == for_short.id
    assert places(tune_any_length(for_short, for_long, inputs=[short, long]))["sin"] == for_long.id


def test_a_fast_wrong_backend_keeps_only_what_it_gets_right():
    wrong, right = compiler(lambda *_: 0, fuse_wrongly), everything()
    tuning = tune(wrong, right)
    assert "'abs' (Abs) together wrong" in trial_of(tuning, wrong.id).reason
    assert list(places(tuning).values()).count(wrong.id) == 3
    assert tuning.trials[0].name.startswith(f"{wrong.id}, corrected")
    assert_right(tuning)


def test_a_fault_that_only_a_later_sample_shows_is_found():
    wrong = everything(Sin=0, Abs=lambda x: x, Cos=0, Neg=0)
    tuning = tune_any_length(wrong, everything(), inputs=[{"x": floats(1, 0.5)}, X])
    assert places(tuning)["abs"] != wrong.id


def raise_error(x):
    raise OSError("the device is on fire")


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (lambda x: os.kill(os.getpid(), signal.SIGSEGV), "it crashed (signal SIGSEGV)"),
        (lambda x: os._exit(3), "it crashed (exit status 3)"),
        (lambda x: time.sleep(3600), "it did not answer within"),
        (raise_error, "the device is on fire"),
    ],
)
def test_a_candidate_that_fails_loses_and_ends_nothing(failure, reason):
    faulty, sound = everything(Abs=failure), everything()
    tuning = tune(faulty, sound, seconds=15)
    assert reason in trial_of(tuning, faulty.id).reason
    assert set(places(tuning).values()) == {sound.id}


def test_a_leader_that_crashes_later_gives_way_to_those_that_it_beat(tmp_path):
    def crash_if_told(x):
        if (tmp_path / "crash").exists():
            os.kill(os.getpid(), signal.SIGKILL)

    leader = everything(Sin=crash_if_told, Abs=0, Cos=0, Neg=0)
    second = everything(Sin=0, Abs=0, Cos=0)
    last = everything(Sin=lambda x: (tmp_path / "crash").touch())
    tuning = tune(leader, second, last)
    assert "crashed" in trial_of(tuning, leader.id).reason
    assert places(tuning)["abs"] == second.id


class WithOptions(
    armnn.CompilerBackend,
    tuning_options={"lanes": [1, 4]},
    low_precision_options={"half": [True]},
):
    default_options = {"lanes": 2, "half": False}  # noqa: RUF012


def with_options(cost=8 * SLOW):
    backend = compiler(
        lambda self, _: cost / self.options["lanes"] / (1 + 3 * self.options["half"]),
        base=WithOptions,
    )
    exact_load = backend.load

    def load(self, compiled):
        workload = exact_load(self, compiled)
        scale = np.float32(1.01 if self.options["half"] else 1)
        return lambda x: workload(x)[0] * scale

    backend.load = load
    return backend


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({}, {"lanes": 4}),
        ({"tolerance": 0.001}, {"lanes": 4}),
        ({"tolerance": 0.02}, {"lanes": 4, "half": True}),
    ],
)
def test_offered_options_are_tried_and_lower_precision_only_within_a_tolerance(keywords, expected):
    backend = with_options()
    tuning = tune(backend, **keywords)
    assert tuning.trials[0].options == {backend.id: expected}
    assert any("half" in trial.name for trial in tuning.trials) == bool(keywords)


def test_an_option_that_the_user_has_set_is_kept():
    backend = with_options()
    tuning = tune(backend, options={backend.id: {"lanes": 1}})
    assert tuning.trials[0].options == {backend.id: {"lanes": 1}}


def test_a_backend_is_trusted_only_if_the_user_says_so():
    backend, other = compiler(lambda self, _: SLOW * (1 if self.trusted else 3)), everything()
    assert {trial.trust for trial in tune(backend).trials} == {()}
    trials = tune(other, backend, trust=[backend.id]).trials
    assert trials[0].trust == (backend.id,)
    assert all(set(t.trust) == {backend.id}.intersection(t.backends) for t in trials)


def test_every_backend_is_timed_before_any_is_verified_and_cpuref_runs_once(tmp_path, monkeypatch):
    def note_run(self, *arguments):
        with (tmp_path / "runs").open("a") as file:
            file.write("x")
        return compute(self, *arguments)

    compute = Referee._on_reference
    monkeypatch.setattr(Referee, "_on_reference", note_run)
    slow, fast, stages = compiler(lambda *_: 3 * SLOW), with_options(cost=SLOW), []
    tuning = tune(slow, fast, progress=stages.append)
    verified = [stage for stage in stages if stage.startswith("Verifying")]
    assert stages.index(verified[0]) > max(stages.index(f"Timing {b.id}") for b in (slow, fast))
    assert (verified[0], len(verified)) == (f"Verifying {fast.id}", 2)
    assert stages.count("Running CpuRef") == 1
    assert not (tmp_path / "runs").exists()  # no check had to run CpuRef again
    assert trial_of(tuning, slow.id).error < 1e-6


def test_the_third_fastest_wins_if_the_two_that_beat_it_are_wrong():
    def wrong(seconds):
        return kernels(**dict.fromkeys(FUNCTIONS, lambda x: time.sleep(seconds) or x + 1))

    right = everything()
    tuning = tune(right, wrong(SLOW / 8), wrong(0))
    assert set(places(tuning).values()) == {right.id}


def faster_with_fixed_shapes():
    def compile(self, subgraph):
        self.is_fixed = all(tensor.fixed_shape for tensor in subgraph.inputs)
        return exact_compile(self, subgraph)

    backend = compiler(lambda self, _: SLOW / 8 if getattr(self, "is_fixed", 0) else SLOW)
    exact_compile, backend.compile = backend.compile, compile
    return backend


def test_fixed_shapes_are_timed_but_win_only_if_allowed_and_all_samples_agree():
    backend, longer = faster_with_fixed_shapes(), {"x": np.ones(5, np.float32)}
    fixed = f"{backend.id}, fixed shapes"
    tuning = tune_any_length(backend)
    assert "--fix-shapes" in trial_of(tuning, fixed).reason
    assert armnn.Session(tuning.network).run(longer)["y"].shape == (5,)

    tuning = tune_any_length(backend, inputs=[X, X], fix_shapes=True)
    assert tuning.trials[0].name == fixed
    assert_right(tuning)
    with pytest.raises(armnn.InvalidArgumentError, match="got the shape"):
        armnn.Session(tuning.network).run(longer)

    tuning = tune_any_length(backend, inputs=[X, longer], fix_shapes=True)
    assert fixed not in [trial.name for trial in tuning.trials]


def test_dimensions_without_a_symbol_are_fixed_too():
    inputs = [armnn.TensorInfo("x", shape=(None, "n", None, 3))]
    samples = [{"x": np.ones((size, 4, 5, 3))} for size in (1, 2)]
    assert common_sizes(inputs, samples) == {"n": 4, "x[2]": 5}


@pytest.mark.usefixtures("default_check")
def test_the_saved_network_is_not_checked_again_on_the_shapes_of_the_samples(tmp_path, monkeypatch):
    backend, checks = compiler(lambda *_: 0), []
    tune_any_length(backend, inputs=[X] * 4).network.save(tmp_path / "tuned.armnn")
    judge = Referee.judge
    monkeypatch.setattr(Referee, "judge", lambda *given: checks.append(1) or judge(*given))
    with armnn.Session(tmp_path / "tuned.armnn", registry=registry_with(backend)) as session:
        session.run(X)
        assert not checks
        session.run({"x": floats(1, 2)})
        assert checks


def test_without_fork_a_backend_of_the_program_is_tuned_in_this_process(monkeypatch, caplog):
    monkeypatch.setattr("armnn.tools.tuning.runner._CAN_FORK", False)
    faulty, fast = everything(Abs=raise_error), everything(Sin=0, Abs=0, Cos=0, Neg=0)
    tuning = tune(faulty, fast)
    assert set(places(tuning).values()) == {fast.id}
    assert "on fire" in trial_of(tuning, faulty.id).reason
    assert caplog.text.count("run in this process") == 1
    assert_right(tuning)


def test_a_custom_operator_keeps_its_backend_and_is_reported_as_unchecked(caplog):
    custom, slow, fast = new_backend(), everything(), everything(Sin=0)
    armnn.operation("Twice", target=custom.id, domain="acme")(lambda x: x * 2)
    text = "(float[4] x) => (float[4] y) { [sin] a = Sin(x) [own] y = acme.Twice(a) }"
    tuning = tune(slow, fast, custom, model=model_from(text, domains=["acme"]))
    assert places(tuning) == {"sin": fast.id, "own": custom.id}
    assert "'own' on backend" in caplog.text


def test_with_nothing_right_it_says_why():
    with pytest.raises(armnn.ExecutionError, match=r"No candidate was verified.*on fire"):
        tune(everything(Abs=raise_error))
    with pytest.raises(armnn.UnsupportedLayerError, match="no kernel for Cos"):
        tune(kernels(Sin=0))


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"seconds": 0}, "seconds is a number above 0"),
        ({"seconds": math.nan}, "seconds is a number above 0"),
        ({"tolerance": -1}, "tolerance is a number"),
        ({"inputs": []}, "inputs is empty"),
        ({"inputs": {"z": 1}}, r"missing \['x'\]"),
        ({"inputs": X["x"]}, "Expected a dict"),
        ({"outputs": ["nothing"]}, "no value of the main graph"),
        ({"backends": "CpuReff"}, "Did you mean"),
        ({"options": {"CpuRef": {"colour": 1}}}, "has no option 'colour'"),
    ],
)
def test_a_bad_argument_is_refused(keywords, words):
    with pytest.raises(armnn.InvalidArgumentError, match=words):
        armnn.tune(CHAIN, **{"inputs": X, "backends": "CpuRef", **keywords})


@pytest.mark.parametrize(("true_ratio", "is_tie"), [(1.0, True), (0.9, False), (1.1, False)])
def test_paired_timing_sees_through_drift_and_stalls(true_ratio, is_tie):
    def timing(seed):
        noise, drift = random.Random(seed), [1.0]

        def turn(seconds):
            drift[0] *= noise.uniform(0.98, 1.02)
            return seconds * drift[0] * noise.gauss(1, 0.02) * (1 + 2 * (noise.random() < 0.05))

        return paired_timing(partial(turn, true_ratio), partial(turn, 1.0), math.inf)

    timings = list(map(timing, range(100)))
    assert sum(each.is_tie == is_tie for each in timings) >= 90
    assert is_tie or all((each.ratio < 1) == (true_ratio < 1) for each in timings)


def test_a_plain_win_is_no_tie_however_unsteady():
    challenger, leader = iter([35.0, 8.0]), iter([72.0, 89.0])
    assert not paired_timing(challenger.__next__, leader.__next__, math.inf).is_tie


def test_installed_engines_are_tuned_in_new_interpreters(tmp_path):
    trap = TRAPS["layer_norm_whose_means_drop_their_axis"]()
    tuning = armnn.tune(trap.model, trap.inputs, ["OpenVino", "OnnxRuntime", "CpuRef"], seconds=20)
    assert {"OpenVino", "OnnxRuntime", "CpuRef"} <= {trial.name for trial in tuning.trials}
    tuning.network.save(tmp_path / "tuned.armnn")
    with armnn.Session(tmp_path / "tuned.armnn", strict=True) as session:
        trap.check(session)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["minilm", "silero"])
def test_a_real_model_leaves_the_slow_backends_that_were_listed_first(name):
    model = ALL_MODELS[name]
    listed = ["SampleDynamic", "CpuRef", "OpenVino", "OnnxRuntime"]
    tuning = armnn.tune(model.path(), model.inputs(), listed, workers=["OpenVino"])
    assert tuning.trials[0].backends[0] in ("OpenVino", "OnnxRuntime")
    with armnn.Session(tuning.network, strict=True) as session:
        actual = session.run(model.inputs())
    for output, expected in onnxruntime_outputs(model, model.inputs()).items():
        assert relative_error(actual[output], expected) < 1e-4
