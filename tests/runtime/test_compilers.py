"""`CompilerBackend`, the search for what broke a compile, and doubtful claims."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn
from tests.support.backends import Claims
from tests.support.models import floats, model_from, new_backend, registry_with
from tests.support.toy_compiler import Toy


def chain(length):
    layers = " ".join(f"[n{i}] v{i + 1} = Neg(v{i})" for i in range(length))
    return model_from(f"(float[1] v0) => (float[1] v{length}) {{ {layers} }}")


def failing_on(is_bad, tried, error=lambda part: RuntimeError("internal error")):
    def compile(self, part):
        tried.append(names := [layer.name for layer in part])
        if is_bad(names):
            raise error(part)
        return Toy.compile(self, part)

    return new_backend(Toy, compile=compile)


def open_session(model, *backends, **keywords):
    listed = [*(backend.id for backend in backends), "CpuRef"]
    return armnn.Session(model, listed, registry=registry_with(*backends), profile=True, **keywords)


def on_cpu_ref(session):
    return {placed.layer for placed in session.placement if placed.backend == "CpuRef"}


@settings(max_examples=40)
@given(st.data())
def test_exactly_the_layers_to_blame_move_on(data):
    size = data.draw(st.integers(1, 12))
    reads = [data.draw(st.tuples(*[st.integers(0, i)] * 2)) for i in range(size)]
    layers = " ".join(f"[n{i}] v{i + 1} = Add(v{a}, v{b})" for i, (a, b) in enumerate(reads))
    model = model_from(f"(float[1] v0) => (float[1] v{size}) {{ {layers} }}")
    bad, tried = {f"n{i}" for i in data.draw(st.sets(st.integers(0, size - 1)))}, []
    session = open_session(model, failing_on(bad.intersection, tried))
    assert on_cpu_ref(session) == bad
    assert len(set(map(tuple, tried))) == len(tried)
    assert session.run({"v0": [1]}) == armnn.Session(model, "CpuRef").run({"v0": [1]})


def test_the_rest_is_compiled_whole_after_few_tries():
    tried = []
    backend = failing_on(lambda names: "n100" in names, tried)
    session = open_session(chain(256), backend)
    session.run({"v0": [1]})
    assert [len(event.layers) for event in session.profile.events] == [100, 1, 155]
    assert len(tried) <= 2 * 8 + 3
    assert session.placement[100].declined[backend.id].endswith("RuntimeError: internal error")


def test_layers_that_fail_only_together_are_compiled_apart():
    session = open_session(chain(4), failing_on(lambda names: {"n1", "n2"} <= set(names), []))
    assert not on_cpu_ref(session)
    assert session.run({"v0": [1]})["v4"] == 1


def test_a_compiler_that_names_the_layers_spares_the_search():
    def error(part):
        return armnn.UnsupportedLayerError("too wide", layers=[part.layers[5]])

    tried = []
    session = open_session(chain(16), failing_on(lambda names: "n5" in names, tried, error))
    assert (on_cpu_ref(session), len(tried)) == ({"n5"}, 3)


def test_a_compiler_that_fails_on_everything_is_given_up_soon():
    tried = []
    assert len(on_cpu_ref(open_session(chain(500), failing_on(bool, tried)))) == 500
    assert len(tried) < 40


@pytest.mark.parametrize(
    ("members", "complaint"),
    [
        ({"compile": lambda self, part: "text"}, "returned str; return bytes"),
        ({"get_target": lambda self: 3}, "get_target returned 3"),
        ({"load": armnn.CompilerBackend.load}, "abstract"),
    ],
)
def test_a_broken_compiler_says_how_and_the_model_still_runs(members, complaint, caplog):
    session = open_session(chain(3), new_backend(Toy, **members))
    assert complaint in caplog.text + str(session.placement[0].declined)
    assert session.run({"v0": [1]})["v3"] == -1


def test_a_buffer_that_the_compiler_fills_again_is_copied():
    buffer = bytearray(500)

    def compile(self, part):
        buffer[:] = Toy.compile(self, part).ljust(500)
        return buffer

    model = model_from("(float[1] x) => (float[1] y) { a = Abs(x)  b = Relu(a)  y = Neg(b) }")
    assert open_session(model, new_backend(Toy, compile=compile)).run({"x": [-2]})["y"] == -2


def test_a_device_that_is_absent_at_load_is_skipped(caplog):
    def load(self, compiled):
        raise armnn.BackendUnavailableError("no device is plugged in")

    backend = new_backend(Toy, load=load)
    assert len(on_cpu_ref(open_session(chain(2), backend))) == 2
    assert "no device is plugged in. It is skipped" in caplog.text
    with pytest.raises(armnn.BackendUnavailableError, match="no device"):
        open_session(chain(2), backend, strict=True)


def doubting():
    return new_backend(Toy, is_layer_supported=lambda *_: armnn.Support.doubtful("it rounds"))


def test_a_doubtful_layer_goes_to_a_later_backend_that_takes_it_outright(caplog):
    first, second = doubting(), doubting()
    (placed,) = open_session(chain(1), first, second).placement
    assert (placed.backend, list(placed.declined.values())) == ("CpuRef", ["it rounds"] * 2)
    assert not caplog.text


def test_a_doubtful_layer_stays_with_a_warning_if_nobody_else_runs_it(caplog):
    first, broken = doubting(), failing_on(bool, [])
    registry = registry_with(first, broken)
    with armnn.Session(chain(2), [first.id, broken.id], registry=registry) as session:
        assert {placed.backend for placed in session.placement} == {first.id}
    (warning,) = caplog.messages
    assert "it rounds" in warning
    assert f"trust=['{first.id}']" in warning


@pytest.mark.parametrize("by_name", [True, False])
def test_a_trusted_backend_keeps_its_doubtful_layers_and_knows_it(by_name, caplog):
    backend, seen = doubting(), []
    backend.note = lambda self, call: seen.append(self.trusted)
    assert not on_cpu_ref(open_session(chain(1), backend, trust=[backend.id] if by_name else True))
    assert all(seen)
    assert not caplog.text


def test_trust_changes_no_plain_refusal_and_names_listed_backends():
    backend = new_backend(get_layer_support=lambda _: Claims())
    assert on_cpu_ref(open_session(chain(1), backend, trust=True)) == {"n0"}
    with pytest.raises(armnn.InvalidArgumentError, match="trust names the backend 'Nobody'"):
        open_session(chain(1), trust=["Nobody"], strict=True)


@pytest.mark.parametrize(("pairs", "warns"), [(6, False), (50, True)])
def test_a_split_that_goes_back_and_forth_names_the_cause_and_the_cure(pairs, warns, caplog):
    layers = " ".join(f"a{i} = Neg(v{i})  v{i + 1} = Sign(a{i})" for i in range(pairs))
    backend = new_backend(Toy)
    open_session(model_from(f"(float[1] v0) => (float[1] v{pairs}) {{ {layers} }}"), backend)
    assert bool(caplog.messages) == warns
    for words in ("99 times", "50 of them Sign (no toy)", "trust=", "list 'CpuRef' first"):
        assert (words in caplog.text) == warns


def test_only_the_backends_that_are_needed_are_started():
    started = []
    first, second = new_backend(Toy), new_backend(Toy, __init__=lambda _: started.append(1))
    registry = armnn.BackendRegistry()
    registry.register(first.id, first, priority=1)
    registry.register(second.id, second)
    assert armnn.Session(chain(2), registry=registry).run({"v0": floats(1)})["v2"] == np.ones(1)
    assert not started
    armnn.Session(chain(2), registry=registry, strict=True)
    assert started
