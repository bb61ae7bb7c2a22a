"""However a graph is split, compiled and failed, it computes what CpuRef alone does."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn
from tests.support.backends import (
    BoxFactory,
    Claims,
    CountingAllocator,
    add_boxed_kernel,
    compile_on_cpu_ref,
    with_handles,
)
from tests.support.models import model_from, new_backend, registry_with

# Transpose and Identity return views, which is what a wrong lifetime needs to show.
ARITY = {"Add": 2, "Sub": 2, "Max": 2, "Neg": 1, "Transpose": 1, "Identity": 1}
BOXED = new_backend(**with_handles(BoxFactory()))
for op, function in {"Add": np.add, "Sub": np.subtract, "Neg": np.negative}.items():
    add_boxed_kernel(BOXED, op, function)


@st.composite
def graphs(draw):
    names, lines = ["x", "w"], []
    for number in range(draw(st.integers(1, 24))):
        op = draw(st.sampled_from(["Add", *ARITY]))
        inputs = [draw(st.sampled_from(names[::-1])) for _ in range(ARITY[op])]
        lines.append(f"[v{number}] v{number} = {op}({', '.join(inputs)})")
        names.append(f"v{number}")
    outputs = draw(st.lists(st.sampled_from(names[::-1]), min_size=1, max_size=4, unique=True))
    declared = ", ".join(f"float[?, ?] {name}" for name in outputs)
    shape = draw(st.sampled_from(["N, N", "4, 4"]))
    text = f"(float[{shape}] x) => ({declared}) {{ {' '.join(lines)} }}"
    return model_from(text, weights={"w": np.full((1, 1), 3, np.float32)})


def moody_compiler(random):
    """Cuts each subgraph into runs of layers, and compiles or fails each."""

    def optimize(self, subgraph):
        views, layers = armnn.OptimizationViews(), subgraph.layers
        while layers:
            size = random.randint(1, len(layers))
            part, layers = subgraph.select(layers[:size]), layers[size:]
            if random.random() < 0.3:
                views.fail(part, "not today")
            else:
                views.substitute(part, compile_on_cpu_ref(part))
        return views

    claims = Claims(*random.sample(list(ARITY), 4))
    return new_backend(get_layer_support=lambda self: claims, optimize_subgraph_view=optimize)


@settings(max_examples=150)
@given(graphs(), st.randoms(use_true_random=False), st.booleans())
def test_any_split_equals_cpu_ref(model, random, import_enabled):
    compilers = [moody_compiler(random), moody_compiler(random)]
    registry = registry_with(BOXED, *compilers)
    allocator = CountingAllocator()
    registry.register_allocator("SampleDynamic", allocator)
    registry.register_allocator(BOXED.id, allocator)
    ids = ["SampleDynamic", BOXED.id, *(backend.id for backend in compilers)]
    random.shuffle(ids)
    ids.append("CpuRef")
    hints = {node.name: random.choice(ids) for node in model.graph.node if random.random() < 0.5}
    inputs = np.random.default_rng(0).standard_normal((3, 4, 4), np.float32)

    keywords = {"registry": registry, "hints": hints, "import_enabled": import_enabled}
    with armnn.Session(model, ids, **keywords) as session:
        results = [session.run({"x": x}) for x in inputs]
        reasons = {reason for layer in session.placement for reason in layer.declined.values()}
    assert not [reason for reason in reasons if "failed" in reason or "raised" in reason]
    assert not allocator.held
    with armnn.Session(model, "CpuRef") as reference:
        for x, result in zip(inputs, results, strict=True):
            np.testing.assert_equal(result, reference.run({"x": x}))
