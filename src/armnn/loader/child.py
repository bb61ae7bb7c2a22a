"""The program of the child process, which tries backends where they can harm nobody.

The host sends this module's code and a job in a file, and the child appends its journal to that
file. It opens the file anew for each entry, since an import may do anything to open descriptors.

The module imports nothing of armnn and nothing slow. The host shares the first three
functions, so that both sides mean the same by a file and by an entry point.
"""

import _thread
import faulthandler
import marshal
import os
import sys
import time
from importlib import import_module

TYPE_CHECKING = False  # `typing` would double the child's start-up time
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any

PHASE_VARIABLE = "_ARMNN_PROBE"
"""Holds IMPORT or FACTORY in the child, and in any process that a backend starts from there."""
IMPORT = "import"
FACTORY = "factory"

_SIGKILL = 9
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def signature(path: str) -> int:
    """Return a number that changes whenever the file does, and is 0 while there is none."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return 0
    # The change time catches a copy that keeps the modification time. Hashes of ints are stable.
    return hash((status.st_mtime_ns, status.st_ctime_ns, status.st_size))


def in_standard_library(path: str) -> bool:
    """Tell whether a file or folder changes only together with the interpreter."""
    return (path + os.sep).startswith(_STANDARD_LIBRARY) and "-packages" not in path


def resolve(target: str) -> "Any":
    """Import `module` or `module:attribute`."""
    module, _, attributes = target.partition(":")
    found = import_module(module)
    for attribute in filter(None, attributes.split(".")):
        found = getattr(found, attribute)
    return found


class _Journal:
    """Tells the host how far the child got, and which files that depended on."""

    def __init__(self, path: str, job: "dict[str, Any]") -> None:
        self._path = path
        self._pid = os.getpid()
        self._seen: set[str] = set()
        self._locations: dict[str, str] = job["locations"]
        self._core = job["core_folder"] + os.sep

    def write(self, *entry: str | float) -> None:
        if os.getpid() == self._pid:
            with open(self._path, "ab", buffering=0) as file:
                file.write(marshal.dumps(entry))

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
        if name in self._locations:  # the host finds it through an import hook that we lack
            from importlib.util import spec_from_file_location

            return spec_from_file_location(name, self._locations[name])
        if name.partition(".")[0] not in sys.stdlib_module_names:
            from importlib.machinery import all_suffixes

            for folder in sys.path if path is None else path:
                stem = os.path.abspath(os.path.join(str(folder), name.rpartition(".")[2]))
                for suffix in ("", *all_suffixes()):
                    self._note(stem + suffix)
        return None

    def _note(self, file: object) -> None:
        path = str(file)
        if path in self._seen or not os.path.isabs(path):
            return
        self._seen.add(path)
        if not in_standard_library(path) and not path.startswith(self._core):
            self.write("file", path, signature(path))


def _attempt(action: "Callable[[], Any]") -> "Any":
    """Run a backend's code. The host will meet the same exception, and judges it."""
    try:
        return action()
    except KeyboardInterrupt:
        raise  # the host could not tell this one from Ctrl-C, and would die of it
    except BaseException:
        return None


def _try(phase: str, target: str) -> None:
    os.environ[PHASE_VARIABLE] = IMPORT
    entry = _attempt(lambda: resolve(target))
    # All that the host touches: even reading an attribute can run code.
    _attempt(lambda: entry.get_version())
    _attempt(lambda: entry.get_backend_id())
    _attempt(lambda: entry.PRIORITY)
    factory = _attempt(lambda: entry.backend_factory)
    if phase == FACTORY:
        os.environ[PHASE_VARIABLE] = FACTORY
        _attempt(factory)


def _end_with_the_host(lifeline: int, journal_path: str) -> None:
    os.read(lifeline, 1)  # nothing is ever sent: this returns when the host is gone
    try:
        os.remove(journal_path)
        os.rmdir(os.path.dirname(journal_path))
    finally:
        if sys.platform != "win32":
            os.killpg(0, _SIGKILL)
        os._exit(1)


def _detach(journal_path: str) -> None:
    """Turn standard input into a lifeline to the host, and make a crash talk and leave no dump."""
    lifeline = os.dup(0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    _thread.start_new_thread(_end_with_the_host, (lifeline, journal_path))
    faulthandler.enable(2)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def main(journal_path: str, job: "dict[str, Any]") -> None:
    """Try each target in turn, and exit without waiting for threads that they started."""
    try:
        _detach(journal_path)
        for name, value in job["sys"].items():
            setattr(sys, name, value)
        journal = _Journal(journal_path, job)
        sys.meta_path.append(journal)
        sys.addaudithook(journal.audit)
        for target in job["targets"]:
            journal.write("begin", time.monotonic())
            # Shows where it hangs. It needs neither the interpreter lock nor a living host.
            faulthandler.dump_traceback_later(job["timeout"], exit=True, file=2)
            _try(job["phase"], target)
            journal.end_if_forked()
        journal.write("done")
    except BaseException:
        sys.__excepthook__(*sys.exc_info())
        os._exit(1)
    os._exit(0)
