"""Real children: their messages, their endings, and what they leave behind."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import psutil
import pytest

from armnn.plugins.processes import ChildEndedError, ChildProcess, NoChildError
from tests.support.processes import is_alive, wait_until

ECHO = "while True: channel.send(channel.receive())"
STARTS_A_HELPER = """
import ctypes, os, subprocess
channel.send(b"%d %d" % (os.getpid(), subprocess.Popen(["sleep", "600"]).pid))
"""


def ending_of(code, seconds=60, **options):
    with (
        closing(ChildProcess.start(code, **options)) as child,
        pytest.raises(ChildEndedError) as caught,
    ):
        child.receive(time.monotonic() + seconds)
    return caught.value


def test_messages_of_any_size_arrive_whole_and_nothing_is_left():
    before = psutil.Process().num_fds()
    with closing(ChildProcess.start(ECHO)) as child:
        for message in (b"", b"x", os.urandom(3_000_000)):
            child.send(message)
            assert child.receive() == message
    assert not psutil.pid_exists(child.pid)
    assert psutil.Process().num_fds() <= before


def test_a_descriptor_travels_with_a_message():
    code = "import os; os.write(channel.descriptors.pop() if channel.receive() else 1, b'here')"
    reading, writing = os.pipe()
    with closing(ChildProcess.start(code)) as child, os.fdopen(reading, "rb") as pipe:
        child.send(b"go", descriptors=[writing])
        os.close(writing)
        assert pipe.read() == b"here"


@pytest.mark.parametrize(
    ("code", "ending"),
    [
        ("import ctypes; ctypes.string_at(0)", "signal SIGSEGV"),
        ("raise SystemExit(3)", "exit status 3"),
        ("channel._socket.send(b'?' * 99); channel.receive()", "a damaged message"),
        # The fork leaves the group, and keeps the channel open.
        ("import os, time\nif os.fork(): os.abort()\nos.setsid(); time.sleep(5)", "signal SIGABRT"),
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
        with pytest.raises(ChildEndedError, match="SIGKILL"):
            child.receive()
    wait_until(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize("start", ["start(CODE)", "fork(lambda channel: exec(CODE))"])
def test_a_stopped_child_ends_with_a_killed_host_whose_fork_lives_on(start):
    host = f"""if True:
        import os, sys
        from armnn.plugins.processes import ChildProcess
        CODE = {STARTS_A_HELPER + "ctypes.PyDLL(None).sleep(600)"!r}
        pids = ChildProcess.{start}.receive().decode()
        if not os.fork():
            print(pids, flush=True)
        sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", host], **pipes) as process:
        pids = process.stdout.readline().split()
        assert [is_alive(pid) for pid in pids] == [True, True]
        os.kill(int(pids[0]), signal.SIGSTOP)
        process.kill()
        wait_until(lambda: not any(map(is_alive, pids)))


def test_another_interpreter_needs_the_same_core(tmp_path, monkeypatch):
    with closing(ChildProcess.start(ECHO, python=sys.executable)) as child:
        child.send(b"hello")
        assert child.receive() == b"hello"
    with pytest.raises(NoChildError, match="No such file"):
        ChildProcess.start(ECHO, python=str(tmp_path / "python"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "armnn.py").write_text("__version__ = '0.9.0'")
    assert "It has armnn-core 0.9.0" in ending_of(ECHO, python=sys.executable).output
