"""What the probe does in its child process: it tries backends where they can harm nobody.

A fresh child imports this file alone, so it needs nothing of armnn and nothing slow.
"""

import faulthandler
import marshal
import os
import sys
import time
from importlib import import_module

TYPE_CHECKING = False  # `typing` would double the child's start-up time
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any

    from armnn.plugins.processes import Channel

CHANNEL_CLOSED = 213
"""The exit status of a child that survived a backend which closed its channel."""


class _Reporter:
    """Tells the host how far the child got, and which files that depended on."""

    def __init__(self, channel: "Channel", job: "dict[str, Any]") -> None:
        self._channel = channel
        self._job = job
        self._pid = os.getpid()
        self._seen: set[str] = set()

    def tell(self, *message: "Any") -> bool:
        if os.getpid() == self._pid:
            try:
                self._channel.send(marshal.dumps(message))
            except OSError:
                return False
        return True

    def end_if_forked(self) -> None:
        if os.getpid() != self._pid:
            os._exit(0)

    def audit(self, event: str, arguments: "tuple[Any, ...]") -> None:
        """Note each file of code before it runs, so that the host hears of one that hangs too."""
        if event == "exec":
            self._note(getattr(arguments[0], "co_filename", None))
        elif event == "import":  # it has a path for extension modules only
            self._note(arguments[1])
        elif event == "ctypes.dlopen" or (event == "open" and str(arguments[0]).endswith(".py")):
            self._note(arguments[0])

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        """As the last of all finders, hear of each module that is missing."""
        if location := self._job["locations"].get(name):  # the host has an import hook for it
            from importlib.util import spec_from_file_location

            return spec_from_file_location(name, location)
        if name.partition(".")[0] not in sys.stdlib_module_names:
            from importlib.machinery import all_suffixes

            for folder in sys.path if path is None else path:
                stem = os.path.abspath(os.path.join(str(folder), name.rpartition(".")[2]))
                for suffix in ("", *all_suffixes()):
                    self._note(stem + suffix)
        return None

    def _note(self, file: object) -> None:
        path = str(file)
        if path not in self._seen and os.path.isabs(path):
            self._seen.add(path)
            try:
                status = os.stat(path).__reduce__()[1]  # all that makes it again
            except (OSError, ValueError):
                status = None
            self.tell("file", path, status)


def _try(target: str, job: "dict[str, Any]") -> None:
    """Touch all that the host will: even reading an attribute can run code."""
    os.environ[job["variable"]] = "import"
    module, _, attributes = target.partition(":")
    entry: Any = import_module(module)
    for attribute in filter(None, attributes.split(".")):
        entry = getattr(entry, attribute, None)
    for name in ("get_version", "get_backend_id"):
        if callable(function := getattr(entry, name, None)):
            function()
    getattr(entry, "PRIORITY", None)
    factory: Any = getattr(entry, "backend_factory", None)
    if job["phase"] != "import":
        os.environ[job["variable"]] = job["phase"]
        backend = factory()
        if job["phase"] == "support":
            backend.options = backend.default_options
            backend.get_layer_support()


def try_targets(channel: "Channel", job: "dict[str, Any]", is_fork: bool) -> None:
    """Try each target in turn, and exit without waiting for threads that they started."""
    reporter = _Reporter(channel, job)
    try:
        if not is_fork:
            sys.meta_path.append(reporter)
            sys.addaudithook(reporter.audit)
        for target in job["targets"]:
            reporter.tell("begin", time.monotonic())
            if not is_fork:  # shows where it hangs, and needs no interpreter lock for that
                faulthandler.dump_traceback_later(job["timeout"], exit=True, file=2)
            try:
                _try(target, job)
            except KeyboardInterrupt:
                raise  # the host could not tell this one from Ctrl-C, and would die of it
            except BaseException as error:  # the host will judge it
                missing = error.name if isinstance(error, ModuleNotFoundError) else None
                reporter.tell("raised", target, missing if type(missing) is str else None)
            reporter.end_if_forked()
            if not reporter.tell("survived"):
                os._exit(CHANNEL_CLOSED)
    except BaseException:
        sys.__excepthook__(*sys.exc_info())
        os._exit(1)
    os._exit(0)


def main(channel: "Channel") -> None:
    try_targets(channel, marshal.loads(channel.receive()), is_fork=False)
