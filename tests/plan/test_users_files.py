"""No save harms a model or shows it to more people, and no later change harms a session."""

import gc
import json
import os
import stat
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import armnn
from armnn.ir.digests import digest_model_file, list_weight_files
from armnn.ir.plan.file import plan_to_bytes, read_plan
from armnn.plugins.digests import digest, digest_file
from armnn.plugins.files import replacing
from armnn.tools.cli import output_files
from tests.support.models import model_from, new_backend, registry_with
from tests.support.processes import posix_only
from tests.support.toy_compiler import Toy

LARGE = 1_500_000  # elements: such a network is not kept in memory


def scaling(factor, size):
    weights = {"w": np.full(size, factor, np.float32)}
    return model_from("(float[1] x) => (float[?] y) { y = Mul(x, w) }", weights=weights)


def network_of(model, *backends, **keywords):
    return armnn.optimize(armnn.load_model(model), [*backends, "CpuRef"], **keywords)


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    former = os.umask(0o022)
    yield
    os.umask(former)


@pytest.fixture
def scattered():
    """A model with a file of weights for each place where a tensor can stand."""

    def external(location, values=(1.0, 2.0), dtype="f"):
        tensor = numpy_helper.from_array(np.array(values, dtype), location)
        Path(location).write_bytes(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, location)
        tensor.ClearField("raw_data")
        return tensor

    model = model_from("""(float[2] x, bool c) => (float[2] y) {
        a = If(c) <then_branch = t() => (float[2] p) { p = Mul(x, body) },
                   else_branch = e() => (float[2] q) { q = Mul(x, main) }>
        y = Sum(a, k, values) }""")
    graph = model.graph
    graph.initializer.append(external("main"))
    graph.node[0].attribute[0].g.initializer.append(external("body"))
    graph.node.insert(0, helper.make_node("Constant", [], ["k"], value=external("constant")))
    indices = external("indices", (0, 1), np.int64)
    graph.sparse_initializer.append(helper.make_sparse_tensor(external("values"), indices, [2]))
    node = helper.make_node("Constant", [], ["r"], value=external("function"))
    model.functions.append(
        helper.make_function("local", "F", [], ["r"], [node], model.opset_import)
    )
    Path("model").write_bytes(model.SerializeToString())
    return ["body", "constant", "function", "indices", "main", "values"]


def test_a_save_replaces_no_model_or_weights(scattered):
    network = network_of("model")
    Path("other.onnx").write_bytes(b"another model")
    for name in ("model", "other.onnx", *scattered):
        before = Path(name).read_bytes()
        with pytest.raises(armnn.InvalidArgumentError, match="Choose another file"):
            network.save(name)
        assert Path(name).read_bytes() == before


@posix_only
def test_a_save_replaces_no_special_file_and_no_weights_behind_a_link(scattered):
    network = network_of("model")
    Path("link").symlink_to("main")
    with pytest.raises(armnn.InvalidArgumentError, match="Choose another file"):
        network.save("link")
    os.mkfifo("pipe")
    with pytest.raises(OSError, match=r"regular file.*pipe"):
        network.save("pipe")
    assert Path("pipe").is_fifo()


def test_the_digest_of_a_model_covers_each_file_and_needs_onnx_once(scattered):
    assert [file.name for file in list_weight_files(Path("model"))] == scattered
    digests = {digest_model_file("model")}
    for name in scattered:
        Path(name).write_bytes(Path(name).read_bytes()[::-1])
        digests.add(digest_model_file("model"))
    assert len(digests) == len(scattered) + 1
    code = """if True:
        import sys, armnn.ir.digests
        print(armnn.ir.digests.digest_model_file("model"), "onnx" in sys.modules)"""
    said = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert said.split() == [digest_model_file("model"), "False"]


def test_only_a_saved_network_replaces_a_saved_network():
    network_of(scaling(2, 3)).save(saved := Path("m.armnn"))
    before = saved.read_bytes()
    with (
        pytest.raises(armnn.InvalidArgumentError, match="holds a saved network"),
        output_files.replacing(saved) as draft,
    ):
        draft.write_text("results")
    assert saved.read_bytes() == before


@pytest.mark.parametrize("private", ["m.onnx", "w.bin"])
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
@posix_only
def test_a_copy_of_a_model_is_no_more_readable_than_the_model(private, mode):
    onnx.save(scaling(2, 300), "m.onnx", save_as_external_data=True, location="w.bin")
    for name in ("m.onnx", "w.bin"):
        Path(name).chmod(mode if name == private else 0o644)
    network_of("m.onnx").save("m.armnn")
    network_of("m.armnn").save("again.armnn")
    armnn.Session("m.onnx", "CpuRef", cache="cache", verify=False).close()
    copies = ["m.armnn", "again.armnn", *Path("cache").glob("*.armnn")]
    assert list(map(mode_of, copies)) == [mode] * 3


@posix_only
def test_a_replaced_file_keeps_its_mode_and_another_group_gains_nothing():
    for mode in (0o600, 0o664):
        Path("old").touch()
        Path("old").chmod(mode)
        with replacing("old") as draft:
            assert mode_of(draft) == mode
    with replacing("new", limits=[(0o640, os.getegid() + 1)]):
        pass
    assert mode_of("new") == 0o600


@pytest.mark.parametrize("size", [3, LARGE])
@pytest.mark.parametrize("has_temporary_disk", [True, False])
def test_writing_into_the_file_does_not_reach_a_session(size, has_temporary_disk, monkeypatch):
    def fail(*inputs):
        raise RuntimeError("the device is gone")

    backend = new_backend(Toy, compile=lambda *_: b"part", load=lambda *_: fail)
    registry = registry_with(backend)
    network_of(scaling(2, size), backend.id, registry=registry).save("live.armnn")
    if not has_temporary_disk:
        monkeypatch.setattr("tempfile.tempdir", "/no/such/folder")
    with armnn.Session("live.armnn", registry=registry, fallback=True, verify=False) as session:
        Path("live.armnn").write_bytes(b"shorter")
        assert session.run({"x": [3]})["y"].tolist() == [6] * size  # needs the model's weights
        assert session.fallbacks


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("source", ["m.armnn", "m.onnx"])
@pytest.mark.parametrize("verify", [False, True])
def test_closing_releases_the_file(source, verify):
    onnx.save(scaling(2, LARGE), "m.onnx")
    armnn.optimize(armnn.load_model("m.onnx"), "OnnxRuntime").save("m.armnn")
    keywords = {"cache": "cache", "fallback": True, "verify": verify}
    armnn.Session(source, "OnnxRuntime", **keywords).close()
    gc.collect()
    before = len(list(Path("/proc/self/fd").iterdir()))
    session = armnn.Session(source, "OnnxRuntime", **keywords)
    assert len(list(Path("/proc/self/fd").iterdir())) > before
    session.close()
    assert len(list(Path("/proc/self/fd").iterdir())) == before
    assert session.placement[0].op == "Mul"


def test_notes_are_kept_and_unknown_fields_are_ignored():
    whole = Path(__file__).with_name("formats").joinpath("2.armnn").read_bytes()
    (offset,) = struct.unpack_from("<Q", whole, 16)
    header = json.loads(whole[offset:])
    for fields in (header, header["request"], header["description"], header["steps"][0]):
        fields["from a later release"] = 1
    encoded = json.dumps(header).encode()
    preamble = whole[:12] + struct.pack("<IQQ", zlib.crc32(encoded), offset, len(encoded))
    plan = read_plan(preamble + whole[32:offset] + encoded)
    assert plan.notes == read_plan(plan_to_bytes(plan)).notes == {"kept": [1, "whole"]}
    assert plan.digest != read_plan(whole).digest


@pytest.mark.parametrize("size", [0, 1, 2**22, 2**22 + 1, 3 * 2**22 - 5])
def test_a_file_has_the_digest_of_its_bytes(size):
    content = np.random.default_rng(size).bytes(size)
    Path("file").write_bytes(content)
    assert digest_file("file") == digest(content) != digest(content[:-1] + b"other")
