import re

import numpy as np
import pytest

import armnn
from armnn.compile.formats.model import graph_of
from armnn.tools.cli.made_up_inputs import make_up_inputs
from tests.support.models import floats, model_from
from tests.support.real_models import REAL_MODELS, onnxruntime_outputs, relative_error


def inputs_for(model, given, dims, seed=0):
    return make_up_inputs(model.inputs, given, dims, seed, lambda: graph_of(model, dims))


def made_up(declared, body="", given=None, dims=None, **keywords):
    text = f"({declared}) => (float y) {{ {body} y = Constant<value_float = 1.0>() }}"
    model = armnn.load_model(model_from(text, **keywords))
    return inputs_for(model, given or {}, dims or {})


def test_sizes_follow_the_place_and_the_name_of_a_dimension():
    inputs = made_up("float[N] weight, float[N, T, 5] x, uint8[?, num_channels, height, ?] image")
    shapes = {name: array.shape for name, array in inputs.items()}
    assert shapes == {"weight": (1,), "x": (1, 32, 5), "image": (1, 3, 224, 32)}
    assert inputs["image"].max() == 255


def test_masks_lengths_and_positions_fit_the_given_input():
    inputs = made_up(
        "int64[N, T] ids, bool[N, T] attention_mask, int32[N] lengths, int64[N, T] position_ids",
        given={"ids": np.zeros((2, 3), np.int64)},
    )
    assert {name: array.tolist() for name, array in inputs.items()} == {
        "attention_mask": [[True] * 3] * 2,
        "lengths": [3, 3],
        "position_ids": [[0, 1, 2]] * 2,
    }


def test_a_dimension_without_a_symbol_takes_the_size_given_for_its_axis():
    assert made_up("float[?, 3, ?] x", dims={"x[2]": 48})["x"].shape == (1, 3, 48)


def test_a_quantized_input_covers_its_type():
    tensor = armnn.TensorInfo("x", np.dtype(np.int8), (5000,), scale=0.1, zero_point=0)
    x = make_up_inputs({"x": tensor}, {}, {}, 0, None)["x"]
    assert (x.dtype, x.min(), x.max()) == (np.int8, -128, 127)


def test_ids_cover_their_table_and_stay_inside_it():
    inputs = made_up(
        "int64[T] ids",
        "found = Gather<axis = 1>(table, ids)",
        dims={"T": 500},
        weights={"table": np.zeros((99, 7), np.float32)},
    )
    assert set(inputs["ids"]) == set(range(7))


@pytest.mark.parametrize("element", ["float16", "bfloat16", "double", "int8", "bool", "string"])
def test_every_type_is_made_as_declared(element):
    text = f"({element}[2] x, {element} s) => ({element}[2] y) {{ y = Identity(x) }}"
    model = armnn.load_model(model_from(text))
    inputs = inputs_for(model, {}, {})
    declared = [(tensor.dtype, tensor.shape) for tensor in model.inputs.values()]
    assert [(array.dtype, array.shape) for array in inputs.values()] == declared


@pytest.mark.parametrize(
    "declared", ["seq(float)", "float[]", f"float[{2**62}, 0]", f"int8[{', '.join('1' * 65)}]"]
)
def test_what_cannot_be_made_up_is_refused(declared, refused, save):
    model = save(f"({declared} x) => ({declared} y) {{ y = Identity(x) }}")
    assert re.search(r"'x'.*cannot be made up.*--input", refused("run", model))


@pytest.mark.parametrize("command", [["run"], ["explain", "--profile"], ["bench"]])
def test_an_error_on_them_says_that_they_were_made_up(command, refused, save):
    model = save("(float[n] x) => (float[5] y) { y = Reshape(x, to) }", weights={"to": [5]})
    advice = r"The inputs \['x'\] were made up.*--input NAME=FILE"
    assert re.search(f"Reshape.*{advice}", refused(*command, model))
    np.save("x.npy", np.zeros(4, np.float32))
    assert "made up" not in refused(*command, model, "-i", "x.npy")
    assert "made up" not in refused(*command, model, "--option", "CpuRef.speed=9")


@pytest.mark.parametrize(
    ("name", "given"),
    [("minilm", {}), pytest.param("piper", {"scales": floats(0, 1, 0)}, marks=pytest.mark.slow)],
)
def test_a_real_model_runs_on_them_and_agrees_with_onnx_runtime(name, given, cli):
    path = REAL_MODELS[name].path()
    np.savez("given.npz", **given)  # with these scales, Piper adds no noise
    cli("run", path, "-i", "given.npz", "--seed", 3, "-o", "out.npz")
    inputs = given | inputs_for(armnn.load_model(path), given, {}, seed=3)
    with np.load("out.npz") as outputs:
        for output, value in onnxruntime_outputs(path, inputs).items():
            assert relative_error(outputs[output], value) < 1e-3
