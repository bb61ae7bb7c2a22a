"""How tensors cross between backends."""

from collections import namedtuple

import numpy as np
import pytest

import armnn
from armnn.testing import mock_import
from tests.support.backends import Boxed, BoxFactory, add_boxed_kernel, with_handles
from tests.support.models import floats, model_from, new_backend, registry_with

SANDWICH = model_from("(float[2] x) => (float[2] y) { a = Neg(x)  b = Add(a, a)  y = Abs(b) }")


def crossings(session):
    return [(t.tensor, t.source, t.destination, t.kind) for t in session.transfers]


@pytest.mark.parametrize(
    ("backend", "import_enabled", "kind"),
    [
        ("SampleDynamic", True, "import"),
        ("SampleDynamic", False, "copy"),
        ("MockImport", True, "direct"),
        ("MockImport", False, "direct"),
    ],
)
def test_the_kind_follows_both_sides_preferences(backend, import_enabled, kind):
    keywords = {"import_enabled": import_enabled}
    with mock_import(), armnn.Session(SANDWICH, [backend, "CpuRef"], **keywords) as session:
        assert crossings(session) == [
            ("a", "CpuRef", backend, kind),
            ("b", backend, "CpuRef", kind),
        ]
        assert session.run({"x": [1, -2]})["y"].tolist() == [2, 4]


@pytest.mark.parametrize(
    ("import_enabled", "step", "shared"),
    [(True, 1, [True, True]), (False, 1, [False, False]), (True, 2, [False, True])],
    ids=["import", "copy", "strided"],
)
def test_an_import_shares_memory_unless_the_buffer_does_not_fit(
    import_enabled, step, shared, monkeypatch
):
    from armnn_backend_sample import workloads

    seen = []
    sample_add = workloads.add

    def add(a, b, *, allocate):
        total = sample_add(a, b, allocate=allocate)
        seen.extend([a.values, total.values])
        return total

    def neg(x):
        seen.append(np.repeat(-x, step)[::step])
        return seen[-1]

    monkeypatch.setattr(workloads, "add", add)
    host = new_backend()
    armnn.operation("Neg", target=host.id)(neg)
    armnn.operation("Abs", target=host.id)(lambda x: seen.append(x) or abs(x))
    keywords = {"registry": registry_with(host), "import_enabled": import_enabled}
    with armnn.Session(SANDWICH, ["SampleDynamic", host.id], **keywords) as session:
        assert session.run({"x": [1, -2]})["y"].tolist() == [2, 4]
    assert [np.shares_memory(*seen[:2]), np.shares_memory(*seen[2:])] == shared


def boxed(factory, preferences=None, **kernels):
    backend = new_backend(**with_handles(factory, preferences))
    for op, function in kernels.items():
        add_boxed_kernel(backend, op, function)
    return backend


def test_a_tensor_crosses_once_and_a_weight_once_at_load():
    factory = BoxFactory()
    backend = boxed(factory, Add=np.add)
    text = """(float[2] x) => (float[2] y, float[2] d) {
        a = Neg(x)  b = Add(a, w)  c = Add(a, w)  d = Add(b, c)  e = Abs(d)  y = Mul(d, e) }"""
    model = model_from(text, weights={"w": floats(1, 1)})
    with armnn.Session(model, [backend.id, "CpuRef"], registry=registry_with(backend)) as session:
        assert (factory.uploads, factory.downloads) == (1, 0)
        for runs in (1, 2):
            assert session.run({"x": [2, 3]})["y"].tolist() == [-4, -16]
            assert (factory.uploads, factory.downloads) == (1 + runs, runs)
        assert [(t.tensor, t.kind) for t in session.transfers] == [("a", "copy"), ("d", "copy")]


def test_backends_that_share_a_factory_pass_tensors_directly():
    first, second = boxed(BoxFactory(), Neg=np.negative), boxed(BoxFactory(), Add=np.add, Abs=abs)
    registry = registry_with(first, second)
    with armnn.Session(SANDWICH, [first.id, second.id], registry=registry) as session:
        assert crossings(session) == [("a", first.id, second.id, "direct")]
        assert session.run({"x": [1, -2]})["y"].tolist() == [2, 4]


def test_a_second_preference_is_used_where_it_saves_a_copy():
    factory = BoxFactory()
    backend = boxed(factory, ["Box", armnn.HOST_FACTORY_ID], Add=np.add)
    with armnn.Session(
        SANDWICH, [backend.id, "CpuRef"], registry=registry_with(backend)
    ) as session:
        assert session.run({"x": [1, -2]})["y"].tolist() == [2, 4]
        assert [transfer.kind for transfer in session.transfers] == ["direct", "direct"]
    assert factory.uploads == factory.downloads == 0


def test_two_devices_with_one_kind_of_memory_import_without_the_host():
    def device(name, **kernels):
        members = {
            "id": name,
            "imports": frozenset({"bus"}),
            "exports": "bus",
            "export_tensor": lambda self, handle: handle.values,
            "import_tensor": lambda self, tensor: Boxed(tensor),
        }
        factory = type(name, (BoxFactory,), members)()
        return factory, boxed(factory, **kernels)

    left, first = device("Left", Neg=np.negative)
    right, second = device("Right", Add=np.add, Abs=abs)
    registry = registry_with(first, second)
    with armnn.Session(SANDWICH, [first.id, second.id], registry=registry) as session:
        assert session.run({"x": [1, -2]})["y"].tolist() == [2, 4]
        assert crossings(session) == [("a", first.id, second.id, "import")]
    assert left.downloads == right.uploads == 0


def test_a_preference_for_no_registered_factory_says_how_to_mend_it():
    backend = boxed(BoxFactory(), ["Typo"], Add=np.add)
    with pytest.raises(armnn.ExecutionError, match=r"Typo.*register_tensor_handle_factories"):
        armnn.Session(SANDWICH, [backend.id, "CpuRef"], registry=registry_with(backend))


def test_a_handle_may_be_a_named_tuple():
    handle = namedtuple("Handle", "shape dtype values")

    class Factory(armnn.TensorHandleFactory):
        id = "Tuples"

        def create_handle(self, shape, dtype, buffer, offset):
            return handle(shape, dtype, np.ndarray(shape, dtype, buffer, offset))

        def upload(self, array, handle):
            handle.values[...] = array

        def download(self, handle):
            return handle.values.copy()

    backend = new_backend(
        register_tensor_handle_factories=lambda self, registry: registry.register_factory(
            Factory()
        ),
        get_handle_factory_preferences=lambda self: [Factory.id],
    )

    @armnn.operation("Add", target=backend.id)
    def add(a, b, *, allocate):
        total = allocate(a.shape, a.dtype)
        total.values[...] = a.values + b.values
        return total

    with armnn.Session(
        SANDWICH, [backend.id, "CpuRef"], registry=registry_with(backend)
    ) as session:
        assert session.run({"x": [1, -2]})["y"].tolist() == [2, 4]
    assert session.placement[1].backend == backend.id
