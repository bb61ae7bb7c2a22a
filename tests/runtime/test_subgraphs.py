"""Grouping, `optimize_subgraph_view` and `get_optimizations`."""

import numpy as np
import pytest
from onnx import helper

import armnn
from armnn import OptimizationViews, Rewrite
from tests.support.backends import Claims, compile_on_cpu_ref
from tests.support.models import floats, model_from, new_backend, registry_with

CHAIN = model_from("""(float[2] x) => (float[2] y) {
    [neg] a = Neg(x)  [relu] b = Relu(a)  [add] y = Add(a, b) }""")


def compiler(optimize, *ops, **members):
    return new_backend(
        get_layer_support=lambda self: Claims(*(ops or ("Neg", "Relu", "Add"))),
        optimize_subgraph_view=lambda self, subgraph: optimize(subgraph),
        **members,
    )


def run(backends, model=CHAIN):
    ids = [*(backend.id for backend in backends), "CpuRef"]
    with armnn.Session(model, ids, registry=registry_with(*backends)) as session:
        outputs = session.run({"x": [-1, 2]})
    return outputs["y"].tolist(), {layer.layer: layer for layer in session.placement}


def compile_all(subgraph):
    return OptimizationViews().substitute(subgraph, compile_on_cpu_ref(subgraph))


def groups_of(model, *ops):
    seen = []

    def record(subgraph):
        seen.append({layer.name for layer in subgraph})
        return compile_all(subgraph)

    run([compiler(record, *ops)], model)
    return seen


def test_a_substituted_part_runs_as_one_call_with_its_constants():
    def optimize(subgraph):
        return OptimizationViews().substitute(subgraph, np.add, constants=[floats(10, 20)])

    assert run([compiler(optimize)])[0] == [9, 22]


def test_layers_are_split_only_where_a_cycle_would_form():
    assert groups_of(CHAIN, "Neg", "Add") == [{"neg"}, {"add"}]
    branches = model_from("""(float[2] x) => (float[2] y) {
        [early] a = Neg(x)  b = Relu(x)  [late] c = Neg(b)  d = Relu(c)  y = Mul(a, d) }""")
    assert groups_of(branches, "Neg") == [{"early", "late"}]


def test_failed_layers_join_the_next_backends_subgraph():
    def only_neg(subgraph):
        neg, relu = subgraph
        part = subgraph.select([neg])
        return OptimizationViews().substitute(part, np.negative).fail([relu], "out of gates")

    sizes = []
    first = compiler(only_neg, "Neg", "Relu")
    second = compiler(lambda subgraph: sizes.append(len(subgraph)) or compile_all(subgraph))
    y, placement = run([first, second])
    assert (y, sizes) == ([2, -2], [2])
    assert [layer.backend for layer in placement.values()] == [first.id, second.id, second.id]
    assert placement["relu"].declined == {first.id: "out of gates"}


def test_a_failure_with_no_backend_left_gives_its_reason():
    backend = compiler(lambda subgraph: OptimizationViews().fail(subgraph, "out of gates"))
    with pytest.raises(armnn.UnsupportedLayerError, match="out of gates"):
        armnn.Session(CHAIN, backend.id, registry=registry_with(backend))


def around_relu(subgraph):
    neg, relu, add = subgraph
    return OptimizationViews().substitute(subgraph.select([neg, add]), abs).leave_untouched([relu])


@pytest.mark.parametrize(
    ("optimize", "advice"),
    [
        (
            lambda s: OptimizationViews().leave_untouched(s.layers[:2]),
            "miss layer 'add' (Add); pass",
        ),
        (lambda s: compile_all(s).fail(s.layers[:1], "no"), "'neg' (Neg) 2 times; pass it to only"),
        (lambda s: None, "return an armnn.OptimizationViews"),
        (lambda s: 1 / 0, "ZeroDivisionError"),
        (lambda s: OptimizationViews().substitute(s.layers, abs), "subgraph.select(layers)"),
        (around_relu, "add the layers in between"),
    ],
)
def test_broken_views_say_how_to_mend_them_and_the_model_still_runs(optimize, advice, caplog):
    backend = compiler(optimize)
    y, placement = run([backend])
    assert y == [2, -2]
    assert advice in placement["neg"].declined[backend.id]
    assert advice in caplog.text


def test_views_may_not_reach_into_another_backends_layers():
    backend = compiler(lambda s: compile_all(s).leave_untouched(s.layers[0].consumers), "Neg")
    assert "not in the subgraph" in run([backend])[1]["neg"].declined[backend.id]


def test_an_untouched_layer_needs_a_workload():
    backend = compiler(OptimizationViews().leave_untouched)
    with pytest.raises(armnn.ExecutionError, match=r"'neg'.*override create_workload_factory"):
        run([backend])


def test_a_workload_factory_makes_the_untouched_layers_workloads():
    class Factory:
        def create_workload(self, layer):
            return lambda x: x * len(layer.name)

    backend = new_backend(
        get_layer_support=lambda self: Claims("Neg"),
        create_workload_factory=lambda self, arguments: Factory(),
    )
    assert run([backend])[0] == [-3, 12]


def neg_as_scale(subgraph):
    """Neg becomes a Mul by a new constant, then a custom operator."""
    for layer in subgraph:
        if layer.op == "Neg":
            x, y = layer.inputs[0].name, layer.outputs[0].name
            nodes = [
                helper.make_node("Mul", [x, f"{y}.factor"], [f"{y}.scaled"]),
                helper.make_node("Shift", [f"{y}.scaled"], [y], domain="test", by=100),
            ]
            yield Rewrite([layer], nodes, {f"{y}.factor": np.float32(-2)})


def rewriter(*optimizations, shifts=True):
    backend = new_backend(get_optimizations=lambda self: optimizations)
    for op, function in {"Neg": np.negative, "Mul": np.multiply, "Add": np.add}.items():
        armnn.operation(op, target=backend.id, dtypes=["float32"])(function)
    armnn.operation("Relu", target=backend.id)(lambda x: np.maximum(x, 0))
    if shifts:
        armnn.operation("Shift", target=backend.id, domain="test", dtypes=["float32"])(
            lambda x, *, by: x + by
        )
    return backend


def test_a_rewrite_changes_the_run_and_placement_still_shows_the_models_layers():
    backend = rewriter(neg_as_scale)
    y, placement = run([backend])
    assert y == [204, 192]
    assert {name: layer.backend for name, layer in placement.items()} == dict.fromkeys(
        ["neg", "relu", "add"], backend.id
    )


def test_each_optimization_sees_the_result_of_the_one_before():
    seen = []

    def look(subgraph):
        seen.extend(consumer.op for consumer in subgraph.layers[1].consumers)
        seen.extend(producer.op for producer in subgraph.layers[2].producers)
        return []

    run([rewriter(neg_as_scale, look)])
    assert seen == ["Relu", "Add", "Shift"]


def test_when_a_rewritten_layer_fails_its_original_goes_to_the_next_backend():
    backend = rewriter(neg_as_scale, shifts=False)
    y, placement = run([backend])
    assert y == [2, -2]
    assert [layer.backend for layer in placement.values()] == ["CpuRef", backend.id, backend.id]
    assert "rewrote the layer to Shift" in placement["neg"].declined[backend.id]


@pytest.mark.parametrize(
    ("inputs", "outputs", "advice"),
    [(["x"], ["other"], "must make 'a'"), (["y"], ["a"], "reads 'y'"), (["x"], ["b"], "is taken")],
)
def test_a_broken_rewrite_says_how_to_mend_it(inputs, outputs, advice):
    nodes = [helper.make_node("Neg", inputs, outputs)]
    backend = rewriter(lambda subgraph: [Rewrite(subgraph.layers[:1], nodes)])
    y, placement = run([backend])
    assert y == [2, -2]
    assert advice in placement["neg"].declined[backend.id]
