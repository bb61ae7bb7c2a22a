"""Counts runs in small mapped files, which outlast a process however it ends.

A counter's file holds the count in its first 8 bytes, and then as JSON what it counts.
"""

import json
import logging
import mmap
import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from armnn.session import Session

COUNT_BYTES = 8

_process = os.urandom(8).hex()


def _become_new_process() -> None:
    global _process
    _process = os.urandom(8).hex()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_become_new_process)


class _SharedCounter:
    """Each process writes a file of its own, so no lock is needed."""

    def __init__(self, folder: str, subject: dict[str, Any], identity: object = None) -> None:
        self._folder, self._subject = folder, json.dumps(subject).encode()
        self._identity = abs(hash(identity or self._subject))
        self._owner = ""

    def add(self, amount: int) -> None:
        if self._owner != _process:
            self._count, self._owner = self._map(), _process
        self._count[0] += amount

    def _map(self) -> memoryview:
        path = Path(self._folder, f"{_process}-{self._identity:x}")
        try:
            path.touch()  # another session of this process may count in it already
            with path.open("r+b") as file:
                if not file.read(1):
                    file.seek(COUNT_BYTES)
                    file.write(self._subject)
                    file.flush()
                return memoryview(mmap.mmap(file.fileno(), COUNT_BYTES)).cast("Q")
        except OSError as error:
            logging.getLogger("armnn").warning("The report misses this process: %s", error)
            return memoryview(bytearray(COUNT_BYTES)).cast("Q")


class Usage:
    """Counts the runs and the fallbacks of one model that a program opened."""

    def __init__(self, folder: str, model: str, engine: str) -> None:
        self._folder, self._model, self._engine = folder, model, engine
        self._runs: dict[tuple[Session | None, str], _SharedCounter] = {}
        self._fallbacks: dict[tuple[Session, str, tuple[str, ...]], tuple[_SharedCounter, int]] = {}

    def count(self, session: "Session | None", note: str, runs: int) -> None:
        if session is not None and (fallbacks := session.fallbacks):
            self._count_fallbacks(session, fallbacks, note)
        counter = self._runs.get((session, note))
        if counter is None:
            counter = self._runs[session, note] = self._new_counter(session, note)
        counter.add(runs)

    def _new_counter(self, session: "Session | None", note: str) -> _SharedCounter:
        layers: dict[str, Counter[str]] = {}
        for placed in session.placement if session else ():
            layers.setdefault(placed.backend, Counter())[placed.op] += 1
        engine = None if session else self._engine
        subject = {"model": self._model, "engine": engine, "layers": layers, "note": note}
        return _SharedCounter(self._folder, subject)

    def _count_fallbacks(self, session: "Session", fallbacks: tuple[Any, ...], note: str) -> None:
        for fallback in fallbacks:
            key = session, fallback.backend, fallback.layers
            if key not in self._fallbacks:
                subject = {"model": self._model, "backend": key[1], "reason": fallback.reason}
                counter = _SharedCounter(self._folder, subject, (self._model, *key[1:]))
                self._fallbacks[key] = counter, 0
                self._runs.pop((session, note), None)  # its layers may have moved for good
            counter, counted = self._fallbacks[key]
            if fallback.count > counted:
                self._fallbacks[key] = counter, fallback.count
                counter.add(fallback.count - counted)
