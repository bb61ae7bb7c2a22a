"""Signals, passing errors and forks in the middle of a load."""

import pytest

from tests.support.processes import posix_only

ON_OPEN = """
import errno, platform, signal  # from Python 3.15, importing platform lists each folder

def late(*_):
    raise {exception}("the application's deadline")

def interrupt(event, arguments, pending=[1]):
    path = str(arguments[0]).replace(os.sep, "/") if event in ("open", "os.listdir") else ""
    if path.endswith({name!r}) and pending:
        if {name!r} != "site" or "importlib_metadata" in sys.modules:
            pending.clear()
            {action}

signal.signal(signal.SIGTERM, late)
sys.addaudithook(interrupt)
try:
    answer(statuses(load()))
except {exception} as error:
    answer(str(error))
"""


@pytest.mark.parametrize(
    ("name", "exception"),
    [
        ("site", "TimeoutError"),
        ("good-1.0.dist-info/METADATA", "ValueError"),
        ("good-1.0.dist-info/entry_points.txt", "TimeoutError"),
        (".json", "TimeoutError"),
        ("good/__init__.py", "RuntimeError"),
    ],
)
def test_a_signal_handlers_exception_comes_through_and_is_not_remembered(site, name, exception):
    action = "signal.raise_signal(signal.SIGTERM)"
    application = ON_OPEN.format(name=name, exception=exception, action=action)
    assert site.run(application) == "the application's deadline"
    assert site.start().statuses == {"Good": "loaded"}


@posix_only
def test_a_deadline_ends_the_wait_for_a_child(site):
    site.install("Hangs", before="import os, time; os.kill(os.getppid(), 15); time.sleep(600)")
    application = ON_OPEN.format(name="nothing", exception="TimeoutError", action="pass")
    assert site.run(application) == "the application's deadline"


@pytest.mark.parametrize("name", ["site", "good-1.0.dist-info/METADATA", "/entry_points.txt"])
def test_a_passing_error_is_not_remembered(site, name):
    action = "raise OSError(errno.EMFILE, 'Too many open files')"
    first = site.run(ON_OPEN.format(name=name, exception="KeyError", action=action))
    assert first != {"Good": "loaded"}
    assert site.start().statuses == {"Good": "loaded"}


@pytest.mark.parametrize("isolate", ["new", "never"], ids=["in the child", "in the host"])
@posix_only
def test_a_fork_while_another_thread_loads_can_load(site, isolate):
    site.install("Slow", before="import time; open('begun', 'w').close(); time.sleep(0.3)")
    assert site.run(f"""
        import signal, threading, time
        threading.Thread(target=load, kwargs={{"isolate": {isolate!r}}}).start()
        while not os.path.exists("begun"):
            time.sleep(0.01)
        if pid := os.fork():
            os._exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        signal.alarm(60)
        answer(load().loaded)
    """) == ["Good", "Slow"]
