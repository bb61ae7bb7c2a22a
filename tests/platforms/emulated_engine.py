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
    """A child process with `engine` in front of CpuRef. It is started again after a crash."""

    def __init__(self, python, engine):
        self._command = [python, __file__, engine]
        self._child = None

    def run(self, model, runs, *, saved=False, threads=1):
        """Return the `Answers`, or the text of an error or a crash."""
        self._child = self._child or subprocess.Popen(
            self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        try:
            pickle.dump((model.SerializeToString(), runs, saved, threads), self._child.stdin)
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


def _answer(engine, model, runs, saved, threads):
    options = {engine: {"threads": threads}}
    network = armnn.optimize(
        armnn.load_model(model), [engine, "CpuRef"], options=options, strict=True
    )
    with tempfile.TemporaryDirectory() as folder:
        if saved:
            network.save(network := Path(folder, "model.armnn"))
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
