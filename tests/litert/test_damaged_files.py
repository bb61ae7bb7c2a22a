"""A damaged file gets a quick `ModelError`, or is a model that differs a little."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import armnn
from tests.litert.building import File, classifier
from tests.litert.random_operators import RECIPES, draw_case
from tests.litert.test_parser import counting_model, dense_model, looping_model, sparse_weights

DAMAGED = "is a damaged TensorFlow Lite model: "


def test_a_file_that_is_cut_off(tmp_path):
    model, path = classifier(quantized=True), tmp_path / "cut.tflite"
    for size in range(8, len(model) - 16, 97):
        path.write_bytes(model[:size])
        with pytest.raises(armnn.ModelError, match=f"cut.tflite' {DAMAGED}.*Download"):
            armnn.load_model(path)


def pooling(change):
    graph = File().main
    window = dict.fromkeys(("strideH", "strideW", "filterHeight", "filterWidth"), 1)
    y = graph.add("MAX_POOL_2D", [graph.input("float32", (1, 2, 2, 1))], None, ("Pool2D", window))
    graph.returns(graph.add("ADD", [y, graph.constant(np.float32([1, 2]))], None, ("Add", {})))
    change(graph.entry)
    return graph.file.to_bytes()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda g: setattr(g.operators[0].builtinOptions, "strideH", 0),
            "a stride, a size or a count of 0",
        ),
        (lambda g: setattr(g.operators[0], "inputs", [70]), "refers to tensor 70"),
        (lambda g: setattr(g.operators[0], "inputs", []), "lacks input 0"),
        (lambda g: setattr(g.operators[0], "opcodeIndex", 9), "refers to operator code 9"),
        (lambda g: g.operators.reverse(), "is no constant and is not made"),
        (lambda g: setattr(g.tensors[2], "shape", [2**30, 2**30]), "has 2 values for the shape"),
        (lambda g: setattr(g.tensors[2], "buffer", 50), "refers to buffer 50"),
        (
            lambda g: setattr(g.tensors[0], "shape", [1, 2, 2, 3]),
            r"operator 1 \(ADD\) does not fit",
        ),
        (lambda g: setattr(g.tensors[0], "type", 99), "has the type 99"),
        (lambda g: setattr(g, "outputs", []), "has no outputs"),
    ],
)
def test_the_error_names_the_cause(change, cause):
    with pytest.raises(armnn.ModelError, match=f"{DAMAGED}.*{cause}"):
        armnn.load_model(pooling(change))


def test_a_subgraph_that_calls_itself():
    graph = File().main
    condition = graph.input("bool")
    model = graph.returns(
        graph.add("IF", [condition, condition], [graph.tensor("bool")], ("If", {}))
    )
    with pytest.raises(armnn.ModelError, match="call themselves"):
        armnn.load_model(model)


def read_damaged_copies(count):
    """Runs in a child with a cap on its memory. Any other error than the expected one ends it."""
    import resource
    import time

    import psutil

    models = [classifier(True), counting_model(), looping_model(), dense_model(sparse_weights)]
    armnn.load_model(models[0])
    cap = psutil.Process().memory_info().vms + 2**29
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for seed in range(count):
        random = np.random.default_rng(seed)
        name = random.choice(list(RECIPES))
        data = bytearray(models[seed // 2 % 4] if seed % 2 else draw_case(name, seed).model)
        for place in random.integers(8, len(data), random.integers(1, 4)):
            data[place] = random.choice([0, 1, 0x7F, 0xFF, random.integers(256)])
        start = time.process_time()
        try:
            armnn.load_model(bytes(data))
        except armnn.ModelError as error:
            if "damaged" not in str(error) and "other files" not in str(error):
                print(seed, error)
        assert time.process_time() - start < 5, seed


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
@pytest.mark.parametrize("count", [60, pytest.param(5000, marks=pytest.mark.slow)])
def test_random_damage_under_a_cap_on_memory(count):
    program = f"from tests.litert.test_damaged_files import *; read_damaged_copies({count})"
    root = Path(__file__).parents[2]
    child = subprocess.run(
        [sys.executable, "-c", program], cwd=root, capture_output=True, text=True
    )
    assert (child.returncode, child.stdout) == (0, ""), child.stderr
