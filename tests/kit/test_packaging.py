import pytest

import armnn
from armnn.testing import Case
from armnn.testing.check import CheckSettings, check_backend
from tests.support.distributions import entry_module, write_backend
from tests.support.models import floats, model_from

WITH_A_KERNEL = """
def backend_factory():
    import armnn, numpy

    armnn.operation("Neg", target="Foo")(numpy.negative)
    return type("Foo", (armnn.Backend,), {"id": "Foo"})()
"""
NEG = Case(model_from("(float[2] x) => (float[2] y) { y = Neg(x) }"), {"x": floats(1, 2)})


@pytest.fixture
def check_installed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("ARMNN_CACHE_DIR", str(tmp_path / "cache"))

    def run(name="Foo", *, before="", after="", api=(1, 0), **distribution):
        source = entry_module("Foo", api=api, before=before, after=WITH_A_KERNEL + after)
        write_backend(tmp_path, name, source, **distribution)
        return check_backend("Foo", CheckSettings(cases=[NEG], operators=[], jobs=1))

    return run


def test_a_sound_distribution_passes_without_a_note(check_installed):
    report = check_installed(before="import json, typing, armnn")
    assert (report.failures, report.notes) == ([], [])


def test_each_fault_of_the_packaging_is_named(check_installed):
    report = check_installed(
        "Bar",
        before="import armnn, numpy",
        after="def get_version(): return tuple(armnn.BACKEND_API_VERSION)",
        requires=["armnn-core"],
    )
    messages = {failure.rule: failure.message for failure in report.failures}
    assert set(messages) == {"entry point name", "literal version", "light entry module"}
    assert "imports numpy;" in messages["light entry module"]
    assert "require armnn-core>=1.2,<2" in report.notes[0]
    assert report.cases["passed"] == 1


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"api": (2, 0)}, "incompatible"),
        pytest.param(
            {"after": "def backend_factory(): import os; os.abort()"},
            "SIGABRT",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {"after": "import functools; backend_factory = functools.cache(backend_factory)"},
            "the same object each time",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_broken_contract_fails_with_its_cause(check_installed, fault, cause):
    (failure,) = check_installed(**fault).failures
    assert failure.rule == "loader contract"
    assert cause in failure.message


@pytest.mark.slow
def test_a_crash_at_the_exit_is_a_failure(check_installed):
    at_exit = """
sound_factory = backend_factory
def backend_factory():
    import atexit, os
    atexit.register(os.abort)
    return sound_factory()
"""
    (failure,) = check_installed(after=at_exit).failures
    assert failure.rule == "load and unload"


def test_a_factory_that_no_child_can_import_is_refused():
    registration = armnn.backend_registry().registered("Local", lambda: None)
    with registration, pytest.raises(armnn.InvalidArgumentError, match="top level of a module"):
        check_backend("Local", CheckSettings())
