"""Which backends a session uses, and what it says about the others."""

import sys

import pytest

import armnn
from tests.support.models import floats, model_from, new_backend, registry_with

ADD = model_from("(float[2] a, float[2] b) => (float[2] y) { [sum] y = Add(a, b) }")


def adder(**members):
    backend = new_backend(**members)
    armnn.operation("Add", target=backend.id)(lambda a, b: a + b)
    return backend


def backend_of(model=ADD, *arguments, **keywords):
    with armnn.Session(model, *arguments, **keywords) as session:
        return session.placement[0].backend


def test_the_sample_alone_adds():
    with armnn.Session(ADD, ["SampleDynamic"]) as session:
        assert session.run({"a": floats(5, 3), "b": floats(10, 8)})["y"].tolist() == [15, 11]


def test_a_layer_that_nobody_takes_names_each_backend_and_its_reason():
    text = "(float[1,1,3,3] x, float[1,1,2,2] w) => (float[1,1,2,2] y) { [edges] y = Conv(x, w) }"
    with pytest.raises(armnn.UnsupportedLayerError, match=r"'edges' \(Conv\).*SampleDynamic: it"):
        armnn.Session(model_from(text), ["SampleDynamic"])
    other = adder()
    reasons = f"SampleDynamic: it runs Add alone; {other.id}: it has no kernel for Conv"
    with pytest.raises(armnn.UnsupportedLayerError, match=reasons):
        armnn.Session(model_from(text), ["SampleDynamic", other.id], registry=registry_with(other))


def test_the_first_listed_backend_wins():
    assert backend_of(ADD, ["SampleDynamic", "CpuRef"]) == "SampleDynamic"
    assert backend_of(ADD, ["CpuRef", "SampleDynamic"]) == "CpuRef"
    assert backend_of(ADD, "CpuRef") == "CpuRef"


def test_without_a_list_priority_decides_and_cpu_ref_is_last(monkeypatch):
    low, high = adder(), adder()
    registry = armnn.BackendRegistry()
    registry.register("CpuRef", armnn.backend_registry().get_factory("CpuRef"), priority=99)
    registry.register(low.id, low, priority=-5)
    assert backend_of(registry=registry) == low.id
    registry.register(high.id, high)
    assert backend_of(registry=registry) == high.id
    monkeypatch.setenv("ARMNN_BACKENDS", f" {low.id} , CpuRef, ")
    assert backend_of(registry=registry) == low.id


def test_a_passed_or_swapped_registry_is_not_loaded_into():
    registry = armnn.BackendRegistry()
    with pytest.raises(armnn.BackendUnavailableError, match="No backend is registered"):
        armnn.Session(ADD, registry=registry)
    with armnn.backend_registry().swapped():
        with pytest.raises(armnn.BackendUnavailableError, match="unknown"):
            armnn.Session(ADD, "SampleDynamic")
        assert len(armnn.backend_registry()) == 0


def test_an_unknown_backend_is_skipped_with_its_options_and_hints(caplog):
    keywords = {"options": {"Nope": {"x": 1}}, "hints": {"no such layer": "Nope"}}
    assert backend_of(ADD, ["Nope", "CpuRef"], **keywords) == "CpuRef"
    assert "'Nope' is unknown" in caplog.text
    with pytest.raises(armnn.BackendUnavailableError, match="'Nope' is unknown"):
        armnn.Session(ADD, ["Nope", "CpuRef"], strict=True)


def test_a_misspelt_or_missing_backend_gets_advice():
    with pytest.raises(armnn.InvalidArgumentError, match="Did you mean 'CpuRef'"):
        armnn.Session(ADD, ["cpuref"])
    with pytest.raises(armnn.BackendUnavailableError, match="Install its distribution"):
        armnn.Session(ADD, ["OpenVino"], registry=armnn.BackendRegistry())


@pytest.mark.parametrize(
    ("factory", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: sys.exit(3), "SystemExit: 3"),
        (lambda: None, "returned None"),
        (new_backend(id="Other"), "the id 'Other'"),
        (new_backend(id="Bad", get_layer_support=lambda self: 1 / 0), "ZeroDivisionError"),
    ],
)
def test_a_bad_factory_makes_its_backend_alone_unavailable(factory, cause, caplog):
    registry = registry_with()
    registry.register("Bad", factory)
    assert backend_of(ADD, ["Bad", "CpuRef"], registry=registry) == "CpuRef"
    assert "'Bad' is unavailable" in caplog.text
    with pytest.raises(armnn.BackendUnavailableError, match=f"No listed backend is left.*{cause}"):
        armnn.Session(ADD, ["Bad", "Nope"], registry=registry)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [(lambda layer: 1 / 0, "raised ZeroDivisionError"), (lambda layer: True, "returned True")],
)
def test_a_broken_support_query_is_a_refusal(answer, reason):
    support = type("Support", (), {"is_layer_supported": staticmethod(answer)})()
    backend = new_backend(get_layer_support=lambda self: support)
    with armnn.Session(ADD, [backend.id, "CpuRef"], registry=registry_with(backend)) as session:
        assert reason in session.placement[0].declined[backend.id]


def test_options_are_there_before_the_first_call_and_must_be_declared():
    seen = []

    def get_layer_support(self):
        seen.append(dict(self.options))
        return armnn.Backend.get_layer_support(self)

    backend = adder(default_options={"a": 1, "b": 2}, get_layer_support=get_layer_support)
    registry = registry_with(backend)
    backend_of(ADD, backend.id, registry=registry, options={backend.id: {"b": 3}})
    assert seen == [{"a": 1, "b": 3}]
    with pytest.raises(armnn.InvalidArgumentError, match=r"no option 'c'. Its options are: a, b"):
        armnn.Session(ADD, backend.id, registry=registry, options={backend.id: {"c": 3}})


def test_a_hint_moves_a_layer_but_never_to_an_unlisted_backend(caplog):
    assert backend_of(ADD, ["CpuRef", "SampleDynamic"], hints={"sum": "SampleDynamic"}) != "CpuRef"
    assert backend_of(ADD, ["CpuRef"], hints={"sum": "SampleDynamic"}) == "CpuRef"
    assert "not among the listed" in caplog.text
    with pytest.raises(armnn.InvalidArgumentError, match="Did you mean 'sum'"):
        armnn.Session(ADD, ["CpuRef"], hints={"summ": "CpuRef"})


def test_a_hinted_backend_may_still_decline():
    model = model_from("(float[2] x) => (float[2] y) { [r] y = Relu(x) }")
    with armnn.Session(model, ["CpuRef", "SampleDynamic"], hints={"r": "SampleDynamic"}) as session:
        (layer,) = session.placement
    assert (layer.backend, list(layer.declined)) == ("CpuRef", ["SampleDynamic"])


def test_dims_let_a_backend_that_needs_fixed_shapes_take_a_layer():
    backend = new_backend()
    armnn.operation(
        "Relu",
        target=backend.id,
        supports=lambda layer: None if layer.inputs[0].fixed_shape else "shape is not fixed",
    )(abs)
    model = model_from(
        "(float[N] x) => (float[N] y) { s = Shape(x) r = Reshape(x, s) y = Relu(r) }"
    )
    keywords = {"backends": [backend.id, "CpuRef"], "registry": registry_with(backend)}
    with armnn.Session(model, **keywords) as session:
        assert session.placement[-1].declined == {backend.id: "shape is not fixed"}
    with armnn.Session(model, dims={"N": 2}, **keywords) as session:
        assert session.run({"x": [-1, 2]})["y"].tolist() == [1, 2]
        assert session.inputs["x"].shape == ("N",)
        with pytest.raises(armnn.InvalidArgumentError, match=r"expected float32 \[2\]"):
            session.run({"x": [1, 2, 3]})
    with pytest.raises(armnn.InvalidArgumentError, match=r"dims names 'M'.*are: N"):
        armnn.Session(model, dims={"M": 2}, **keywords)
    with pytest.raises(armnn.InvalidArgumentError, match="size of 0 or more"):
        armnn.Session(model, dims={"N": -2}, **keywords)
