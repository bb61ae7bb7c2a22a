"""A factory's first use, through the registry, a Session and `armnn backends --check`."""

import json
import os

import pytest

from tests.support.accidents import ABORTED
from tests.support.distributions import Site, entry_module, installed_plugins
from tests.support.models import model_from

FACTORIES = {
    "Aborts": ("import os; print('last words'); os.abort()", ABORTED),
    "Exits": ("import sys; sys.exit(4)", "SystemExit"),
    "Nothing": ("return None", "None"),
    "OtherId": ("import armnn_backend_good as good; return good.backend_factory()", "'Good'"),
    "Raises": ("raise OSError('no driver')", "no driver"),
}
CALL = """
        load(**{arguments})
        try:
            result = armnn.backend_registry().get_factory("Engine")()
        except armnn.BackendUnavailableError as error:
            result = str(error)
        answer([result, len(processes)])
"""


def install_engine(site, code):
    factory = "def backend_factory():\n    from . import engine\n    return 'made'"
    return site.install("Engine", after=factory, modules={"engine.py": code})


def test_a_factory_is_tried_once_and_again_after_its_files_change(site):
    backend = install_engine(site, "")
    call = CALL.format(arguments={})
    assert [site.run(call), site.run(call)] == [["made", 2], ["made", 0]]
    (backend.package / "engine.py").write_text("import os; os.abort()")
    for _ in range(2):
        reason, children = site.run(call)
        assert ABORTED in reason
        assert children == 1


def test_a_factory_that_hangs_is_not_called_in_the_host(site):
    install_engine(site, "import time; time.sleep(600)")
    site.start()
    call = CALL.format(arguments={"timeout": 0.5})
    (reason, first), (later_reason, later) = site.run(call), site.run(call)
    assert "within 0.5 s" in reason
    assert (later_reason, first, later) == (reason, 1, 0)


@pytest.fixture(scope="module")
def broken_site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("factories"))
    site.install("Good", before="import os; print('noise'); os.write(1, b'native noise')")
    site.install("Fails", before="raise OSError('\\x1b[31m[red]')")
    for name, (body, _) in FACTORIES.items():
        site.install(name, entry_module(name, after=f"def backend_factory(): {body}"))
    return site


def test_a_session_goes_on_with_the_other_backends(broken_site):
    model = model_from("(float[2] x) => (float[2] y) { y = Relu(x) }")
    (broken_site.root / "model.onnx").write_bytes(model.SerializeToString())
    # A refused backend is the first to import CpuRef, which must keep its kernels.
    broken_site.install("Early", api=(2, 0), before="import armnn.reference")
    result, warnings = broken_site.run(f"""
        import logging
        report = load()
        warnings = []
        logging.getLogger("armnn").addFilter(lambda entry: warnings.append(entry.getMessage()))
        session = armnn.Session("model.onnx", backends={[*FACTORIES, "Good", "CpuRef"]})
        report.unload()
        assert armnn.operation_registry().contains("Conv", "CpuRef")
        assert armnn.operation_registry().contains("Abs", "CpuRef")  # a function of NumPy's
        answer([session.run({{"x": [-1.0, 2.0]}})["y"].tolist(), warnings])
    """)
    assert result == [0, 2]
    for (name, (_, cause)), warning in zip(FACTORIES.items(), warnings, strict=True):
        assert f"'{name}' is unavailable" in warning
        assert cause in warning


def backends(site, *arguments, disable=""):
    """Run the command on the site's backends, with those of the environment disabled."""
    variables = {
        "PYTHONPATH": os.pathsep.join([str(site.folder), site.environment.get("PYTHONPATH", "")]),
        "ARMNN_DISABLE_BACKENDS": ",".join([*installed_plugins(), disable]),
    }
    return site.python("-m", "armnn", "backends", *arguments, environment=variables)


def test_json_is_all_that_is_on_standard_output(broken_site):
    result = backends(broken_site, "--json", "--verbose")
    assert result.returncode == 0
    assert {each["name"]: each for each in json.loads(result.stdout)}["Good"] == {
        "name": "Good",
        "backend_id": "Good",
        "distribution": "armnn-backend-good",
        "distribution_version": "1.0",
        "api_version": [1, 0],
        "status": "loaded",
        "reason": "",
    }
    assert "native noise" in result.stderr
    assert "Traceback" in result.stderr
    assert "Warning" not in result.stderr


def test_check_fails_and_verbose_shows_tracebacks_and_last_output(broken_site):
    result = backends(broken_site, "--check", "--verbose", disable="Early")
    assert result.returncode == 1
    assert "Cannot be used: Aborts, Exits, Fails, Nothing, OtherId, Raises." in result.stderr
    for text in ("last words", "OSError: no driver", "\\x1b[31m[red]"):
        assert text in result.stdout
    assert "\x1b" not in result.stdout


def test_check_passes_when_the_broken_ones_are_disabled(broken_site):
    disable = ",".join([*FACTORIES, "Fails", "Early"])
    result = backends(broken_site, "--check", "--json", disable=disable)
    assert result.returncode == 0, result.stderr
    assert [each["name"] for each in json.loads(result.stdout) if each["usable"]] == ["Good"]


def test_check_goes_as_far_as_a_session_and_imports_no_onnx(site):
    factory = """
        def backend_factory():
            import armnn, atexit, os, sys
            atexit.register(lambda: "onnx" in sys.modules and os.write(2, b"has onnx"))

            class Backend(armnn.Backend):
                id = get_backend_id()
                def get_layer_support(self): {}
            return Backend()
    """
    site.install("Absent", after=factory.format("raise OSError('no device')"))
    site.install("Dies", after=factory.format("os.abort()"))
    result = backends(site, "--check", "--json")
    reasons = {each["name"]: each["reason"] for each in json.loads(result.stdout)}
    assert "Cannot be used: Absent, Dies." in result.stderr
    assert reasons["Absent"] == "It is unavailable: OSError: no device."
    assert ABORTED in reasons["Dies"]
    assert "has onnx" not in result.stderr
