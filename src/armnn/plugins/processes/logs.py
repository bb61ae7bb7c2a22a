"""Brings a child's log records to the host's handlers, at the levels that the host has enabled.

A record travels at once on the channel whose call produced it. So it arrives before that call's
result, and also if the child then crashes. Records of other threads wait for the next reply.
"""

import json
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

from armnn.plugins.processes.channel import Channel
from armnn.plugins.processes.replies import LOG_RECORD, expect

Levels: TypeAlias = dict[str, int]
"""The level of each logger that has one of its own. The root's name is empty."""

_MOST_WAITING_RECORDS = 1000
_TEXT_FIELDS = ("name", "pathname", "funcName", "threadName", "exc_text", "stack_info")
_NUMBER_FIELDS = ("levelno", "lineno", "created", "msecs", "process", "thread")
_STANDARD_FIELDS = {*dir(logging.makeLogRecord({})), "message", "asctime"}

# `logging` empties this dict whenever any level changes, so a run need not look at every logger.
_level_cache: dict[object, Any] = logging.root._cache  # type: ignore[attr-defined]


def get_levels() -> Levels:
    """In the host: return the levels, as the same object for as long as none has changed."""
    if (levels := _level_cache.get(__name__)) is None:
        _level_cache[__name__] = None
        loggers = {**logging.root.manager.loggerDict, "": logging.root}
        levels = {
            name: max(logger.level, logging.root.manager.disable + 1)
            for name, logger in loggers.items()
            if isinstance(logger, logging.Logger) and (logger.level or not name)
        }
        if __name__ in _level_cache:  # no level has changed meanwhile
            _level_cache[__name__] = levels
    return levels


def receive_past_records(
    receive: Callable[[float | None], bytes], deadline: float | None, is_quiet: bool = False
) -> bytes:
    """In the host: log the records that arrive, and return the first other message.

    With `is_quiet`, only loggers that are enabled for INFO get their records.
    """
    while (message := receive(deadline)).startswith(LOG_RECORD):
        record = _decode_record(message)
        logger = logging.getLogger(record.name)
        if logger.isEnabledFor(min(record.levelno, logging.INFO) if is_quiet else record.levelno):
            logger.handle(record)
        if deadline is not None and time.monotonic() > deadline:  # a hung call may log for ever
            raise TimeoutError
    return message


def _decode_record(message: bytes) -> logging.LogRecord:
    text, fields, extras = json.loads(message[1:])
    record = logging.LogRecord(
        name=expect(str, fields["name"]),
        level=expect(int, fields["levelno"]),
        pathname=expect(str, fields["pathname"]),
        lineno=expect(int, fields["lineno"]),
        msg=expect(str, text),
        args=(),
        exc_info=None,
    )
    vars(record).update({key: extras[key] for key in extras.keys() - _STANDARD_FIELDS})
    vars(record).update({key: fields[key] and expect(str, fields[key]) for key in _TEXT_FIELDS})
    vars(record).update({key: fields[key] and fields[key] + 0 for key in _NUMBER_FIELDS})
    return record


def _encode_record(record: logging.LogRecord) -> bytes:
    if record.exc_info and not record.exc_text:
        record.exc_text = logging.Formatter().formatException(record.exc_info)
    fields = {key: getattr(record, key) for key in _TEXT_FIELDS + _NUMBER_FIELDS}
    extras = {key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS}
    content = [record.getMessage(), fields, extras]
    return LOG_RECORD + json.dumps(content, default=repr, skipkeys=True).encode()


class LogForwarder(logging.Handler):
    """In the child: sends the records of all loggers to the host."""

    def __init__(self, keeps_own_handlers: bool) -> None:
        """A fork does not keep its handlers: they are the host's, and would write twice."""
        super().__init__()
        self.waiting: deque[bytes] = deque()
        self._dropped = 0
        self._levels: Levels = {}
        self._thread = threading.local()
        self._pid = os.getpid()
        call_handlers = logging.Logger.callHandlers

        # A handler on the root would miss each logger that does not propagate.
        def forward(logger: logging.Logger, record: logging.LogRecord) -> None:
            self.emit(record)
            if keeps_own_handlers:
                call_handlers(logger, record)

        logging.Logger.callHandlers = forward  # type: ignore[method-assign, assignment]

    def use_channel(self, channel: Channel) -> None:
        """Send the calling thread's records on this channel, on which it answers calls."""
        self._thread.channel = channel

    def set_levels(self, levels: Levels) -> None:
        before, self._levels = self._levels, levels
        for name in before.keys() | levels.keys():
            if before.get(name) != levels.get(name):
                logging.getLogger(name).setLevel(levels.get(name, logging.NOTSET))

    def emit(self, record: logging.LogRecord) -> None:
        if os.getpid() != self._pid:  # a backend's own fork must not write to our channels
            return
        try:
            message = _encode_record(record)
        except Exception:
            self.handleError(record)
            return
        self.flush()
        if len(self.waiting) < _MOST_WAITING_RECORDS:
            self.waiting.append(message)
        else:
            self._dropped += 1
        self.flush()

    def flush(self) -> None:
        """Send the waiting records, if the calling thread has a channel."""
        if (channel := getattr(self._thread, "channel", None)) is None:
            return
        with suppress(IndexError):  # none is left
            while True:
                message = self.waiting.popleft()
                try:
                    channel.send(message)
                except OSError:  # the host has hung up on this thread
                    self.waiting.appendleft(message)
                    return
        dropped, self._dropped = self._dropped, 0
        if dropped:
            text = "A child process dropped %d log records, which it made between calls."
            logging.getLogger("armnn").warning(text, dropped)
