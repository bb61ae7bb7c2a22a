"""Models as they arrive work, on every backend."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import armnn
from armnn.compile.formats.model import graph_of
from tests.support.large_model import write_large_model
from tests.support.models import floats, model_from

WEIGHT = np.arange(600, dtype=np.float32).reshape(2, 300)
X = np.ones((2, 300), np.float32)


def two_adds(**keywords):
    text = "(float[N, 300] x) => (float[N, 300] y) { a = Add(x, w)  y = Add(a, k) }"
    return model_from(text, weights={"w": WEIGHT, "k": floats(1)}, **keywords)


def check(model, backend):
    with armnn.Session(model, backend) as session:
        assert np.array_equal(session.run({"x": X})["y"], WEIGHT + 2)
    return session


def save_external(model, path, location="weights é.bin"):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)
    return path


def test_external_weights_in_a_folder_with_spaces_and_accents(each_backend, tmp_path):
    check(save_external(two_adds(), tmp_path / "mes modèles" / "é 1.onnx"), each_backend)


def test_external_weights_as_hugging_faces_cache_links_them(each_backend, tmp_path):
    saved = save_external(two_adds(), tmp_path / "blobs" / "model.onnx", "model.onnx_data")
    snapshot = tmp_path / "snapshots" / "abc" / "onnx"
    snapshot.mkdir(parents=True)
    for number, name in enumerate(["model.onnx", "model.onnx_data"]):
        (saved.parent / name).rename(saved.parent / f"blob{number}")
        (snapshot / name).symlink_to(f"../../../blobs/blob{number}")
    check(snapshot / "model.onnx", each_backend)


def test_every_opset(each_backend):
    for opset in range(7, onnx.defs.onnx_opset_version() + 1):
        check(two_adds(opset=opset), each_backend)


@pytest.mark.parametrize("names", [["", ""], ["same", "same"], ["Add_1", ""]])
def test_nodes_out_of_order_and_badly_named(each_backend, names):
    model = two_adds(opset=11)
    model.graph.node.reverse()
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    layers = {layer.layer for layer in check(model, each_backend).placement}
    assert len(layers) == 2
    assert set(names) - {""} <= layers
    assert "" not in layers


def test_minus_one_as_a_dimension(each_backend):
    model = two_adds()
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = -1
    assert check(model, each_backend).inputs["x"].shape == (None, 300)


def test_weights_also_listed_as_inputs(each_backend):
    model = two_adds(opset=8)
    model.ir_version = 3
    for weight in model.graph.initializer:
        model.graph.input.append(
            helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        )
    assert list(check(model, each_backend).inputs) == ["x"]


@pytest.mark.parametrize("opset", [11, 17])
def test_an_input_or_a_weight_that_is_an_output(each_backend, opset):
    model = two_adds(opset=opset)
    for name, shape in {"x": ["N", 300], "w": [2, 300], "k": [1]}.items():
        model.graph.output.append(
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        )
    with armnn.Session(model, each_backend) as session:
        np.testing.assert_equal(
            session.run({"x": X}), {"y": WEIGHT + 2, "x": X, "w": WEIGHT, "k": [1]}
        )


def test_shapes_gone_stale_after_the_batch_size_was_made_dynamic(each_backend):
    model = two_adds()
    model.graph.value_info.append(helper.make_tensor_value_info("a", 1, [1, 300]))
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 1
    assert check(model, each_backend).outputs["y"].shape == (1, 300)


def test_a_path_bytes_or_a_proto_which_is_left_unchanged(tmp_path):
    model = two_adds(opset=9)
    data = model.SerializeToString()
    (tmp_path / "model.json").write_bytes(data)  # the name's ending does not choose a format
    for source in (model, data, tmp_path / "model.json", str(tmp_path / "model.json")):
        check(source, "CpuRef")
    assert model.SerializeToString() == data


def test_the_file_may_be_replaced_while_its_session_lives(tmp_path):
    with armnn.Session(save_external(two_adds(), tmp_path / "m.onnx", "data"), "CpuRef") as session:
        (tmp_path / "data").write_bytes(b"")
        assert np.array_equal(session.run({"x": X})["y"], WEIGHT + 2)


@pytest.mark.parametrize(
    "dtype", [onnx.TensorProto.UINT8, onnx.TensorProto.INT4, onnx.TensorProto.BFLOAT16]
)
def test_narrow_external_weights(dtype, tmp_path):
    weight = (np.arange(301) % 7).astype(helper.tensor_dtype_to_np_dtype(dtype))
    model = model_from(
        "() => (float[301] y) { y = Cast <to=1> (w) }", opset=21, weights={"w": weight}
    )
    with armnn.Session(save_external(model, tmp_path / "m.onnx"), "CpuRef") as session:
        assert session.run({})["y"].tolist() == (np.arange(301) % 7).tolist()


def test_external_weights_inside_a_body_and_a_constant_node(tmp_path):
    model = model_from("""(bool c) => (float[2, 300] y) {
        k = Constant <value = float {0}> ()
        y = If(c) <then_branch = a () => (float[2, 300] t) { t = Add(w, k) },
                   else_branch = b () => (float[2, 300] e) { e = Identity(k) }> }""")
    model.graph.node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(X, "k"))
    model.graph.node[1].attribute[0].g.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    onnx.save(
        model, tmp_path / "m.onnx", save_as_external_data=True, location="d", convert_attribute=True
    )
    with armnn.Session(tmp_path / "m.onnx", "CpuRef") as session:
        assert np.array_equal(session.run({"c": True})["y"], WEIGHT + 1)


def test_constant_nodes_and_sparse_weights_are_data():
    model = model_from("""() => (float[4] y, int64[2] i, string s) {
        f = Constant <value_float = 0.5> ()  i = Constant <value_ints = [1, 2]> ()
        s = Constant <value_string = "é"> ()  y = Add(f, w) }""")
    values, indices = (
        numpy_helper.from_array(floats(7), "w"),
        numpy_helper.from_array(np.array([2])),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4]))
    with armnn.Session(model, "CpuRef") as session:
        results = [result.tolist() for result in session.run({}).values()]
    assert results == [[0.5, 0.5, 7.5, 0.5], [1, 2], "é"]
    assert [layer.op for layer in session.placement] == ["Add"]


def test_a_sparse_string_tensor_is_filled_with_empty_strings():
    model = model_from("() => (string[3] y) { y = Identity(w) }")
    values = numpy_helper.from_array(np.array(["a"], object), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array([1])), [3])
    model.graph.sparse_initializer.append(sparse)
    assert armnn.Session(model, "CpuRef").run({})["y"].tolist() == ["", "a", ""]


def test_large_weights_of_each_type_are_read_as_onnx_reads_them():
    model = two_adds()
    numbers = np.random.default_rng(0).integers(1, 3, (3, 15_001))
    for data_type in helper.get_all_tensor_dtypes():
        weight = numbers.astype(helper.tensor_dtype_to_np_dtype(data_type))
        weight = numbers.astype(str).astype(object) if weight.dtype.hasobject else weight
        model.graph.initializer.append(numpy_helper.from_array(weight, f"raw {data_type}"))
    listed = helper.make_tensor("listed", onnx.TensorProto.FLOAT, numbers.shape, numbers.ravel())
    model.graph.initializer.append(listed)
    constants = graph_of(armnn.load_model(model.SerializeToString()), {}).constants
    for tensor in model.graph.initializer:
        read, expected = constants[tensor.name], numpy_helper.to_array(tensor)
        assert (read.dtype, read.tolist()) == (expected.dtype, expected.tolist())
        assert read.flags.aligned
        assert not read.flags.writeable


def test_a_models_own_functions_are_inlined():
    text = """(float[N, 300] x) => (float[N, 300] y) { y = local.AddBoth(x, w, k) }
        <domain: "local", opset_import: ["" : 17]>
        AddBoth (a, b, c) => (d) { t = Add(a, b)  d = Add(t, c) }"""
    check(
        model_from(text, domains=["local"], weights={"w": WEIGHT, "k": floats(1)}), "SampleDynamic"
    )


@pytest.mark.slow
def test_a_model_over_2_gib(each_backend, large_model):
    with armnn.Session(large_model.path, each_backend) as session:
        assert np.array_equal(session.run(large_model.inputs)["y"], large_model.expected())


@pytest.fixture(scope="module")
def large_model(tmp_path_factory):
    with tempfile.TemporaryDirectory(dir=tmp_path_factory.getbasetemp()) as folder:
        yield write_large_model(Path(folder))
