"""Real children: their messages, their endings, and what they leave behind."""

import locale
import os
import subprocess
import sys
import threading
import time
from contextlib import closing

import psutil
import pytest

from armnn.plugins.processes import ChildEndedError, ChildProcess, NoChildError
from tests.support.accidents import CRASHED, HANG_WITH_THE_INTERPRETER_LOCK, KILLED, SEGFAULT
from tests.support.processes import count_handles, is_alive, posix_only, wait_until

ECHO = "while True: channel.send(channel.receive())"
STARTS_A_HELPER = """
import os, subprocess, sys
helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
channel.send(b"%d %d" % (os.getpid(), helper.pid))
"""


def ending_of(code, seconds=60, **options):
    with (
        closing(ChildProcess.start(code, **options)) as child,
        pytest.raises(ChildEndedError) as caught,
    ):
        child.receive(time.monotonic() + seconds)
    return caught.value


def test_messages_of_any_size_arrive_whole_and_nothing_is_left():
    before = count_handles()
    with closing(ChildProcess.start(ECHO)) as child:
        for message in (b"", b"x", os.urandom(3_000_000)):
            child.send(message)
            assert child.receive() == message
    assert not psutil.pid_exists(child.pid)
    assert count_handles() <= before


def test_the_child_is_this_interpreter_in_this_environment():
    code = "import os, sys; channel.send(repr([os.getpid(), sys.executable, sys.prefix]).encode())"
    with closing(ChildProcess.start(code)) as child:
        assert child.receive().decode() == repr([child.pid, sys.executable, sys.prefix])


def test_a_further_channel_ends_with_a_child_that_never_took_it():
    with closing(ChildProcess.start("import time; time.sleep(600)")) as child:
        channel = child.add_channel()
        child.send(b"take this", handles=[channel.far_end])
        psutil.Process(child.pid).kill()
        for each in (channel, child.add_channel()):
            with pytest.raises(EOFError):
                each.receive(time.monotonic() + 30)
            child.close_channel(each)


def test_output_is_read_as_utf_8_or_else_in_the_locales_encoding(monkeypatch):
    monkeypatch.setattr(locale, "getencoding", lambda: "cp1252")
    code = r"import os; print('Gr\xfc\xdfe \u2603'); os.write(2, b'Ger\xe4t\r\n')"
    death = ending_of(code, variables={"PYTHONIOENCODING": "ascii"})
    assert death.output == "Gr\xfc\xdfe \u2603\nGer\xe4t"


@pytest.mark.parametrize(
    ("code", "ending"),
    [
        (SEGFAULT, CRASHED),
        ("raise SystemExit(3)", "exit status 3"),
        ("channel._write(b'?' * 99, None, ()); channel.receive()", "a damaged message"),
        # The fork leaves the group, and keeps the channel open.
        pytest.param(
            "import os, time\nif os.fork(): os.abort()\nos.setsid(); time.sleep(5)",
            "signal SIGABRT",
            marks=posix_only,
        ),
    ],
)
def test_the_ending_and_the_last_output_are_told(code, ending):
    death = ending_of(f"print('x' * 99999); print('last words')\n{code}")
    assert (str(death), death.timed_out) == (ending, False)
    assert "last words" in death.output
    assert len(death.output) < 20000


def test_a_child_that_does_not_listen_cannot_block_the_host():
    with closing(ChildProcess.start("import time; time.sleep(600)")) as child:
        with pytest.raises(ChildEndedError) as caught:
            child.send(bytes(10_000_000), time.monotonic() + 0.1)
        assert caught.value.timed_out
        assert child.has_ended


def test_another_thread_can_end_the_wait_and_the_descendants():
    with closing(ChildProcess.start(STARTS_A_HELPER + "channel.receive()")) as child:
        pids = child.receive().split()
        threading.Timer(0.05, child.kill).start()
        with pytest.raises(ChildEndedError, match=KILLED):
            child.receive()
    wait_until(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize(
    ("start", "has_watchdog"),
    [
        ("start(CODE)", False),
        pytest.param("fork(lambda channel: exec(CODE))", False, marks=posix_only),
        pytest.param("start(CODE)", True, marks=posix_only, id="as on macOS"),
    ],
)
def test_a_stopped_child_ends_with_a_killed_host_whose_fork_lives_on(start, has_watchdog):
    host = f"""if True:
        import os, sys
        from armnn.plugins.processes import ChildProcess, supervisor
        supervisor._NEEDS_WATCHDOG |= {has_watchdog}
        CODE = {STARTS_A_HELPER + HANG_WITH_THE_INTERPRETER_LOCK!r}
        pids = ChildProcess.{start}.receive().decode()
        if not hasattr(os, "fork") or not os.fork():
            print(pids, flush=True)
        sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", host], **pipes) as process:
        pids = process.stdout.readline().split()
        assert [is_alive(pid) for pid in pids] == [True, True]
        psutil.Process(int(pids[0])).suspend()
        process.kill()
        wait_until(lambda: not any(map(is_alive, pids)))


def test_another_interpreter_needs_the_same_core(tmp_path, monkeypatch):
    with closing(ChildProcess.start(ECHO, python=sys.executable)) as child:
        child.send(b"hello")
        assert child.receive() == b"hello"
    with pytest.raises(NoChildError, match=r"(Errno|WinError) 2"):
        ChildProcess.start(ECHO, python=str(tmp_path / "python"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "armnn.py").write_text("__version__ = '0.9.0'")
    assert "It has armnn-core 0.9.0" in ending_of(ECHO, python=sys.executable).output
