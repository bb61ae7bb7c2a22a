"""The child process: what it sees, what it survives, and what it leaves behind."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.distributions import entry_module

UNRULY = {
    "Closes": "import os, sys; sys.stdout.close(); sys.stderr = None; os.closerange(0, 256)",
    "Floods": "import os; [os.write(1, b'\\xff{}' * 9999) for _ in range(99)]",
    "Reads": "import sys; assert sys.stdin.read() == ''",
    "Threads": "import threading, time; threading.Thread(target=time.sleep, args=[600]).start()",
    "Forks": "import os; os.fork()",
    "Moves": "import os; os.chdir(os.sep)",
}
STARTS_A_HELPER = """
    import os, subprocess, sys
    helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    with open("pids.tmp", "w") as file:
        file.write(f"{os.getpid()} {helper.pid}")
    os.rename("pids.tmp", "pids")
"""


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def any_alive(site):
    for pid in (site.root / "pids").read_text().split():
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE:
                return True
    return False


def test_one_child_survives_whatever_imports_do_to_streams_and_threads(site):
    for number, (name, code) in enumerate(reversed(UNRULY.items())):
        only_in_child = f"import os\nif os.environ['HOST'] != str(os.getpid()):\n    {code}"
        site.install(f"N{number}{name}", before=only_in_child)
    site.install("ZLast", before="import os; os.abort()")
    statuses, processes, unread = site.run(
        """
        os.environ["HOST"] = str(os.getpid())
        answer([list(statuses(load()).values()), len(processes), sys.stdin.read()])
        """,
        input="for the host",
    )
    assert statuses == ["loaded"] * (len(UNRULY) + 1) + ["crashed"]
    assert (processes, unread) == (1, "for the host")


def test_the_child_sees_the_hosts_path_variables_arguments_and_folder(site):
    (site.root / "extra").mkdir()
    (site.root / "extra" / "driver.py").write_text(
        "import os, sys\n"
        "if os.environ['MODE'] == sys.argv[-1] and os.path.isdir('extra'): os.abort()"
    )
    site.install("Bad", before="import driver")
    assert site.run("""
        sys.path.insert(0, "extra")
        sys.argv.append("bad")
        os.environ["MODE"] = "bad"
        answer(statuses(load()))
    """) == {"Bad": "crashed", "Good": "loaded"}


def test_two_that_only_crash_together_never_meet_in_the_host(site):
    site.install(
        "Rival", before="import os, sys\nif 'armnn_backend_good' in sys.modules: os.abort()"
    )
    assert site.start(only="Rival")["Rival"]["status"] == "loaded"
    for _ in range(2):
        assert site.start().statuses == {"Good": "loaded", "Rival": "crashed"}


@pytest.mark.slow
def test_each_backend_has_the_whole_timeout(site):
    for name in "ABC":
        site.install(name, before="import time; time.sleep(1.2)")
    start = site.start(timeout=3)
    assert (set(start.statuses.values()), start.processes) == ({"loaded"}, 1)


def test_a_hang_that_holds_the_interpreter_is_killed_with_what_it_started(site):
    hang = "import ctypes; ctypes.PyDLL(None).sleep(600)"
    site.install("Hangs", entry_module("Hangs", before=STARTS_A_HELPER, after=hang))
    status, details = site.run("""
        report = load(timeout=1.5, only="Hangs")
        record = list(report)[1]
        answer([record.status, report.get_details(record)])
    """)
    assert status == "timed_out"
    assert "armnn_backend_hangs" in details
    wait_until(lambda: not any_alive(site))


def test_the_child_ends_when_the_host_is_killed(site):
    site.install("Hangs", before=STARTS_A_HELPER, after="import time; time.sleep(600)")
    temporary = site.root / "temporary"
    temporary.mkdir()
    code = "import armnn; armnn.load_dynamic_backends(paths='site', timeout=500)"
    variables = {**site.environment, "TMPDIR": str(temporary)}
    with subprocess.Popen([sys.executable, "-c", code], cwd=site.root, env=variables) as host:
        try:
            wait_until((site.root / "pids").exists)
            assert any_alive(site)
        finally:
            host.kill()
    wait_until(lambda: not any_alive(site))
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize(
    "setup", ["sys.frozen = True", "sys.executable = '/bin/uwsgi'", "sys.executable = '/no/python'"]
)
def test_where_no_child_can_start_backends_load_and_are_not_taken_for_tried(site, setup):
    assert site.run(f"{setup}; answer(load().loaded)") == ["Good"]
    assert site.start().processes == 1


def test_isolate_never_and_always(site):
    processes = [site.start(isolate=mode).processes for mode in ("never", "new", "new", "always")]
    assert processes == [0, 1, 0, 1]
