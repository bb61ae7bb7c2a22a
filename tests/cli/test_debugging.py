"""What the commands offer the author of a backend."""

import numpy as np
import pytest

import armnn
from armnn.runtime import BackendPool
from armnn.runtime.option_text import OptionText, read_options
from tests.support.distributions import Site
from tests.support.models import floats, new_backend, registry_with

NEGATE = "(float[2] x) => (float[2] y) { y = Neg(x) }"
ENTRY = """
import os

def get_backend_id(): return "Foo"
def get_version(): return (1, 2)
def backend_factory():
    from .backend import Foo
    return Foo()
"""
BACKEND = """
import armnn, os

class Foo(armnn.Backend):
    id = "Foo"
    default_options = {"fails": False, "chip": "1.0"}

    def check_device(self):
        if "FOO_ABSENT" in os.environ:
            raise armnn.BackendUnavailableError("no card in the slot")

@armnn.operation("Neg", target="Foo")
def negate(x, *, backend):
    if os.environ.pop("FOO_STOPS", None):
        breakpoint()
    if backend.options["fails"]:
        raise KeyError("the kernel's own error")
    return -x
"""


@pytest.fixture
def armnn_with_foo(tmp_path, save):
    site = Site(tmp_path)
    site.install("Foo", ENTRY, modules={"backend.py": BACKEND})
    save(NEGATE)
    np.savez(tmp_path / "inputs.npz", x=floats(1, 2))

    def run(*arguments, input=None, **variables):
        variables["PYTHONPATH"] = str(site.folder)
        variables["ARMNN_DISABLE_BACKENDS"] = "LiteRt,TfLite,OnnxRuntime,OpenCl,OpenVino"
        return site.python("-m", "armnn", *arguments, environment=variables, input=input)

    return run


def test_a_replay_stops_at_a_breakpoint(armnn_with_foo):
    options = ["--option", "fails=no", "--option", "chip=1.10"]
    typed = "p x.tolist(), dict(backend.options)\ncontinue\n"
    done = armnn_with_foo("check", "Foo", "--replay", ".", *options, input=typed, FOO_STOPS="1")
    assert "([1.0, 2.0], {'fails': False, 'chip': '1.10'})" in done.stdout
    assert done.returncode == 0, done.stdout


def test_the_list_of_backends_shows_options_and_an_absent_device(armnn_with_foo):
    assert "option chip = '1.0'" in armnn_with_foo("backends", "--verbose").stdout
    done = armnn_with_foo("backends", "--check", FOO_ABSENT="1")
    assert (done.returncode, done.stderr.strip()) == (1, "Error: Cannot be used: Foo.")
    assert "It is unavailable: no card in the slot." in done.stdout


def test_a_traceback_comes_from_a_worker_too(armnn_with_foo):
    flags = ["-b", "Foo", "--workers", "Foo", "--option", "Foo.fails=on", "--traceback"]
    done = armnn_with_foo("run", "model.onnx", *flags)
    assert done.returncode == 1
    assert done.stderr.count('raise KeyError("the kernel\'s own error")') == 1


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("run {} --traceback", 1),
        ("--traceback run {}", 1),
        ("run {} --fallback --traceback", 0),
        ("run {}", 1),
    ],
)
def test_traceback_shows_the_kernels_line_once(words, status, cli, save):
    backend = new_backend()
    armnn.operation("Neg", target=backend.id)(lambda x: x.no_such_method())
    arguments = words.format(f"{save(NEGATE).name} -b {backend.id},CpuRef").split()
    with armnn.backend_registry().registered(backend.id, backend):
        printed = cli(*arguments, status=status).stderr
    assert printed.count("lambda x: x.no_such_method()") == ("--traceback" in words)


def read(default, text):
    backend = new_backend(default_options={"key": default})
    pool = BackendPool(registry_with(backend))
    return read_options(backend.id, {"key": OptionText(text)}, pool)["key"]


@pytest.mark.parametrize(
    ("default", "text", "value"),
    [
        (True, "False", False),
        (True, "off", False),
        (True, "0", False),
        (0, "010", 10),
        (0, '"auto"', "auto"),
        (1.0, "2", 2.0),
        ("a", "1.10", "1.10"),
        ("a", "false", "false"),
        ((1,), "2,3", (2, 3)),
        ((), '["a", 1]', ["a", 1]),
        ({}, '{"a": 1}', {"a": 1}),
        (None, "False", False),
        (None, "1", 1),
        (None, "gpu", "gpu"),
    ],
)
def test_a_flags_value_gets_the_type_of_the_default(default, text, value):
    assert (found := read(default, text), type(found)) == (value, type(value))


@pytest.mark.parametrize(("default", "text"), [(True, "maybe"), (1, "many"), ({}, "a"), ([], "[a")])
def test_a_value_of_another_type_is_refused(default, text):
    with pytest.raises(armnn.InvalidArgumentError, match=r"The option 'key' of .* Its default is"):
        read(default, text)
