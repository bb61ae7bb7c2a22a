"""Any combination of a session's features gives the answers of CpuRef alone."""

import random

import numpy as np
import onnx
import pytest

import armnn
from tests.support import flawed
from tests.support.models import model_from

ARITY = {"Add": 2, "Sub": 2, "Max": 2, "Neg": 1, "Abs": 1}
IDS = [each.id for each in flawed.CLASSES]


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """The flawed backends, installed as distributions, so that they can be cached."""
    armnn.load_dynamic_backends()  # first, or the shared registry would get the flawed ones too
    flawed.install(folder := tmp_path_factory.mktemp("site"))
    registry = armnn.BackendRegistry()
    registry.register("CpuRef", armnn.backend_registry().get_factory("CpuRef"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        armnn.load_dynamic_backends(registry, paths=[folder], isolate="never")
        yield registry


def draw_layers(rng, names, prefix, count, may_nest):
    lines = []
    for number in range(count):
        name, op = f"{prefix}{number}", rng.choice(["Sub", *ARITY, *["If", "Loop"] * may_nest])
        if op == "If":
            then, other = (draw_layers(rng, [*names], f"{name}{side}", 2, False) for side in "te")
            lines.append(f"""{name} = If(c) <then_branch = t () => (float[n] {name}t1) {{ {then} }},
                else_branch = e () => (float[n] {name}e1) {{ {other} }}>""")
        elif op == "Loop":
            body = draw_layers(rng, [*names, f"{name}s"], f"{name}b", 2, False)
            lines.append(f"""{name} = Loop(twice, yes, {names[-1]}) <body = b (int64 {name}i,
                bool {name}c, float[n] {name}s) => (bool {name}d, float[n] {name}b1) {{
                {name}d = Identity({name}c) {body} }}>""")
        else:
            inputs = [rng.choice(names[-3:]), rng.choice([*names, "w"])][: ARITY[op]]
            lines.append(f"{name} = {op}({', '.join(inputs)})")
        names.append(name)
    return " ".join(lines)


def draw_model(rng):
    names = ["x"]
    layers = draw_layers(rng, names, "v", rng.randint(3, 7), may_nest=True)
    weights = {"w": np.float32([3]), "twice": np.int64(2), "yes": np.True_}
    text = f"(float[n] x, bool c) => (float[n] {names[-1]}, float[n] {names[1]}) {{ {layers} }}"
    return model_from(text, weights=weights), names[1:]


def draw_keywords(rng, values, folder):
    listed = rng.sample(IDS, rng.randint(1, 3))
    verify, fallback = rng.choice([None, None, False, 9]), rng.random() < 0.5
    trusted = [id for id in listed if rng.random() < 0.3]
    options = {id: {"declines": rng.random() < 0.3} for id in listed}
    for id in listed:
        options[id]["fails"] = fallback and rng.random() < 0.3
        if verify or (verify is None and id not in trusted):  # only then must a fault be found
            options[id]["wrong_from"] = rng.choice([None, 1, 3])
    compiling = {
        "backends": [*listed, "CpuRef"],
        "options": options,
        "trust": trusted,
        "outputs": rng.sample(values, 2) if rng.random() < 0.3 else None,
        "import_enabled": rng.random() < 0.8,
    }
    running = {
        "verify": verify,
        "fallback": fallback,
        "workers": [rng.choice(listed)] * (rng.random() < 0.25),
        "cache": rng.random() < 0.4 and folder / "cache",
        "profile": rng.random() < 0.2,
    }
    return compiling, running


@pytest.mark.parametrize(
    "seed", [*range(24), *(pytest.param(n, marks=pytest.mark.slow) for n in range(24, 200))]
)
def test_the_answers_are_those_of_cpu_ref(seed, registry, tmp_path, default_check, caplog):
    rng, values = random.Random(seed), np.random.default_rng(seed)
    model, inner_values = draw_model(rng)
    compiling, running = draw_keywords(rng, inner_values, tmp_path)
    reference = armnn.Session(model, "CpuRef", outputs=compiling["outputs"])
    onnx.save(model, source := tmp_path / "m.onnx")
    if rng.random() < 0.4:
        network = armnn.optimize(armnn.load_model(source), registry=registry, **compiling)
        network.save(source := tmp_path / "m.armnn")
        compiling = {}

    for _start in range(2):  # the second finds the cache and the remembered checks
        with armnn.Session(
            source, registry=registry, strict=True, **compiling, **running
        ) as session:
            for size, condition in [(2, True), (3, False), (3, True), (2, False)]:
                inputs = {"x": values.standard_normal(size, np.float32), "c": condition}
                inputs = {name: inputs[name] for name in session.inputs}
                names = rng.choice([None, list(session.outputs)[-1:]])
                actual = session.run(inputs, outputs=names, keep=rng.random() < 0.3)
                expected = reference.run(inputs, outputs=names)
                np.testing.assert_equal({n: np.asarray(v) for n, v in actual.items()}, expected)
    assert "not cached" not in caplog.text
