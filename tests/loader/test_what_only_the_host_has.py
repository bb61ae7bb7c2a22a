"""A backend that raised in a fresh child may get further in the host, for better or worse."""

import subprocess

import pytest

from tests.support.distributions import write_distribution
from tests.support.processes import linux_only

HOST_ONLY = {
    "module": ("import types; sys.modules['licence'] = types.ModuleType('x')", "import licence"),
    "builtin": ("import builtins; builtins.LICENCE = 1", "LICENCE"),
    "library": ("import ctypes; ctypes.CDLL('./liblicence.so')", "ctypes.CDLL('liblicence.so')"),
}
USE = """
status = statuses(load())["Driver"]
try:
    answer(status if status != "loaded" else armnn.backend_registry().get_factory("Driver")())
except Exception as error:
    answer("crashed" if "SIGABRT" in str(error) else "failed")
"""


@pytest.mark.parametrize("place", ["import", "factory"])
@pytest.mark.parametrize("kind", HOST_ONLY)
@linux_only
def test_it_loads_if_it_is_sound_and_cannot_kill_the_host_if_not(site, kind, place):
    provide, need = HOST_ONLY[kind]
    if kind == "library":
        command = "cc -shared -Wl,-soname,liblicence.so -o liblicence.so -x c /dev/null"
        subprocess.run(command.split(), cwd=site.root, check=True)
    code = f"import ctypes, os; {need}; os.path.exists('broken') and os.abort()"
    in_factory = code if place == "factory" else "pass"
    factory = f"def backend_factory(): {in_factory}; return 'made'"
    site.install("Driver", before=code if place == "import" else "", after=factory)

    assert site.run(USE) == "failed"
    assert site.run(provide + USE) == "made"
    (site.root / "broken").touch()
    assert site.run(provide + USE) == "crashed"


def test_an_exception_is_not_remembered_as_a_survival(site):
    site.install("Driver", before="import os; open('device').close(); os.abort()")
    assert site.start().statuses["Driver"] == "failed"
    (site.root / "device").touch()
    assert site.start().statuses["Driver"] == "crashed"


@pytest.mark.parametrize("by_hook", [False, True])
def test_an_editable_install_under_a_running_process_asks_for_a_restart(site, by_hook):
    write_distribution(site.folder, "late", entry_points="[armnn.backends]\nLate = late\n")
    (site.root / "project").mkdir()
    (site.root / "project" / "late.py").touch()
    assert "Restart" not in site.start()["Late"]["reason"]
    (site.folder / "late_finder.py").write_text("MAPPING = {'late': 'project/late'}")
    line = "import late_finder; late_finder.install()" if by_hook else str(site.root / "project")
    (site.folder / "late.pth").write_text(line)
    reason = site.start()["Late"]["reason"]
    assert "Restart the application" in reason
    assert "Reinstall" not in reason
