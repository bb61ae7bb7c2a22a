"""The probe's child process, which runs plug-ins where a crash does no harm.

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
"""The exit status of a child that survived a plug-in which closed its channel."""

_ERROR_NOACCESS = 998  # how Windows reports an access violation in a library's initialization


class _Reporter:
    """Tells the host how far the child got, and which files that depended on."""

    def __init__(self, channel: "Channel", job: "dict[str, Any]") -> None:
        self._channel = channel
        self._job = job
        self._pid = os.getpid()
        self._seen: set[str] = set()
        self._has_native_code = False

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
        elif event == "open" and str(arguments[0]).endswith(".py"):
            self._note(arguments[0])
        elif event == "import" and arguments[1]:  # only an extension module has a path here
            if arguments[0] not in sys.stdlib_module_names:
                self._note_library(arguments[1])
        elif event == "ctypes.dlopen" and arguments[0]:
            self._note_library(os.fsdecode(arguments[0]))

    def note_loaded_libraries(self) -> None:
        """Note the libraries that native code loaded in turn, for which Python has no event."""
        if self._has_native_code:
            try:
                paths = _list_loaded_libraries()
            except ImportError:  # a Python without ctypes is no fault of the plug-in
                return
            for path in paths:
                if os.path.isfile(path) and not path.startswith("/proc/"):
                    self._note_library(path)

    def _note_library(self, name: str) -> None:
        """Note a native library, and the places where another one could come to replace it."""
        self._has_native_code = True
        if os.path.dirname(name):
            self._note(os.path.abspath(name))
        if sys.platform == "linux":
            self._note("/etc/ld.so.cache")
            if search_path := os.environ.get("LD_LIBRARY_PATH"):
                for folder in search_path.split(":"):
                    self._note(os.path.abspath(os.path.join(folder, os.path.basename(name))))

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
                status = os.stat(path).__reduce__()[1]  # the arguments of `os.stat_result`
            except (OSError, ValueError):
                status = None
            self.tell("file", path, status)


def _list_loaded_libraries() -> "list[str]":
    """Return this process's libraries by the paths that opened them.

    /proc/self/maps resolves symbolic links, and so hides the link that an update redirects.
    """
    import ctypes

    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        modules, size = (ctypes.c_void_p * 4096)(), ctypes.c_ulong()
        this_process, name = ctypes.c_void_p(-1), ctypes.create_unicode_buffer(32768)
        kernel.K32EnumProcessModules(
            this_process, modules, ctypes.sizeof(modules), ctypes.byref(size)
        )
        return [
            name.value
            for module in filter(None, modules)
            if kernel.GetModuleFileNameW(ctypes.c_void_p(module), name, len(name))
        ]
    system = ctypes.CDLL(None)
    if sys.platform == "darwin":
        get_name = system._dyld_get_image_name
        get_name.restype = ctypes.c_char_p
        return [os.fsdecode(get_name(n) or b"") for n in range(system._dyld_image_count())]
    paths = []

    def collect(info: "Any", size: int, data: object) -> int:
        paths.append(os.fsdecode(info[1] or b""))  # the second field of `struct dl_phdr_info`
        return 0

    arguments = (ctypes.POINTER(ctypes.c_char_p), ctypes.c_size_t, ctypes.c_void_p)
    system.dl_iterate_phdr(ctypes.CFUNCTYPE(ctypes.c_int, *arguments)(collect), None)
    return paths


def find_native_fault(error: BaseException | None) -> str | None:
    """Describe the crash behind an error, if there is one. Windows turns some into exceptions."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, OSError):
            text = error.args[0] if error.args else None
            code = (getattr(error, "winerror", None) or 0) & 0xFFFFFFFF
            if isinstance(text, str) and text.startswith("exception: "):  # in a call by ctypes
                return text.removeprefix("exception: ")
            if code == _ERROR_NOACCESS:
                return "access violation"
            if code >> 16 == 0xC000:  # a fatal NTSTATUS, such as an illegal instruction
                return f"exception {code:#x}"
        if sys.platform == "win32" and isinstance(error, ImportError):
            import ctypes

            # An extension module's error has no code, and its text is in the user's language.
            if ctypes.FormatError(_ERROR_NOACCESS) in str(error.msg):
                return "access violation"
        error = error.__cause__ or error.__context__
    return None


def split_target(target: str) -> "tuple[str, str, list[str]]":
    """Return the kind, the module and the attributes of "kind module:attribute.attribute"."""
    kind, _, value = target.partition(" ")
    module, _, attributes = value.partition(":")
    return kind, module, list(filter(None, attributes.split(".")))


def _try(target: str, job: "dict[str, Any]") -> None:
    """Do all that the host will do: even reading an attribute can run code."""
    os.environ[job["variable"]] = "import"
    kind, module, attributes = split_target(target)
    entry: Any = import_module(module)
    for attribute in attributes:
        entry = getattr(entry, attribute, None)
    for name in ("get_version", f"get_{kind}_id"):
        if callable(function := getattr(entry, name, None)):
            function()
    for name in ("PRIORITY", "MODEL_FORMAT"):
        getattr(entry, name, None)
    factory: Any = getattr(entry, f"{kind}_factory", None)
    if job["phase"] != "import":
        os.environ[job["variable"]] = job["phase"]
        backend = factory()
        if job["phase"] == "support":
            backend.options = backend.default_options
            backend.get_layer_support()
            backend.check_device()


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
                if sys.platform == "win32" and (fault := find_native_fault(error)):
                    sys.__excepthook__(type(error), error, error.__traceback__)
                    reporter.tell("fault", fault)
                    break
                missing = error.name if isinstance(error, ModuleNotFoundError) else None
                reporter.tell("raised", target, missing if type(missing) is str else None)
            reporter.end_if_forked()
            reporter.note_loaded_libraries()
            if not reporter.tell("survived"):
                os._exit(CHANNEL_CLOSED)
    except BaseException:
        sys.__excepthook__(*sys.exc_info())
        os._exit(1)
    os._exit(0)


def main(channel: "Channel") -> None:
    try_targets(channel, marshal.loads(channel.receive()), is_fork=False)
