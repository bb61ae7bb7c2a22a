"""Runs models on an engine in another Python, such as an emulated one.

Emulation is slow, so only the sessions run there. The caller makes the cases and judges them.
"""

import logging
import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import armnn

_HANG_SECONDS = 900


class Answers(NamedTuple):
    layers: int  # how many the engine was given
    results: list  # for each run its outputs by name, or the text of its error
    handed_over: int  # runs in which the engine declined a step


class EmulatedEngine:
    """A child process with `engine` in front of CpuRef. It is started again after a crash.

    With `portable`, this process saves each network, and the child only opens it.
    """

    def __init__(self, python, engine, *, portable=False):
        self._engine, self._is_portable = engine, portable
        self._command = [python, __file__, engine]
        self._child = None

    def run(self, model, runs, *, saved=False, threads=1):
        """Return the `Answers`, or the text of an error or a crash."""
        data = model.SerializeToString()
        if self._is_portable:
            try:
                data = _as_saved(_optimize(self._engine, data, portable=True))
            except armnn.ArmNNError as error:
                return f"{type(error).__name__}: {error}"
        self._child = self._child or subprocess.Popen(
            self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        try:
            pickle.dump((data, runs, saved, threads), self._child.stdin)
            self._child.stdin.flush()
            reply = pickle.load(self._child.stdout)
        except (EOFError, BrokenPipeError):
            return f"the process died with the status {self.close()}"
        return reply if isinstance(reply, str) else Answers(*reply)

    def close(self):
        child, self._child = self._child, None
        if child:
            with suppress(BrokenPipeError), child:
                pass
            return child.wait()
        return None


def _optimize(engine, model, **options):
    listed = [engine, "CpuRef"]
    return armnn.optimize(armnn.load_model(model), listed, options={engine: options}, strict=True)


def _as_saved(network):
    with tempfile.TemporaryDirectory() as folder:
        network.save(path := Path(folder, "model.armnn"))
        return path.read_bytes()


def _answer(engine, network, runs, saved, threads):
    if not network.startswith(b"\x89ARMNN"):
        network = _optimize(engine, network, threads=threads)
        network = _as_saved(network) if saved else network
    options = {engine: {"threads": threads}}
    session = armnn.Session(network, options=options, strict=True, verify=False)
    results, handed_over = [], 0
    with session:
        for inputs in runs:
            before = sum(fallback.count for fallback in session.fallbacks)
            try:
                results.append(dict(session.run(inputs)))
            except armnn.ArmNNError as error:
                results.append(f"{type(error).__name__}: {error}")
            handed_over += sum(fallback.count for fallback in session.fallbacks) > before
        for fallback in session.fallbacks:
            if cause := fallback.error and fallback.error.__cause__:
                return f"it declined a run only after an error: {cause}"
        return sum(layer.backend == engine for layer in session.placement), results, handed_over


def _serve(engine):
    import faulthandler

    logging.disable()  # declined runs are counted instead
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # an engine may print
    while sys.stdin.buffer.peek(1):
        request = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
        try:
            reply = _answer(engine, *request)
        except armnn.ArmNNError as error:
            reply = f"{type(error).__name__}: {error}"
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
