"""Claims on several layers at once: `Support.yes(together=...)`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.helper import make_node

import armnn
from tests.support.models import floats, model_from, new_backend, registry_with

SCALES = {"s": np.float32(0.5), "w": np.int8([1, -2])}
Q = {"q": np.int8([3, -4])}
# The Mul and the Sub share the weights' DequantizeLinear. Between them is a layer on integers.
TWO_GROUPS = """(int8[2] q) => (int8[2] y {outputs}) {{
    [weights] weights = DequantizeLinear(w, s)
    [a] a = DequantizeLinear(q, s)  [mul] m = Mul(a, weights)  [i] i = QuantizeLinear(m, s, z)
    [between] j = {between}(i)
    [b] b = DequantizeLinear(j, s)  [sub] d = Sub(b, weights)  [y] y = QuantizeLinear(d, s, z)
}}"""


def two_groups(outputs="", between="Neg"):
    text = TWO_GROUPS.format(outputs=outputs, between=between)
    return model_from(text, weights=SCALES | {"z": np.int8(1)})


def quantized(*ops, alone=()):
    def claim(layer):
        group = armnn.quantized_group(layer)
        if group and layer.op in ops:
            return armnn.Support.yes(together=group.layers)
        return armnn.Support.yes() if layer.op in alone else armnn.Support.no("not mine")

    return claim


def compiler(claim, *, breaks_on=(), fails_to_run=False):
    """Return a backend that compiles to ONNX, and notes each part that it is shown."""

    class Compiler(armnn.CompilerBackend):
        def get_layer_support(self):
            return self

        def is_layer_supported(self, layer):
            return claim(layer)

        def get_target(self):
            return "ONNX"

        def compile(self, part):
            self.parts.append(part)
            if any(layer.name in breaks_on for layer in part):
                raise RuntimeError("it broke")
            return part.to_onnx().SerializeToString()

        def load(self, compiled):
            engine = armnn.Session(bytes(compiled.data), "CpuRef")
            names = [tensor.name for tensor in compiled.inputs]

            def run(*inputs):
                if fails_to_run:
                    raise RuntimeError("it crashed")
                return tuple(engine.run(dict(zip(names, inputs, strict=True))).values())

            return run

    return new_backend(Compiler, parts=[])


def place(model, *backends, inputs=Q, order=None, **keywords):
    """Check the answers, and return each layer's placement by name."""
    ids = order or [*(backend.id for backend in backends), "CpuRef"]
    with armnn.Session(model, ids, registry=registry_with(*backends), **keywords) as session:
        outputs = session.run(inputs)
    with armnn.Session(model, "CpuRef") as reference:
        np.testing.assert_equal(outputs, reference.run(inputs))
    return {layer.layer: layer for layer in session.placement}


def on(backend, placement):
    return {name for name, layer in placement.items() if layer.backend == backend.id}


def is_whole(part):
    """Tell whether a part holds whole groups, each with layers of its own, and nothing else."""
    groups = [armnn.quantized_group(layer) for layer in part if "Linear" not in layer.op]
    members = [layer for group in groups for layer in group.layers]
    crossing = {tensor.dtype.kind for tensor in (*part.inputs, *part.outputs)}
    return len(members) == len(part) and set(members) == set(part) and crossing == {"i"}


def test_each_group_gets_its_own_copy_of_a_shared_dequantization():
    npu = compiler(quantized("Mul", "Sub"))
    placement = place(two_groups(), npu)
    assert [(len(part), is_whole(part)) for part in npu.parts] == [(4, True), (4, True)]
    assert set(placement) - on(npu, placement) == {"between"}
    assert len(placement) == 9


def test_a_dequantization_that_others_need_stays_for_them():
    npu = compiler(quantized("Mul"))
    placement = place(two_groups(outputs=", a"), npu)
    assert [is_whole(part) for part in npu.parts] == [True]
    assert placement["a"].backend == placement["weights"].backend == "CpuRef"


def test_weights_in_floats_are_copied_with_their_quantization():
    model = two_groups()
    model.graph.node[0].input[0] = "integers"
    first = model_from(
        "() => (integers) { integers = QuantizeLinear(reals, s, z) }",
        weights={"reals": floats(1, 2)},
    )
    model.graph.node.extend(first.graph.node)
    model.graph.initializer.extend(first.graph.initializer)
    npu = compiler(quantized("Mul", "Sub"))
    place(model, npu)
    assert [(len(part), is_whole(part)) for part in npu.parts] == [(5, True), (5, True)]


def test_two_backends_share_a_dequantization():
    first, second = compiler(quantized("Sub")), compiler(quantized("Mul"))
    place(two_groups(), first, second)
    assert [is_whole(part) for part in first.parts + second.parts] == [True, True]


@pytest.mark.parametrize("taken", ["DequantizeLinear", "QuantizeLinear"])
def test_an_earlier_backend_comes_first(taken):
    earlier, npu = compiler(quantized(alone=[taken])), compiler(quantized("Mul"))
    placement = place(two_groups(), earlier, npu)
    assert not npu.parts
    assert f"({taken}), which goes to {earlier.id}" in placement["mul"].declined[npu.id]

    place(two_groups(), npu, earlier)
    assert [is_whole(part) for part in npu.parts] == [True]


def test_the_error_for_a_declined_group_is_about_its_operator():
    npu = compiler(lambda layer: armnn.Support.no(f"no {layer.op}"))
    with pytest.raises(armnn.UnsupportedLayerError, match=r"'mul' .* no Mul"):
        armnn.Session(two_groups(), [npu.id], registry=registry_with(npu))


def test_hints():
    npu = compiler(quantized("Mul", "Sub"))
    placement = place(two_groups(), npu, hints={"i": "CpuRef"})
    assert (placement["mul"].backend, placement["sub"].backend) == ("CpuRef", npu.id)
    placement = place(two_groups(), npu, hints={"mul": npu.id}, order=["CpuRef", npu.id])
    assert {"a", "mul", "i"} < on(npu, placement)
    assert placement["sub"].backend == "CpuRef"
    assert all(map(is_whole, npu.parts))


def chain_of_groups(count):
    layers = " ".join(
        f"""a{n} = DequantizeLinear(q{n}, s)  [op{n}] t{n} = Add(a{n}, weights)
            q{n + 1} = QuantizeLinear(t{n}, s, z)"""
        for n in range(count)
    )
    text = f"(int8[2] q0) => (int8[2] q{count}) {{ weights = DequantizeLinear(w, s) {layers} }}"
    return model_from(text, weights=SCALES | {"z": np.int8(1)}), {"q0": Q["q"]}


def test_the_search_for_what_broke_a_compile_splits_no_group():
    model, inputs = chain_of_groups(7)
    npu = compiler(quantized("Add"), breaks_on={"op2", "op5"})
    second = compiler(quantized("Add"), breaks_on={"op5"})
    placement = place(model, npu, second, inputs=inputs)
    assert len(npu.parts) > 3
    assert all(map(is_whole, npu.parts + second.parts))
    assert (len(on(npu, placement)), len(on(second, placement))) == (20, 4)
    assert placement["op2"].backend == second.id
    assert "it broke" in placement["op5"].declined[npu.id]


def test_a_group_is_claimed_after_an_earlier_backend_failed_its_operator():
    earlier = compiler(quantized(alone=["Mul"]), breaks_on={"mul"})
    npu = compiler(quantized("Mul"))
    assert place(two_groups(), earlier, npu)["mul"].backend == npu.id
    assert [is_whole(part) for part in npu.parts] == [True]


def test_failing_one_layer_gives_back_its_group():
    def optimize_subgraph_view(self, subgraph):
        rest = [layer for layer in subgraph if layer.name != "i"]
        views = armnn.OptimizationViews().fail(set(subgraph) - set(rest), "no room")
        part = subgraph.select(rest)
        engine = armnn.Session(part.to_onnx(), "CpuRef")
        return views.substitute(part, lambda x: engine.run({part.inputs[0].name: x})["y"])

    npu = new_backend(
        get_layer_support=lambda self: self,
        is_layer_supported=staticmethod(quantized("Mul", "Sub")),
        optimize_subgraph_view=optimize_subgraph_view,
    )
    placement = place(two_groups(), npu)
    assert len(on(npu, placement)) == 4
    assert "no room" in placement["mul"].declined[npu.id]


def test_groups_stay_whole_when_a_step_falls_back():
    model, inputs = chain_of_groups(3)
    crashing, second = compiler(quantized("Add"), fails_to_run=True), compiler(quantized("Add"))
    place(model, crashing, second, inputs=inputs, fallback=True)
    assert [(len(part), is_whole(part)) for part in second.parts] == [(12, True)]


def test_groups_stay_whole_in_a_saved_network(tmp_path):
    npu = compiler(quantized("Mul", "Sub"))
    registry, path = registry_with(npu), tmp_path / "model.armnn"
    network = armnn.optimize(armnn.load_model(two_groups()), [npu.id, "CpuRef"], registry=registry)
    network.save(path)

    def run(**keywords):
        with armnn.Session(path, registry=registry, **keywords) as session:
            assert list(session.placement) == list(network.placement)
            return session.run(Q)["y"].tolist()

    assert (run(strict=True), len(npu.parts)) == ([-3, -2], 2)
    npu.get_target = lambda self: "another chip"
    assert run() == [-3, -2]
    assert [is_whole(part) for part in npu.parts] == [True] * 4
    with armnn.Session(armnn.load_model(path), "CpuRef") as session:
        assert session.run(Q)["y"].tolist() == [-3, -2]


def test_a_backend_that_substitutes_sees_whole_groups_again_at_each_load(tmp_path):
    seen = []

    def optimize_subgraph_view(self, subgraph):
        seen.append(is_whole(subgraph))
        engine = armnn.Session(subgraph.to_onnx(), "CpuRef")
        (x,), (y,) = ([t.name for t in each] for each in (subgraph.inputs, subgraph.outputs))
        return armnn.OptimizationViews().substitute(subgraph, lambda q: engine.run({x: q})[y])

    npu = new_backend(
        get_layer_support=lambda self: self,
        is_layer_supported=staticmethod(quantized("Mul", "Sub")),
        optimize_subgraph_view=optimize_subgraph_view,
    )
    registry, path = registry_with(npu), tmp_path / "model.armnn"
    armnn.optimize(armnn.load_model(two_groups()), [npu.id, "CpuRef"], registry=registry).save(path)
    with armnn.Session(path, registry=registry, strict=True) as session:
        assert session.run(Q)["y"].tolist() == [-3, -2]
    assert seen == [True] * 4


def test_a_rewritten_group_is_not_split_either():
    def add_as_sum(subgraph):
        for layer in subgraph:
            if layer.op == "Add":
                *inputs, y = (tensor.name for tensor in layer.inputs + layer.outputs)
                yield armnn.Rewrite([layer], [make_node("Sum", inputs, [y], f"new {layer.name}")])

    model, inputs = chain_of_groups(5)
    npu = compiler(quantized("Add"), breaks_on={"new op3"})
    npu.get_optimizations = lambda self: [add_as_sum]
    placement = place(model, npu, inputs=inputs)
    assert all(map(is_whole, npu.parts))
    assert (len(on(npu, placement)), placement["op3"].backend) == (16, "CpuRef")


def test_groups_in_a_body(tmp_path):
    then = "a () => (int8[2] r) { t = Add(x, x)  r = QuantizeLinear(t, s, z) }"
    otherwise = """b () => (int8[2] o) { d = DequantizeLinear(q, s)
        [mul] u = Mul(d, d)  v = QuantizeLinear(u, s, z)  n = Neg(d)  k = QuantizeLinear(n, s, z)
        o = Max(v, k) }"""
    model = model_from(
        f"""(int8[2] q, bool c) => (int8[2] y) {{ x = DequantizeLinear(q, s)
            y = If <then_branch={then}, else_branch={otherwise}> (c) }}""",
        weights=SCALES | {"z": np.int8(1)},
    )
    npu = compiler(quantized("Mul", "Add"))
    assert place(model, npu, inputs=Q | {"c": np.False_})["mul"].backend == npu.id
    assert [is_whole(part) for part in npu.parts] == [True]

    registry, path = registry_with(npu), tmp_path / "model.armnn"
    armnn.optimize(armnn.load_model(model), [npu.id, "CpuRef"], registry=registry).save(path)
    with armnn.Session(path, registry=registry, strict=True) as session:
        assert session.run(Q | {"c": np.False_})["y"].tolist() == [5, 9]
    with armnn.Session(path, "CpuRef") as session:
        assert session.run(Q | {"c": np.False_})["y"].tolist() == [5, 9]


def by_name(claims):
    """Claim the layers with these names, when asked about the key."""

    def claim(layer):
        if layer.name not in claims:
            return armnn.Support.no("not mine")
        found, waiting = {}, [layer]
        while waiting:
            each = waiting.pop()
            found[each.name] = each
            near = filter(None, (*each.producers, *each.consumers))
            waiting += [other for other in near if other.name not in found]
        return armnn.Support.yes(together=[found[name] for name in claims[layer.name]])

    return claim


X = {"x": floats(1, -2)}
CHAIN = model_from(
    "(float[2] x) => (d) { [a] a = Neg(x) [b] b = Abs(a) [c] c = Exp(b) [d] d = Add(c, x) }"
)


@pytest.mark.parametrize(
    ("claims", "expected", "declined", "reason"),
    [
        ({"a": "b", "b": "ab"}, "ab", None, None),
        ({"a": "b", "c": "b"}, "ab", "c", "which another of its groups holds"),
        ({"a": "b", "d": "bc"}, "bcd", "a", "which another of its groups holds"),
        ({"a": "c", "d": ""}, "d", "a", "a value leaves its group and comes back"),
    ],
)
def test_claims_that_overlap_or_form_a_cycle(claims, expected, declined, reason):
    backend = compiler(by_name(claims))
    placement = place(CHAIN, backend, inputs=X)
    assert on(backend, placement) == set(expected)
    assert not declined or reason in placement[declined].declined[backend.id]


def test_the_layers_of_an_impossible_group_keep_their_own_claims():
    model = model_from(
        """(int8[2] q) => (a, d) { [a] a = DequantizeLinear(q, s)
            [b] b = Neg(a)  [c] c = Exp(b)  [d] d = Add(b, c) }""",
        weights=SCALES,
    )
    group = by_name({"d": "ab"})
    npu = compiler(lambda layer: group(layer) or armnn.Support.yes())
    placement = place(model, npu)
    assert set(placement) - on(npu, placement) == {"d"}


def test_a_claim_on_what_is_no_layer_of_the_model_is_a_refusal():
    foreign = []
    place(CHAIN, compiler(lambda layer: foreign.append(layer) or armnn.Support.no("no")), inputs=X)
    for together, reason in [(foreign[:1], "another graph"), (["a"], "takes layers")]:
        backend = compiler(lambda layer, together=together: armnn.Support.yes(together=together))
        assert reason in place(CHAIN, backend, inputs=X)["d"].declined[backend.id]


@settings(max_examples=60)
@given(st.data())
def test_any_claims_give_the_right_answer_and_whole_groups(data):
    names = [f"n{number}" for number in range(data.draw(st.integers(2, 9)))]
    lines = ["[n0] n0 = DequantizeLinear(q, s)"]
    for number, name in enumerate(names[1:], 1):
        operands = [data.draw(st.sampled_from(names[:number])) for _ in range(2)]
        lines.append(f"[{name}] {name} = Sub({', '.join(operands)})")
    outputs = data.draw(st.lists(st.sampled_from(names), min_size=1, unique=True))
    text = f"(int8[2] q) => ({', '.join(outputs)}) {{ {' '.join(lines)} }}"
    members = st.lists(st.sampled_from(names[1:]), max_size=3)
    all_claims = [data.draw(st.dictionaries(st.sampled_from(names[1:]), members)) for _ in "ab"]

    def with_weights(claims):
        def claim(layer):
            if not (support := by_name(claims)(layer)):
                return support
            weights = [each for each in layer.producers if each.op == "DequantizeLinear"]
            return armnn.Support.yes(together=[*support.together, *weights])

        return claim

    breaks_on = data.draw(members)
    backends = [compiler(with_weights(claims), breaks_on=breaks_on) for claims in all_claims]

    place(model_from(text, weights=SCALES), *backends)

    for backend, claims in zip(backends, all_claims, strict=True):
        for part in backend.parts:
            held = {layer.name for layer in part if layer.op == "Sub"}
            whole = [{name, *others} for name, others in claims.items() if {name, *others} <= held]
            assert held == set().union(*whole)
