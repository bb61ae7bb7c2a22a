"""Backends that fail on demand, for workers. Importing this does not import onnx.

Their `Neg` does what `FAULTS` has for the first element of its input.
"""

import json
import logging
import os
import sys
import threading
import time
from pathlib import Path

import armnn
from tests.support.accidents import HANG_WITH_THE_INTERPRETER_LOCK, SEGFAULT
from tests.support.backends import Claims


def _raise(error):
    raise error


def _segfault():
    print("last words")
    exec(SEGFAULT)


def _hang():
    exec(HANG_WITH_THE_INTERPRETER_LOCK)


def _log():
    logging.getLogger("vendor.driver").debug("%d registers", 2, extra={"device": 7})
    logging.getLogger("vendor.driver").warning("too hot")


def _log_for_ever():
    while True:
        logging.getLogger("vendor.driver").warning("retrying")


def _say(message):
    """Send a message in the place of the answer, as a worker with damaged memory might."""
    frame = sys._getframe()
    while "steps" not in frame.f_locals:
        frame = frame.f_back
    frame.f_locals["steps"].channel.send(message)
    time.sleep(600)


def _answer(value):
    return lambda: _say(json.dumps([["done"], [value], None]).encode())


_pair = threading.Barrier(2)
FAULTS = {
    "segfault": _segfault,
    "exit": lambda: os._exit(3),
    "sys.exit": lambda: sys.exit(4),
    "hang": _hang,
    "sleep": lambda: time.sleep(0.5),
    "block": lambda: time.sleep(600),
    "log": _log,
    "log for ever": _log_for_ever,
    "raise": lambda: _raise(OSError("the device was reset")),
    "decline": lambda: _raise(armnn.RunDeclinedError("not these values")),
    "meet": lambda: _pair.wait(30),
    "no json": lambda: _say(b"\x80\x04pickle"),
    "no outputs": lambda: _say(b'[["done"], [], null]'),
    "deep": lambda: _say(b"[" * 100_000),
    "huge": lambda: _say(b'[["grow", 1152921504606846976], [], null]'),
    "outside": _answer({"array": ["float32", [2], 2**40]}),
    "before": _answer({"array": ["float32", [2], -64]}),
    "pointers": _answer({"array": ["O", [2], 0]}),
}


def causing(fault):
    """Return the inputs on which `Neg` does this."""
    return {"x": [1000.0 + list(FAULTS).index(fault), 1.0]}


def negate(x):
    if x.size and 0 <= (number := x.flat[0] - 1000) < len(FAULTS):
        list(FAULTS.values())[int(number)]()
    return -x


def _note(backend, event):
    if backend.options["log"]:
        with Path(backend.options["log"]).open("a") as file:
            file.write(f"{event}\n")


class Kernels(armnn.Backend):
    """In the style of API 1.0."""

    id = "Kernels"


armnn.operation("Neg", target="Kernels")(negate)
armnn.operation("Abs", target="Kernels")(lambda x: abs(x))
armnn.operation("Add", target="Kernels")(lambda a, b: a + b)


class Cancellable(armnn.CompilerBackend):
    """Its `Neg` waits until the run is cancelled."""

    id = "Cancellable"
    default_options = {"log": None}  # noqa: RUF012

    def get_layer_support(self):
        return Claims("Neg")

    def get_target(self):
        return "chip 1"

    def compile(self, part):
        return b""

    def load(self, compiled):
        def run(x, *, cancellation):
            while not cancellation.is_cancelled:
                time.sleep(0.01)
            _note(self, "cancelled")
            return -x

        return run


class Compiler(armnn.CompilerBackend):
    """Compiles chains of `Neg` and `Abs`. `crash_in` names a method that kills the process."""

    id = "Compiler"
    default_options = {"log": None, "crash_in": None}  # noqa: RUF012

    def _enter(self, method):
        _note(self, method)
        if self.options["crash_in"] == method:
            _segfault()

    def get_layer_support(self):
        self._enter("get_layer_support")
        return Claims("Neg", "Abs")

    def get_target(self):
        return "chip 1"

    def compile(self, part):
        self._enter("compile")
        for layer in part:
            self._enter(layer.name) if layer.name == self.options["crash_in"] else None
        return " ".join(layer.op for layer in part).encode()

    def load(self, compiled):
        self._enter("load")
        functions = [{b"Neg": negate, b"Abs": abs}[op] for op in bytes(compiled.data).split()]

        def run(x):
            for function in functions:
                x = function(x)
            return x

        return run


class _Context(armnn.BackendContext, armnn.BackendProfilingContext):
    def __init__(self, backend):
        for hook in vars(armnn.BackendContext):
            if not hook.startswith("_"):
                setattr(self, hook, lambda event, hook=hook: self._hear(hook, event))
        self._backend = backend

    def _hear(self, hook, event):
        self._backend.thread.last = hook
        _note(self._backend, hook + " with an error" * (event.error is not None))

    def report_counters(self):
        return {"calls": 2}


class _Manager(armnn.MemoryManager):
    def __init__(self, backend):
        self.acquire = lambda: _note(backend, "acquire")
        self.release = lambda: _note(backend, "release")


class Followed(armnn.Backend):
    """Writes what its context, memory manager and kernel are asked to a file."""

    id = "Followed"
    default_options = {"log": None}  # noqa: RUF012

    def __init__(self):
        self.thread = threading.local()

    def create_memory_manager(self):
        return _Manager(self)

    def create_backend_context(self, options):
        return _Context(self)

    def create_backend_profiling_context(self, options, profiling):
        return _Context(self)


@armnn.operation("Neg", target="Followed")
def _followed_negate(x, *, backend):
    _note(backend, f"Neg, in the thread of {backend.thread.last}")
    return negate(x)


class GivesBack(armnn.Backend):
    """Claims `Neg` and `Abs`, and gives `Abs` back."""

    id = "GivesBack"

    def get_layer_support(self):
        return Claims("Neg", "Abs")

    def optimize_subgraph_view(self, subgraph):
        views = armnn.OptimizationViews()
        for layer in subgraph:
            if layer.op == "Abs":
                views.fail([layer], "on second thoughts")
            else:
                views.substitute(layer.to_subgraph(), negate)
        return views


def registry():
    result = armnn.BackendRegistry()
    result.register("CpuRef", armnn.backend_registry().get_factory("CpuRef"))
    for backend in (Kernels, Cancellable, Compiler, Followed, GivesBack):
        result.register(backend.id, backend)
    return result
