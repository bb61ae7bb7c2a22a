import io
import json
import os
import stat
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import armnn
from tests.support.models import floats, model_from, new_backend
from tests.support.processes import posix_only

SUBTRACT = "(float[n] a, float[n] b) => (float[n] y) { y = Sub(a, b) }"
NEGATE = "(float[n] x) => (float[n] y) { y = Neg(x) }"


def written(path="out.npz"):
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def folder_contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    "inputs",
    [
        ["both.npz"],
        ["a.npy", "b.npy"],
        ["b=lr=0.1.npy", "a=a.npy"],
        ["a=both.npz", "b=unnamed.npz"],
    ],
)
def test_inputs_from_files(inputs, cli, save):
    a, b = np.array([5.0, 3.0]), np.array([1, 8], ">i4")
    np.savez_compressed("both.npz", b=b, a=a)
    np.savez("unnamed.npz", b)
    for name, array in {"a": a, "b": b, "lr=0.1": b}.items():
        np.save(f"{name}.npy", array)
    printed = cli("run", save(SUBTRACT), *(f"--input={i}" for i in inputs), "-o", "out.npz").stdout
    np.testing.assert_array_equal(written()["y"], floats(4, -5), strict=True)
    assert "4, -5" in printed
    assert "Layers: 1 on CpuRef." in printed


def test_a_single_input_needs_no_name(cli, save):
    np.save("lr=0.1.npy", floats(2))
    cli("run", save(NEGATE), "-i", "lr=0.1.npy", "-o", "out")
    assert written("out")["y"] == -2


def test_a_seed_gives_the_same_inputs_again(cli, save):
    outputs = []
    for seed in ([], ["--seed", 0], ["--seed", 1]):
        cli("run", save(NEGATE), "--dim", "n=7", *seed, "-o", "out.npz")
        outputs.append(written()["y"].tolist())
    assert len(outputs[0]) == 7
    assert outputs[0] == outputs[1] != outputs[2]


def test_a_missing_input_is_made_up_only_on_request(cli, refused, save):
    np.save("a.npy", floats(1, 2, 3))
    assert "No file holds the inputs ['b']" in refused("run", save(SUBTRACT), "-i", "a.npy")
    cli("run", "model.onnx", "-i", "a.npy", "--seed", 0, "-o", "out.npz")
    assert written()["y"].shape == (3,)


@pytest.mark.parametrize("name", ["file", "allow_pickle", "a/b:0", "a.npy", "出力 1"])
def test_an_output_keeps_its_name(name, cli, save):
    model = model_from(NEGATE)
    model.graph.output[0].name = model.graph.node[0].output[0] = name
    cli("run", save(model), "-o", "out.npz")
    assert list(written()) == [name]


@pytest.mark.parametrize(("name", "stored"), [("/a/b", "%2Fa/b"), ("../up", "%2E./up")])
def test_a_name_that_leads_out_of_the_archive_is_escaped_and_shown(name, stored, cli, save):
    model = model_from(NEGATE)
    model.graph.output[0].name = model.graph.node[0].output[0] = name
    assert f"{name!r} is stored as {stored!r}" in cli("run", save(model), "-o", "out.npz").stdout
    assert list(written()) == [stored]


def test_outputs_that_numpy_cannot_store_as_they_are(cli, save):
    model = save(
        """(string[2] words, float[1] x) => (string[2] same, bfloat16[1] short, seq(float) pair) {
            same = Identity(words)
            short = Cast<to = 16>(x)
            negative = Neg(x)
            pair = SequenceConstruct(x, negative)
        }"""
    )
    np.savez("in.npz", words=["héllo", "\x1b[2J"], x=floats(1.5))
    printed = cli("run", model, "-i", "in.npz", "-o", "out.npz").stdout
    assert {name: array.tolist() for name, array in written().items()} == {
        "same": ["héllo", "\x1b[2J"],
        "short": [1.5],
        "pair/0": [1.5],
        "pair/1": [-1.5],
    }
    assert r"'\x1b[2J'" in printed


def test_the_summary_counts_nans(cli, save):
    np.save("x.npy", floats(np.nan, np.nan, 1, 2, 3, 4, 5))
    assert "-5 to -1, 2 NaN" in cli("run", save(NEGATE), "-i", "x.npy").stdout


def test_the_trace_has_each_layer(cli, five_layers):
    cli("run", five_layers, "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    ran_on = {e["name"]: e["args"]["backend"] for e in events if e["cat"] == "workload"}
    assert ran_on == {
        **dict.fromkeys(["shift", "double"], "SampleDynamic"),
        **dict.fromkeys(["clip", "flip", "count"], "CpuRef"),
    }


def test_options_reach_the_backend_with_their_types(cli, save):
    seen = {}

    def get_layer_support(self):
        seen.update(self.options)
        return armnn.Backend.get_layer_support(self)

    given = {"threads": "2", "fast": "false", "loud": "False", "device": "GPU.1"}
    backend = new_backend(default_options=dict.fromkeys(given), get_layer_support=get_layer_support)
    options = [f"--option={backend.id}.{key}={text}" for key, text in given.items()]
    with armnn.backend_registry().registered(backend.id, backend):
        cli("run", save(NEGATE), "--backends", f"{backend.id}, CpuRef,", *options)
    assert seen == {"threads": 2, "fast": False, "loud": False, "device": "GPU.1"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.onnx", "No such file"),
        ("notes.txt", "notes.txt"),
        ("model.onnx -i absent.npy", "absent.npy"),
        ("model.onnx -i notes.txt", "is no .npy or .npz file"),
        ("model.onnx -i row.npy", "Say which of the inputs ['a', 'b']"),
        ("model.onnx -i c=row.npy", "the model's inputs are ['a', 'b']"),
        ("model.onnx -i a=row.npy -i a=row.npy", "given twice"),
        ("model.onnx -i a=row.npy -i b=table.npy", "got the shape [2, 2]"),
        ("model.onnx --dim m=3", "symbolic dimensions are: n"),
        ("model.onnx --dim n=99999999999", "at most 268,435,456 values"),
        ("model.onnx -b cpuref", "Did you mean 'CpuRef'?"),
        ("model.onnx -b SampleDynamic", "it runs Add alone"),
        ("model.onnx --option CpuRef.speed=9", "has no option 'speed'"),
        ("model.onnx --trace absent/trace.json", "Cannot write 'absent"),
        ("model.onnx --trace ./out.npz", "both name"),
    ],
)
def test_an_error_names_its_cause_and_loses_nothing(arguments, cause, refused, save):
    save(SUBTRACT)
    np.save("row.npy", floats(1, 2))
    np.save("table.npy", np.eye(2))
    Path("notes.txt").write_text("1, 2, 3")
    Path("out.npz").write_text("an earlier result")
    before = folder_contents()
    assert cause in refused("run", *arguments.split(), "-o", "out.npz")
    assert folder_contents() == before


@pytest.mark.parametrize("option", ["--dim=n", "--dim=n=-1", "--option=a=1", "--backends=,"])
def test_a_malformed_option_is_a_usage_error(option, cli):
    assert "Invalid value" in cli("run", "model.onnx", option, status=2).stderr


@pytest.mark.parametrize(
    "target", ["model.onnx", "x.npy", pytest.param("link.npz", marks=posix_only), "weights.bin"]
)
def test_a_file_that_the_run_reads_is_never_overwritten(target, refused, cli):
    model = model_from(
        "(float[1] x) => (float[999] y) { y = Add(x, w) }", weights={"w": np.ones(999, np.float32)}
    )
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights.bin")
    np.save("x.npy", floats(1))
    if target == "link.npz":
        Path(target).symlink_to("x.npy")
    before = folder_contents()
    assert "is read by this command" in refused("run", "model.onnx", "-i", "x.npy", "-o", target)
    assert folder_contents() == before


@posix_only
def test_a_replaced_file_keeps_its_link_and_its_mode(cli, save):
    Path("private.npz").touch(mode=0o600)
    Path("out.npz").symlink_to("private.npz")
    cli("run", save(NEGATE), "-o", "out.npz")
    assert list(written("private.npz")) == ["y"]
    assert stat.S_IMODE(Path("private.npz").stat().st_mode) == 0o600


@posix_only
def test_a_pipe_is_written_to_and_not_replaced(cli, save):
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        cli("run", save(NEGATE), "-o", "pipe")
        assert list(written(io.BytesIO(pipe.read()))) == ["y"]
    assert Path("pipe").is_fifo()


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize(("file", "write"), [("x.npy", np.save), ("x.npz", np.savez)])
def test_an_input_is_never_unpickled(file, write, refused, save):
    write(file, np.array([MakesAFolder()]))
    assert "Python objects" in refused("run", save(NEGATE), "-i", file)
    assert not Path("unpickled").exists()


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(write=st.sampled_from([np.save, np.savez, np.savez_compressed]), data=st.data())
def test_an_input_file_that_is_cut_off_is_refused(write, data, refused, save):
    with Path("x").open("w+b") as file:
        write(file, floats(1, 2, 3))
        file.truncate(data.draw(st.integers(0, file.tell() - 1)))
    assert "'x' is " in refused("run", save(NEGATE), "-i", "x")
