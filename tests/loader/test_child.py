"""The child process: what it sees, what it survives, and what it leaves behind."""

import subprocess
import sys

import pytest

from tests.support.accidents import HANG_WITH_THE_INTERPRETER_LOCK
from tests.support.distributions import entry_module
from tests.support.processes import is_alive, posix_only, wait_until

UNRULY = {
    "Closes": "import os, sys; sys.stdout.close(); sys.stderr = None; os.closerange(0, 256)",
    "Floods": "import os; [os.write(1, b'\\xff{}' * 9999) for _ in range(99)]",
    "Reads": "import sys; assert sys.stdin.read() == ''",
    "Threads": "import threading, time; threading.Thread(target=time.sleep, args=[600]).start()",
    "Forks": "import os; hasattr(os, 'fork') and os.fork()",
    "Moves": "import os; os.chdir(os.sep)",
}
STARTS_A_HELPER = """
    import os, subprocess, sys
    helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    with open("pids.tmp", "w") as file:
        file.write(f"{os.getpid()} {helper.pid}")
    os.rename("pids.tmp", "pids")
"""


def any_alive(site):
    return any(map(is_alive, (site.root / "pids").read_text().split()))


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
    only_in_child = "import os, time\nif '_ARMNN_PROBE' in os.environ: time.sleep(1)"
    for name in "ABCDEF":
        site.install(name, before=only_in_child)
    start = site.start(timeout=5)
    assert (set(start.statuses.values()), start.processes) == ({"loaded"}, 1)


def test_a_hang_that_holds_the_interpreter_is_killed_with_what_it_started(site):
    hang = HANG_WITH_THE_INTERPRETER_LOCK
    site.install("Hangs", entry_module("Hangs", before=STARTS_A_HELPER, after=hang))
    status, details = site.run("""
        report = load(timeout=3, only="Hangs")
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


def test_a_backend_that_closes_every_descriptor_is_no_crash(site):
    site.install("Closes", before="import os; os.closerange(3, 5000)")
    assert site.start().statuses == {"Closes": "loaded", "Good": "loaded"}


@posix_only
def test_a_full_disk_is_no_crash(site):
    site.install(
        "Wide", before="import importlib.util as u\nfor n in range(99): u.find_spec(f'm{n}')"
    )
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    assert site.run(f"{limit}; answer([load().loaded, len(processes)])") == [["Good", "Wide"], 1]
    assert not list(site.cache.iterdir())


@posix_only
def test_a_crash_has_no_made_up_status_where_children_are_not_waited_for(site):
    site.install("Bad", before="import os; os.abort()")
    record, details = site.run("""
        import signal
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        report = load()
        answer([vars(bad := next(iter(report))), report.get_details(bad)])
    """)
    assert record["status"] == "crashed"
    assert "ignores SIGCHLD" in record["reason"]
    assert "Aborted" in details


def test_the_core_may_come_from_a_loader_that_gives_no_code(site):
    site.install("Bad", before="import os; os.abort()")
    assert site.python(
        "-c",
        """if True:
        import sys
        from importlib.machinery import PathFinder

        class Opaque:
            def __init__(self, inner): self.exec_module = inner.exec_module
            def create_module(self, spec): pass
            @classmethod
            def find_spec(cls, name, path=None, target=None):
                if name.startswith("armnn.") and (spec := PathFinder.find_spec(name, path)):
                    spec.loader = cls(spec.loader)
                    return spec

        sys.meta_path.insert(0, Opaque)
        import armnn
        print(*(record.status for record in armnn.load_dynamic_backends(paths="site")))
        """,
    ).stdout.split() == ["crashed", "loaded"]


def test_isolate_never_and_always(site):
    processes = [site.start(isolate=mode).processes for mode in ("never", "new", "new", "always")]
    assert processes == [0, 1, 0, 1]
