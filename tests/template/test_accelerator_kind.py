"""The generated accelerator, built from its C source, on whole networks."""

import json
import sys
import sysconfig
from importlib import import_module

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn
from armnn.tools.cli import main
from tests.support.models import model_from, registry_with
from tests.support.real_models import ALL_MODELS, onnxruntime_outputs, relative_error
from tests.support.venvs import run

BACKENDS = ["Int8Npu", "CpuRef"]
RESNET = ALL_MODELS["resnet18-qdq"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accelerator")
    CliRunner().invoke(main, ["new", "Int8Npu", "--kind", "accelerator", "--output-dir", folder])
    package = folder / "armnn-backend-int8npu" / "src" / "armnn_backend_int8npu"
    flags = ["-O3", "-std=c11", "-Wall", "-Wextra", "-Werror", "-fPIC", "-fwrapv"]
    link = sysconfig.get_config_var("LDSHARED").split()
    run(
        *link, *flags, "-I", sysconfig.get_path("include"), "_device.c", "-o_device.so", cwd=package
    )
    return package.parent


@pytest.fixture(scope="module")
def package(source):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(source)
        import_module("armnn_backend_int8npu.backend")
        return import_module("armnn_backend_int8npu")


@pytest.fixture(scope="module")
def registry(package):
    return registry_with(package.backend.Int8NpuBackend)


def group_model(op, attributes, shape, dtype, seed, activation=False):
    """Return one group whose scales are powers of 2, so that CpuRef's floats are exact."""
    random = np.random.default_rng(seed)
    limits = np.iinfo(dtype)

    def integers(size=()):
        return np.asarray(random.integers(limits.min, limits.max, size, dtype, endpoint=True))

    weights = {"s": np.float32(0.25), "z": integers(), "yz": integers()}
    weights["ys"] = np.float32(2.0 ** random.integers(-3, 3))
    inputs, lines, operands = {"q": integers(shape)}, [], "x"
    if op == "Add":
        inputs["r"] = integers(shape)
        lines, operands = ["other = DequantizeLinear(r, ys, yz)"], "x, other"
    elif op in ("Conv", "Gemm"):
        groups, axis = attributes.get("group", 1), 1 - attributes.get("transB", 1)
        size = (2 * groups, shape[1] // groups, *attributes.get("kernel_shape", ()))
        weights["w"] = np.moveaxis(random.integers(-128, 128, size, np.int8), 0, axis)
        weights["ws"] = np.float32(2.0 ** random.integers(-9, -5, size[0]))
        weights["b"] = random.integers(-999, 999, size[0], np.int32)
        lines = [f"weights = DequantizeLinear <axis={axis}> (w, ws)"]
        lines += ["bias = DequantizeLinear <axis=0> (b, ws)"] * (seed % 2)
        operands = "x, weights" + ", bias" * (seed % 2)
    stated = ", ".join(f"{name}={value}" for name, value in attributes.items())
    declared = ", ".join(f"{np.dtype(dtype)}{list(shape)} {name}" for name in inputs)
    text = f"""({declared}) => (y) {{ x = DequantizeLinear(q, s, z)  {" ".join(lines)}
        t = {op} {f"<{stated}>" * bool(stated)} ({operands})  {"u = Relu(t)" * activation}
        y = QuantizeLinear({"u" if activation else "t"}, ys, yz) }}"""
    return model_from(text, opset=19, weights=weights), inputs


@st.composite
def groups(draw):
    def sizes(least, most, count=2):
        return [draw(st.integers(least, most)) for _ in range(count)]

    op = draw(
        st.sampled_from(["Conv", "Gemm", "Add", "MaxPool", "AveragePool", "GlobalAveragePool"])
    )
    shape, attributes = [*sizes(1, 3), *sizes(5, 7)], {}
    if op in ("Conv", "MaxPool", "AveragePool"):
        kernel = sizes(1, 3)
        pads = [draw(st.integers(0, size - 1)) for size in kernel * 2]
        attributes = {"kernel_shape": kernel, "pads": pads}
        attributes |= {"strides": sizes(1, 3), "dilations": sizes(1, 2)}
    if op == "Conv":
        attributes["group"] = draw(st.integers(1, 3))
        shape[1] *= attributes["group"]
    elif op == "AveragePool":
        attributes["count_include_pad"] = draw(st.integers(0, 1))
    elif op == "Gemm":
        shape, attributes = sizes(1, 40), {"transB": draw(st.integers(0, 1))}
    dtype = draw(st.sampled_from([np.int8, np.uint8]))
    return group_model(op, attributes, shape, dtype, draw(st.integers(0, 99)), draw(st.booleans()))


@settings(max_examples=80)
@given(groups())
def test_each_command_gives_the_references_integers(registry, group):
    model, inputs = group
    with armnn.Session(model, "CpuRef") as reference:
        expected = reference.run(inputs)["y"]
    with armnn.Session(model, "Int8Npu", registry=registry) as session:
        np.testing.assert_array_equal(session.run(inputs)["y"], expected, strict=True)


@pytest.mark.parametrize(
    ("op", "attributes", "shape", "reason"),
    [
        ("Sigmoid", {}, [1, 2], "no command for this Sigmoid"),
        ("Flatten", {}, [1, 2, 3, 3], "single pixels only"),
        ("Gemm", {"alpha": 2.0, "transB": 1}, [1, 2], "needs alpha=1"),
        ("MaxPool", {"kernel_shape": [2]}, [1, 2, 3], "2 or 4 fixed sizes"),
        ("Add", {}, [0, 2], "2 or 4 fixed sizes"),
    ],
)
def test_it_says_what_the_device_cannot_do(registry, op, attributes, shape, reason):
    model, _ = group_model(op, attributes, shape, np.int8, 0)
    with armnn.Session(model, BACKENDS, registry=registry) as session:
        assert {layer.backend for layer in session.placement} == {"CpuRef"}
        assert reason in next(p.declined["Int8Npu"] for p in session.placement if p.op == op)


def test_the_driver_refuses_commands_that_leave_their_memory(package):
    model, inputs = group_model("Conv", {"kernel_shape": [2, 2]}, [1, 2, 3, 3], np.int8, 1)
    parts = []
    spy = type(
        "Spy", (package.backend.Int8NpuBackend,), {"load": lambda _, c: parts.append(c) or id}
    )
    armnn.Session(model, "Int8Npu", registry=registry_with(spy)).close()
    data, device = bytes(parts[0].data), package._device
    start, count, _ = package.compiler.FOOTER.unpack(data[-24:])

    def run_with(field, value):
        regions = [(device.allocate(size), 0) for size in (len(data), 1, inputs["q"].size, 8)]
        device.write(regions[0], data)
        device.write((regions[0][0], start + 8 * field), np.int64(value).tobytes())
        device.run(start, count, tuple(regions))

    run_with(0, 0)
    counts_padding, low, high = 30, 33, 34  # any value of these stays inside
    for field in set(range(35)) - {counts_padding, low, high}:
        for value in (-(2**40), 2**40):
            with pytest.raises(ValueError, match="refuses command 0"):
                run_with(field, value)
    with pytest.raises(ValueError, match="outside the device buffer"):
        device.read((device.allocate(4), 2), 3)


def test_without_the_device_a_model_runs_elsewhere(registry, monkeypatch, caplog):
    model, inputs = group_model("Add", {}, [2, 3], np.uint8, 0)
    monkeypatch.setenv("SIMULATED_DEVICE", "absent")
    with armnn.Session(model, BACKENDS, registry=registry) as session:
        assert session.run(inputs)["y"].shape == (2, 3)
        assert {layer.backend for layer in session.placement} == {"CpuRef"}
    assert "no device was found" in caplog.text


@pytest.fixture(scope="module")
def is_near_enough():
    """Tell whether logits are as near to the float model's as ONNX Runtime's quantized ones."""
    inputs = RESNET.inputs()
    exact = onnxruntime_outputs(ALL_MODELS["resnet18"], inputs)["logits"]
    engines = relative_error(onnxruntime_outputs(RESNET, inputs)["logits"], exact)
    # One value that rounds the other way changes all after it, and the error by a few percent.
    return lambda logits: relative_error(logits, exact) < 1.1 * engines


def check_resnet(session, is_near_enough):
    """Return the operators of each part on the device."""
    assert is_near_enough(session.run(RESNET.inputs())["logits"])
    assert {p.backend for p in session.placement if p.op == "Conv"} == {"Int8Npu"}
    assert not session.fallbacks
    crossing = [t.tensor for t in session.transfers if "Int8Npu" in (t.source, t.destination)]
    assert crossing
    assert all(name.endswith("_QuantizeLinear_Output") for name in crossing)
    ops = {layer.layer: layer.op for layer in session.placement}
    events = [event for event in session.profile.events if event.backend == "Int8Npu"]
    return [[ops[layer] for layer in event.layers] for event in events if event.layers]


def test_a_quantized_resnet_is_one_part_that_only_integers_enter(registry, is_near_enough):
    with armnn.Session(RESNET.path(), BACKENDS, registry=registry, profile=True) as session:
        (part,) = check_resnet(session, is_near_enough)
    assert (part.count("Conv"), part.count("Add"), part.count("Gemm")) == (20, 8, 1)
    assert len(session.transfers) == 2


def test_with_add_left_to_another_backend(registry, is_near_enough):
    backends = ["SampleDynamic", *BACKENDS]
    with armnn.Session(RESNET.path(), backends, registry=registry, profile=True) as session:
        parts = check_resnet(session, is_near_enough)
    assert {p.backend for p in session.placement if p.op == "Add"} == {"SampleDynamic"}
    assert len(parts) == 9


BOARD = """
import sys, numpy, armnn
from armnn_backend_int8npu.backend import Int8NpuBackend
Int8NpuBackend.compile = None
armnn.register_backend(Int8NpuBackend)
with armnn.Session(sys.argv[1], strict=True) as session:
    logits = session.run(dict(numpy.load(sys.argv[2])))["logits"]
assert "onnx" not in sys.modules and not session.fallbacks
print(logits.tolist())
"""


@pytest.mark.parametrize("first", [[], pytest.param(["SampleDynamic"], marks=pytest.mark.slow)])
def test_a_resnet_from_a_build_host(source, registry, is_near_enough, first, tmp_path, monkeypatch):
    with monkeypatch.context() as build_host:
        build_host.setenv("SIMULATED_DEVICE", "absent")
        network = armnn.optimize(
            armnn.load_model(RESNET.path()), first + BACKENDS, registry=registry
        )
        network.save(tmp_path / "resnet.armnn")
    assert {p.backend for p in network.placement if p.op == "Conv"} == {"Int8Npu"}
    np.savez(tmp_path / "inputs.npz", **RESNET.inputs())

    files = (tmp_path / "resnet.armnn", tmp_path / "inputs.npz")
    board = run(sys.executable, "-c", BOARD, *files, cwd=source)

    assert is_near_enough(np.float32(json.loads(board.stdout)))
