"""Calls into a real child: results, errors, progress, log records, and shared memory."""

import logging
import sys
import time
from contextlib import closing

import pytest

import armnn
from armnn.plugins.processes import ChildEndedError
from armnn.plugins.processes.calls import ServiceProcess
from armnn.plugins.processes.shared_memory import SharedMemory
from tests.support.evaluator import Evaluator
from tests.support.processes import count_handles

SERVICE = "tests.support.evaluator:Evaluator"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks a service")


@pytest.fixture(params=["start", pytest.param("fork", marks=linux_only)])
def process(request):
    before = count_handles()
    started = ServiceProcess.start(SERVICE) if request.param == "start" else None
    with closing(started or ServiceProcess.fork(Evaluator)) as process:
        yield process
    assert count_handles() <= before


def test_an_error_keeps_its_public_class_and_its_traceback(process):
    with pytest.raises(armnn.RunDeclinedError, match="not today"):
        process.call("run", "raise armnn.RunDeclinedError('not today')")
    with pytest.raises(armnn.ExecutionError, match="KeyError: 3") as caught:
        process.call("run", "def look_up(): {}[3]\nlook_up()")
    assert "in look_up" in caught.value.__notes__[0]
    assert process.call("run", "result = {given[0]}", 5) == {5}


def test_progress_and_records_arrive_although_the_child_then_dies(process, caplog):
    code = "self.report_progress(1); logging.getLogger('driver').error('fire'); os._exit(3)"
    reports = []
    with pytest.raises(ChildEndedError, match="exit status 3"):
        process.call("run", code, on_progress=reports.append)
    assert (reports, caplog.record_tuples) == ([1], [("driver", logging.ERROR, "fire")])


def test_records_of_any_logger_and_thread_follow_the_hosts_levels(process, caplog):
    code = """if True:
        log = logging.getLogger("engine.quiet")
        log.propagate = False
        thread = threading.Thread(target=log.info, args=["in a thread"])
        thread.start(), thread.join()
        try:
            1 / 0
        except ArithmeticError:
            log.exception("100% broken")
        result = log.isEnabledFor(logging.INFO)
    """
    assert not process.call("run", code)
    with caplog.at_level(logging.INFO, "engine"):
        assert process.call("run", code)
    assert not process.call("run", code)
    assert caplog.messages == ["100% broken", "in a thread", "100% broken", "100% broken"]
    assert "ZeroDivisionError" in caplog.text


def test_a_flood_of_records_from_another_thread_is_cut_and_counted(process, caplog):
    code = """if True:
        log = logging.getLogger("engine")
        thread = threading.Thread(target=lambda log=log: [log.error("x") for _ in range(1005)])
        thread.start(), thread.join()
    """
    process.call("run", code)
    assert caplog.messages.count("x") == 1000
    assert "dropped 5 log records" in caplog.messages[-1]


def test_a_quiet_childs_records_are_shown_only_on_request(caplog):
    code = "logging.getLogger('engine').warning('slow')"
    with closing(ServiceProcess.start(SERVICE, is_quiet=True)) as process:
        process.call("run", code)
        with caplog.at_level(logging.INFO):
            process.call("run", code)
    assert caplog.messages == ["slow"]


def test_memory_and_channels_are_arguments_like_any_other(process):
    first, second, channel = (
        SharedMemory.create(),
        SharedMemory.create(4),
        process.child.add_channel(),
    )
    first.write(70_000, b"data")
    process.begin_call("run", "given[0].write(0, b'!')", first)
    code = """if True:
        given[1].map(0, 4, True)[:] = given[0].read(70_000, 4)
        given[2].send(b"hello"), given[2].close()
    """
    process.call("run", code, first, second, channel)
    assert (first.read(0, 1), second.read(0, 9), channel.receive()) == (b"!", b"data", b"hello")
    first.close(), second.close(), process.child.close_channel(channel)


def test_memory_in_a_temporary_file_is_shared_too(process, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)  # as on macOS
    with closing(SharedMemory.create()) as memory:
        assert process.call("run", "result = given[0].write(2, b'abc')", memory) == 3
        assert (memory.size, memory.read(0, 99)) == (5, b"\0\0abc")


def test_the_deadline_kills_the_child(process):
    process.call("run", "")
    with pytest.raises(ChildEndedError) as caught:
        process.call("run", "threading.Event().wait()", deadline=time.monotonic() + 0.1)
    assert (caught.value.timed_out, process.child.has_ended) == (True, True)
