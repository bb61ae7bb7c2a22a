import itertools
import json
import re
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armnn
from armnn.tools.cli.pictures import divide_into_sections
from tests.support.backends import Claims, compile_on_cpu_ref
from tests.support.hostile import SPELLED_OUT, hostile_backend, hostile_model
from tests.support.models import new_backend


def table(printed, heading):
    """Return the cells of the table under a heading."""
    block = next(block for block in printed.split("\n\n") if block.startswith(heading))
    return [re.split(" {3,}", line) for line in block.splitlines()[3:]]


def test_shares_refusals_and_transfers(cli, five_layers):
    printed = cli("explain", five_layers).stdout
    assert table(printed, "Layers of model.onnx") == [
        ["SampleDynamic", "2", "40.0%", "3"],
        ["CpuRef", "3", "60.0%", "0"],
    ]
    assert table(printed, "Declined by SampleDynamic") == [
        ["2", "it runs Add alone", "Relu (1), Neg (1)"],
        ["1", "it adds float32, not int64", "Add (1)"],
    ]
    assert table(printed, "Transfers: 3") == [
        ["SampleDynamic", "CpuRef", "import", "2", "a"],
        ["CpuRef", "SampleDynamic", "import", "1", "b"],
    ]
    assert "Time" not in printed


@pytest.mark.parametrize("spelling", ["{!r}", "{}"])
def test_reasons_that_differ_only_in_a_name_are_one(spelling, cli, save):
    class ByName(armnn.LayerSupport):
        def is_layer_supported(self, layer):
            (x,) = layer.inputs
            return armnn.Support.no(f"no {x.dtype}, as in {spelling.format(x.name)}")

    backend = new_backend(get_layer_support=lambda self: ByName())
    model = save(
        """(float16[2] x) => (float[2] y) {
            x1 = Neg(x) f = Abs(x1) wide = Cast<to = 1>(f) y = Neg(wide)
        }"""
    )
    with armnn.backend_registry().registered(backend.id, backend):
        printed = cli("explain", model, "-b", f"{backend.id},CpuRef").stdout
    assert table(printed, "Declined by") == [
        ["3", "no float16, as in '...'", "Neg (1), Abs (1), Cast (1)"],
        ["1", f"no float32, as in {spelling.format('wide')}", "Neg (1)"],
    ]


def test_it_says_why_a_backend_was_not_asked(cli, five_layers):
    result = cli("explain", five_layers, "-b", "sampledynamic,CpuRef", "--html", "page.html")
    (warning,) = result.stderr.splitlines()
    assert "Did you mean 'SampleDynamic'?" in warning
    assert re.search(r"Not listed, and so never asked: .*SampleDynamic", result.stdout)
    assert "Did you mean" in Path("page.html").read_text()


def test_it_goes_on_when_no_listed_backend_takes_a_layer(cli, save):
    model = save(
        """(float[2] x) => (float[2] y) {
            [add] a = Add(x, x) [relu] b = Relu(a) [odd] y = my.Odd(b)
        }""",
        domains=["my"],
    )
    result = cli("explain", model, "-b", "SampleDynamic", "--html", "page.html", status=1)
    assert table(result.stdout, "Layers of")[1][:2] == ["no backend", "2"]
    assert table(result.stdout, "Layers without") == [["Relu", "1", "relu"], ["Odd", "1", "odd"]]
    assert "Declined by CpuRef" not in result.stdout
    assert "List CpuRef last: it runs 1 of the layers left over." in result.stdout
    assert "no listed backend takes 2 of its layers" in result.stderr
    assert "This model cannot run" in Path("page.html").read_text()
    assert "no backend" not in armnn.backend_registry()


def test_the_profile_finds_the_slow_step(cli, save):
    def compile_slowly(self, subgraph):
        workload = compile_on_cpu_ref(subgraph)
        views = armnn.OptimizationViews()
        return views.substitute(subgraph, lambda *inputs: time.sleep(0.03) or workload(*inputs))

    backend = new_backend(
        get_layer_support=lambda self: Claims("Relu", "Neg"), optimize_subgraph_view=compile_slowly
    )
    model = save("(float[2] x) => (float[2] y) { a = Abs(x) [first] b = Relu(a) y = Neg(b) }")
    with armnn.backend_registry().registered(backend.id, backend):
        printed = cli("explain", model, "-b", f"{backend.id},CpuRef", "--profile").stdout
    step, ran_on, duration, _ = table(printed, "Slowest steps")[0]
    assert (step, ran_on) == ("2 layers from first", backend.id)
    assert float(duration.removesuffix(" ms")) >= 30
    assert [row[:2] for row in table(printed, "Time")] == [[backend.id, "1"], ["CpuRef", "1"]]


def test_the_layers_inside_bodies(cli, nested_bodies):
    printed = cli("explain", nested_bodies).stdout
    assert table(printed, "Layers of")[0][:2] == ["SampleDynamic", "1"]
    assert sorted(table(printed, "Layers inside bodies")) == [
        ["  branch (If)", "CpuRef", "else_branch", "1 on CpuRef"],
        ["  branch (If)", "CpuRef", "then_branch", "1 on SampleDynamic, 1 on CpuRef"],
        ["loop (Loop)", "CpuRef", "body", "2 on CpuRef"],
    ]
    layers = json.loads(cli("explain", nested_bodies, "--json").stdout)["layers"]
    assert {layer["layer"]: layer for layer in layers}["flip"] == {
        "layer": "flip",
        "op": "Neg",
        "backend": "CpuRef",
        "declined": {"SampleDynamic": "it runs Add alone"},
        "within": [{"layer": "loop", "body": "body"}, {"layer": "branch", "body": "then_branch"}],
    }


def test_a_loop_is_not_charged_with_the_time_of_its_layers(cli, nested_bodies, with_kernel):
    slow = with_kernel("Neg", lambda x: time.sleep(0.01) or -x)
    arguments = ("-b", f"{slow},CpuRef", "--profile", "--json")
    profile = json.loads(cli("explain", nested_bodies, *arguments).stdout)["profile"]
    steps = {step["step"]: step for step in profile["steps"]}
    assert (steps["flip (Neg)"]["calls"], steps["loop (Loop)"]["calls"]) == (3, 1)
    assert steps["flip (Neg)"]["ms"] >= 30
    assert 0 <= steps["loop (Loop)"]["ms"] < steps["flip (Neg)"]["ms"]


@pytest.mark.parametrize(
    ("error", "flags"), [(armnn.RunDeclinedError, []), (OSError, ["--fallback"])]
)
def test_steps_that_another_backend_ran(error, flags, cli, five_layers, with_kernel):
    calls = itertools.count()

    def every_other_time(x):
        if next(calls) % 2:
            raise error("too hot")
        return -x

    moody = with_kernel("Neg", every_other_time)
    arguments = ("explain", five_layers, "-b", f"{moody},CpuRef", "--profile", *flags)
    ((backend, layer, _, _, reason),) = table(cli(*arguments).stdout, "Steps that another")
    assert (backend, layer, reason.endswith("too hot")) == (moody, "flip", True)
    calls = itertools.count()
    (fallback,) = json.loads(cli(*arguments, "--json").stdout)["fallbacks"]
    assert (fallback["layers"], fallback["count"]) == (["flip"], next(calls) // 2)


def test_a_layer_that_is_copied_for_each_of_its_groups(cli, save):
    class Groups(armnn.LayerSupport):
        def is_layer_supported(self, layer):
            group = armnn.quantized_group(layer) if layer.op in ("Abs", "Neg") else None
            return armnn.Support.yes(together=group.layers) if group else armnn.Support.no("alone")

    def compile_all(self, subgraph):
        return armnn.OptimizationViews().substitute(subgraph, compile_on_cpu_ref(subgraph))

    backend = new_backend(
        get_layer_support=lambda self: Groups(), optimize_subgraph_view=compile_all
    )
    text = """(uint8[2] x) => (uint8[2] y, uint8[2] z) {
        d = DequantizeLinear(x, s) a = Abs(d) y = QuantizeLinear(a, s)
        n = Neg(d) z = QuantizeLinear(n, s)
    }"""
    model = save(text, weights={"s": np.float32(0.5)})
    with armnn.backend_registry().registered(backend.id, backend):
        printed = cli("explain", model, "-b", backend.id, "--profile", "--html", "page.html").stdout
    assert table(printed, "Layers of") == [[backend.id, "6", "100.0%", "0"]]


def test_json_names_the_layers_that_have_no_backend(cli, five_layers):
    report = json.loads(
        cli("explain", five_layers, "-b", "SampleDynamic", "--json", status=1).stdout
    )
    assert [x["layer"] for x in report["layers"] if not x["backend"]] == ["clip", "flip", "count"]
    assert [refusal["layers"] for refusal in report["refusals"]] == [2, 1]


def test_a_model_without_layers(cli, save):
    model = save("(float[2] x) => (float[2] x) { }")
    printed = cli("explain", model, "--profile", "--html", "page.html").stdout
    assert [row[1] for row in table(printed, "Layers of")] == ["0", "0"]


@pytest.mark.parametrize("command", [["explain", "--profile"], ["run"]])
def test_names_stay_text_in_the_terminal(command, cli, save):
    with hostile_backend() as backend_id:
        printed = cli(*command, save(hostile_model(2)), "-b", f"{backend_id},CpuRef").output
    assert SPELLED_OUT in printed
    assert printed.replace("\n", "").isprintable()


@pytest.mark.parametrize("name", [b"shift", b"one"], ids=["layer", "weight"])
def test_a_name_that_is_not_utf8_is_refused(name, refused, five_layers):
    five_layers.write_bytes(five_layers.read_bytes().replace(name, name[:-1] + b"\xff"))
    assert "not UTF-8" in refused("explain", five_layers, "--html", "page.html")


def test_the_page_never_replaces_the_model(refused, five_layers):
    before = five_layers.read_bytes()
    assert "is read by this command" in refused("explain", five_layers, "--html", "model.onnx")
    assert five_layers.read_bytes() == before


@given(st.lists(st.lists(st.sampled_from(["", "a", "b", "c"]), max_size=5).map("/".join)))
def test_each_layer_is_in_one_section_of_the_map(names):
    sections = divide_into_sections(names * 20)
    assert sorted(i for section in sections for i in section.layers) == [*range(len(names) * 20)]
