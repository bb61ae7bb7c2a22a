"""Each flag reaches the session."""

import json
import re
import time

import numpy as np
import pytest

import armnn
from tests.support.models import floats, new_backend

NEGATION = "(float[2] x) => (float[2] y) { y = Neg(x) }"


def test_outputs_may_be_inner_values_and_need_only_their_own_inputs(cli, five_layers):
    np.savez("all.npz", x=floats(1, -2, 3, 4)[None], n=[1])
    np.save("x.npy", floats(1, -2, 3, 4)[None])
    for inputs in ("all.npz", "x.npy"):
        printed = cli("run", five_layers, "-i", inputs, "--outputs", "b,a", "-o", "out.npz").stdout
        assert "Layers: 1 on SampleDynamic, 1 on CpuRef." in printed
        with np.load("out.npz") as outputs:
            assert (list(outputs), outputs["b"].tolist()) == (["b", "a"], [[2, 0, 4, 5]])
    layers = json.loads(cli("explain", five_layers, "--outputs=b", "--json").stdout)["layers"]
    assert [layer["layer"] for layer in layers] == ["shift", "clip"]
    assert (
        json.loads(cli("bench", five_layers, "--outputs=b", "--runs=1", "--json").stdout)["layers"]
        == 2
    )


def test_an_output_with_a_comma_is_quoted(cli, save):
    model = save('(float[2] x) => (float[2] y) { "a,b" = Abs(x) y = Neg("a,b") }')
    cli("run", model, "--outputs", '"a,b"', "--outputs", "y", "-o", "out.npz")
    assert list(np.load("out.npz")) == ["a,b", "y"]


@pytest.mark.parametrize("command", ["run", "explain", "compile", "bench --runs=1"])
def test_trust_keeps_a_doubtful_layer(command, cli, save):
    class Doubts(armnn.LayerSupport):
        def is_layer_supported(self, layer):
            return armnn.Support.doubtful("it rounds")

    backend = new_backend(get_layer_support=lambda self: Doubts())
    armnn.operation("Neg", target=backend.id)(lambda x: -x)
    arguments = (*command.split(), save(NEGATION), "-b", f"{backend.id},CpuRef")
    with armnn.backend_registry().registered(backend.id, backend):
        printed = [
            cli(*arguments, *t).stdout for t in ([], ["--trust=all"], ["--trust", backend.id])
        ]
    has_the_layer = rf"1 on {backend.id}|{backend.id} +1 "
    assert [bool(re.search(has_the_layer, each)) for each in printed] == [False, True, True]


def test_fallback_finishes_a_run_that_fails(cli, refused, save, with_kernel):
    arguments = ("run", save(NEGATION), "-b", f"{with_kernel('Neg', lambda x: x[9])},CpuRef")
    assert "IndexError" in refused(*arguments)
    assert "which another backend ran instead" in cli(*arguments, "--fallback").stderr


def test_a_timeout_stops_the_run(refused, save, with_kernel):
    slow = with_kernel("Neg", lambda x: time.sleep(0.05) or -x)
    model = save("(float[2] x) => (float[2] y) { a = Neg(x) y = Neg(a) }")
    assert "0.01 s" in refused("run", model, "-b", slow, "--timeout", 0.01)


@pytest.mark.parametrize("command", ["explain", "bench"])
def test_a_flag_for_a_backend_that_is_not_listed_is_refused(command, refused, five_layers):
    assert "--trust names 'Nobody'" in refused(command, five_layers, "--trust", "Nobody")
