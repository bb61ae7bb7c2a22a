"""An exception from the application's signal handler is told apart from a backend's own."""

import functools
import os
import signal
import sys

import pytest

from armnn.plugins.signals import passing_signal_errors, raised_by_signal_handler

NUMBER = signal.SIGTERM


class DeadlineError(Exception):
    pass


def plain(number, frame, error=DeadlineError):
    raise error


def removes_itself(*_):
    signal.signal(NUMBER, signal.SIG_IGN)
    raise DeadlineError


class Deadline:
    def __call__(self, number, frame):
        raise DeadlineError

    def expire_once(self, number, frame):
        signal.signal(number, signal.SIG_IGN)
        raise DeadlineError


HANDLERS = {
    "function": (plain, DeadlineError),
    "partial": (functools.partial(plain, error=TimeoutError), TimeoutError),
    "callable object": (Deadline(), DeadlineError),
    "partial of an object": (functools.partial(Deadline()), DeadlineError),
    "removes itself": (removes_itself, DeadlineError),
    "method that removes itself": (Deadline().expire_once, DeadlineError),
    "exits": (lambda *_: sys.exit(3), SystemExit),
}
for_each_handler = pytest.mark.parametrize(("handler", "error"), HANDLERS.values(), ids=HANDLERS)


@pytest.fixture(autouse=True)
def _restored_handler():
    before = signal.getsignal(NUMBER)
    yield
    signal.signal(NUMBER, before)


def holds_a_frame():
    number, frame = 2, sys._getframe(1)
    raise OSError(f"device {number} is absent, in line {frame.f_lineno}")


def is_given_a_frame():
    def fail(message, frame):
        raise OSError(message)

    fail("no driver", sys._getframe())


def caught(function):
    try:
        function()
    except BaseException as error:
        return error


@for_each_handler
@pytest.mark.parametrize("clause", [Exception, BaseException])
def test_a_handlers_exception_leaves_a_block_that_catches_errors(handler, error, clause):
    @passing_signal_errors()
    def block():
        with passing_signal_errors():
            try:
                signal.raise_signal(NUMBER)
            except clause:
                raise ImportError("taken for the backend's failure") from None

    signal.signal(NUMBER, handler)
    assert type(caught(block)) is error
    is_removed = handler in (removes_itself, HANDLERS["method that removes itself"][0])
    assert signal.getsignal(NUMBER) is (signal.SIG_IGN if is_removed else handler)


@for_each_handler
def test_a_run_recognizes_a_handlers_exception(handler, error):
    signal.signal(NUMBER, handler)
    raised = caught(lambda: signal.raise_signal(NUMBER))
    assert type(raised) is error
    assert raised_by_signal_handler(raised)


@pytest.mark.parametrize("function", [holds_a_frame, is_given_a_frame])
def test_a_backends_error_is_not_a_handlers(function):
    signal.signal(NUMBER, plain)
    with passing_signal_errors():
        error = caught(function)
    assert type(error) is OSError
    assert not raised_by_signal_handler(error)


def test_a_handler_that_another_installs_is_covered_too():
    @passing_signal_errors()
    def block():
        signal.raise_signal(NUMBER)
        caught(lambda: signal.raise_signal(NUMBER))

    signal.signal(NUMBER, lambda *_: signal.signal(NUMBER, plain))
    assert type(caught(block)) is DeadlineError
    assert signal.getsignal(NUMBER) is plain


def test_a_handler_that_a_backend_chains_to_works_as_before():
    signal.signal(NUMBER, plain)
    with passing_signal_errors():
        former = signal.signal(NUMBER, lambda *arguments: former(*arguments))
    assert type(caught(lambda: signal.raise_signal(NUMBER))) is DeadlineError


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_that_never_leaves_the_block_gets_the_handlers_own_exception():
    signal.signal(NUMBER, plain)
    with passing_signal_errors():
        if not (child := os.fork()):
            os._exit(type(caught(lambda: signal.raise_signal(NUMBER))) is not DeadlineError)
    assert os.waitpid(child, 0)[1] == 0


def test_in_a_load_a_handlers_exit_comes_through_and_a_backends_error_does_not(site):
    fail = "import sys\ndef fail(number, frame): raise OSError\nfail(2, sys._getframe())"
    site.install("GivenFrame", before=fail)
    site.install(
        "Signals", before="import os, signal\nif 'SEND' in os.environ: signal.raise_signal(15)"
    )
    assert site.run("""
        import signal
        signal.signal(15, lambda *_: sys.exit("asked to stop"))
        first = statuses(load(disable="Signals"))
        os.environ["SEND"] = "1"
        try:
            load(isolate="never")
        except SystemExit as error:
            answer([first["GivenFrame"], str(error)])
    """) == ["failed", "asked to stop"]
