"""What is no usable model gets an error that says what it is and what to do."""

import gzip
import io
import pickle
import signal
import sys
import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from safetensors.numpy import save as save_safetensors

import armnn
from armnn.compile.formats.limits import MAX_LAYERS, MAX_NESTING
from tests.support.models import model_from


def weighted():
    text = "(float[300] x) => (float[300] y) { y = Add(x, w) }"
    return model_from(text, weights={"w": np.ones(300, np.float32)})


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, pickle.dumps({}))
    return buffer.getvalue()


GOOD = weighted().SerializeToString()
FILES = {
    "is empty. Download": b"",
    "Git LFS pointer.*git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\n",
    "HTML page.*raw file": b"\xef\xbb\xbf\n\n<!DOCTYPE html>\n<html></html>",
    "TensorFlow Lite model.*(install armnn-backend-litert|cut off)": b"\x1c\0\0\0TFL3\x14\0 \0",
    "PyTorch checkpoint.*torch.onnx.export": zipped("model/data.pkl"),
    "another pickle": pickle.dumps({}, protocol=2),
    "zip archive": zipped("model.onnx"),
    "gzip": gzip.compress(GOOD),
    "safetensors": save_safetensors({"w": np.ones(2)}),
    "JSON": b'{\n  "audio": {}}',
    "cut off.*again": GOOD[: len(GOOD) // 2],
    "is not an ONNX model": b"Hello, world\n",
}


@pytest.mark.parametrize("complaint", FILES)
def test_another_kind_of_file_is_named(complaint, tmp_path):
    (tmp_path / "model.onnx").write_bytes(FILES[complaint])
    with pytest.raises(armnn.ModelError, match=rf"model\.onnx.*{complaint}"):
        armnn.Session(tmp_path / "model.onnx")
    with pytest.raises(armnn.ModelError, match=complaint):
        armnn.load_model(FILES[complaint])


def test_a_download_cut_at_any_byte_is_called_cut_off():
    for length in range(1, len(GOOD)):
        with pytest.raises(armnn.ModelError, match="cut off"):
            armnn.load_model(GOOD[:length])


def test_a_missing_file_a_folder_and_a_wrong_argument(tmp_path):
    with pytest.raises(armnn.ModelError, match=r"gone\.onnx.*No such file"):
        armnn.load_model(tmp_path / "gone.onnx")
    with pytest.raises(armnn.ModelError, match="is a folder"):
        armnn.load_model(tmp_path)
    with pytest.raises(armnn.InvalidArgumentError, match="not NoneType"):
        armnn.load_model(None)


def with_weights_at(location, folder):
    model = weighted()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "placeholder")
    model.graph.initializer[0].external_data[0].value = location
    model.graph.initializer[0].ClearField("raw_data")
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_missing_or_short_external_weights_are_named(tmp_path):
    path = with_weights_at("weights.bin", tmp_path)
    with pytest.raises(armnn.ModelError, match=r"'weights\.bin', which is missing"):
        armnn.load_model(path)
    (tmp_path / "weights.bin").write_bytes(bytes(100))
    with pytest.raises(armnn.ModelError, match=r"1,200 bytes.*'weights\.bin', which is cut off"):
        armnn.load_model(path)
    with pytest.raises(armnn.ModelError, match=r"'weights\.bin'\. Pass the model's path"):
        armnn.load_model(path.read_bytes())


@pytest.mark.parametrize("length", [8, 2400])
def test_an_external_weight_of_another_length_than_its_shape_is_refused(length, tmp_path):
    path = with_weights_at("weights.bin", tmp_path)
    (tmp_path / "weights.bin").write_bytes(bytes(2400))
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data.add(key="length", value=str(length))
    path.write_bytes(model.SerializeToString())
    with pytest.raises(armnn.ModelError, match=f"weight 'w'.*needs 1,200 bytes.* has {length:,}"):
        armnn.load_model(path)


@pytest.mark.parametrize("size", [300, 30_000])
def test_an_inline_weight_that_is_too_short_is_named(size):
    model = weighted()
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.ones(size, np.float32), "w"))
    model.graph.initializer[0].dims[0] += 1
    with pytest.raises(armnn.ModelError, match="damaged weight 'w'"):
        armnn.load_model(model.SerializeToString())


@pytest.mark.parametrize("size", [2**29, 2**40])
def test_a_valid_model_that_is_too_large_is_not_called_damaged(size):
    model = model_from("(float[1] x) => (float[] y) { y = Add(x, w) }")
    parts = numpy_helper.from_array(np.float32([1]), "w"), numpy_helper.from_array(np.array([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [size, size]))
    with pytest.raises(armnn.ModelError, match="is too large for the memory"):
        armnn.load_model(model)


def test_an_error_of_our_own_is_not_blamed_on_the_file(monkeypatch):
    monkeypatch.setattr("armnn.compile.formats.repair.name_layers", None)
    with pytest.raises(armnn.ModelError, match=r"cannot be handled \(TypeError.*fault is in armnn"):
        armnn.load_model(GOOD)


@pytest.mark.parametrize("kind", [TimeoutError, ValueError, RuntimeError, MemoryError])
def test_a_signal_handlers_exception_comes_through_wherever_it_is_raised(kind, tmp_path):
    model = model_from("(float[4] x) => (float[4] y) { a = Add(x, w)  y = Softmax(a) }", opset=11)
    model.graph.initializer.append(numpy_helper.from_array(np.ones(4, np.float32), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)

    def handler(number, frame):
        raise kind("deadline")

    def load(interrupted_call):
        """Return the number of calls that the package made."""
        calls = 0

        def on_event(frame, event, argument):
            nonlocal calls
            if event == "call" and "armnn" in frame.f_back.f_code.co_filename:
                calls += 1
                if calls == interrupted_call:
                    signal.raise_signal(signal.SIGTERM)

        sys.setprofile(on_event)
        try:
            armnn.load_model(tmp_path / "m.onnx")
        finally:
            sys.setprofile(None)
        return calls

    load(None)
    previous = signal.signal(signal.SIGTERM, handler)
    try:
        for call in range(1, load(None), 3):
            with pytest.raises(kind, match=r"^deadline$"):
                load(call)
    finally:
        signal.signal(signal.SIGTERM, previous)


@pytest.mark.parametrize(
    "location", ["../other", "sub/../../other", "{outside}/other", "link", "up/other", "..\\other"]
)
def test_external_weights_are_never_read_from_elsewhere(location, tmp_path):
    (tmp_path / "other").write_bytes(bytes(1200))
    path = with_weights_at(location.format(outside=tmp_path), tmp_path / "model")
    (path.parent / "sub").mkdir()
    (path.parent / "link").symlink_to(tmp_path / "other")
    (path.parent / "up").symlink_to(tmp_path)
    with pytest.raises(armnn.ModelError, match="outside the model's folder"):
        armnn.load_model(path)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("[p] a = Add(x, y)  [q] y = Relu(a)", "has a cycle.*'p' -> 'q'"),
        ("y = Add(x, nowhere)", "reads 'nowhere'"),
        ("a = Relu(x)", "reads 'y'"),
        ("y = Relu(x)  y = Neg(x)", "makes the value 'y' twice"),
        ("[p] y = Add(x)", r"invalid layer 'p' \(Add\).*input size 1"),
        ("y = Relu <beta=1> (x)", "Unrecognized attribute: beta"),
        ("y = other.Thing(x)", "no opset for that domain"),
    ],
)
def test_a_broken_graph_is_explained(body, complaint):
    with pytest.raises(armnn.ModelError, match=complaint):
        armnn.load_model(model_from(f"(float[2] x) => (float[2] y) {{ {body} }}"))


def test_an_opset_from_the_future_is_refused():
    model = weighted()
    model.opset_import[0].version = onnx.defs.onnx_opset_version() + 1
    with pytest.raises(armnn.ModelError, match="Upgrade onnx"):
        armnn.load_model(model)


def nested(depth):
    model = model_from("(bool c) => (bool y0) { y0 = Not(c) }")
    graph = model.graph
    for level in range(1, depth + 1):
        node = graph.node[0]
        node.op_type = "If"
        for branch in ("else_branch", "then_branch"):
            graph = node.attribute.add(name=branch, type=onnx.AttributeProto.GRAPH).g
            graph.name = branch
            graph.node.append(helper.make_node("Not", ["c"], [f"y{level}"]))
            graph.output.append(
                helper.make_tensor_value_info(f"y{level}", onnx.TensorProto.BOOL, [])
            )
    return model


def test_nesting_works_up_to_its_limit():
    with armnn.Session(nested(MAX_NESTING).SerializeToString(), "CpuRef") as session:
        assert not session.run({"c": True})["y0"]
    for model in (nested(MAX_NESTING + 1), nested(60).SerializeToString()):
        with pytest.raises(armnn.ModelError, match="deeper than the limit"):
            armnn.load_model(model)


def test_too_many_layers_are_refused():
    model = weighted()
    model.graph.node.extend([model.graph.node[0]] * MAX_LAYERS)
    with pytest.raises(armnn.ModelError, match="more than the limit of 500,000 layers"):
        armnn.load_model(model)


def test_functions_cannot_get_round_the_limits():
    def calling(bodies):
        header = '<domain: "f", opset_import: ["" : 17, "f" : 1]>'
        functions = [f"{header} F{n} (a) => (b) {{ {body} }}" for n, body in enumerate(bodies)]
        return model_from(
            f"(float x) => (float y) {{ y = f.F0(x) }} {' '.join(functions)}", domains="f"
        )

    doubling = [f"t = f.F{n + 1}(a) b = f.F{n + 1}(t)" for n in range(22)]
    with pytest.raises(armnn.ModelError, match="more than the limit"):
        armnn.load_model(calling([*doubling, "b = Neg(a)"]))
    with pytest.raises(armnn.ModelError, match="deeper than the limit"):
        armnn.load_model(calling(["b = f.F0(a)"]))
