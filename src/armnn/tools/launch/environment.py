"""The command and the variables with which a program starts. Every import here delays it."""
# ruff: noqa: PTH

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NoReturn

from armnn.errors import InvalidArgumentError

ENTRY_POINT_GROUP = "armnn.drop_ins"

_BUILT_IN_DROP_INS = {"onnxruntime": "armnn.ort.installation:replace_engine"}
_HOOK_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
_PYTHON_SUFFIXES = (".py", ".pyc", ".pyw", ".pyz", ".zip")
_SHELL_SUFFIXES = (".bat", ".cmd", ".sh")


def find_command(program: str, arguments: Sequence[str], is_module: bool = False) -> list[str]:
    """Return the command line for a Python script, a module, or any other program."""
    if is_module:
        return [*_this_python(), "-m", program, *arguments]
    if os.path.exists(program) and _is_for_python(program):
        return [*_this_python(), program, *arguments]
    if os.path.isfile(program):
        return [os.path.join(os.curdir, program), *arguments]
    import shutil

    # The environment's own commands come first, also if it is not activated.
    path = shutil.which(program, path=os.path.dirname(sys.executable)) or shutil.which(program)
    if path is None:
        raise InvalidArgumentError(
            f"There is no script or command {program!r}. For a module, pass -m."
        )
    return [path, *arguments]


def hooked_environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Return this process's variables, with these and with those that install the hook."""
    drop_ins = _BUILT_IN_DROP_INS | dict(_installed_drop_ins())
    earlier = os.environ.get("PYTHONPATH")
    return {
        **os.environ,
        **variables,
        "PYTHONPATH": _HOOK_FOLDER + os.pathsep + earlier if earlier else _HOOK_FOLDER,
        "_ARMNN_EXEC_HOOK": _HOOK_FOLDER,  # for armnn-exec.pth, if a script sets PYTHONPATH anew
        "_ARMNN_EXEC_DROP_INS": " ".join(map("=".join, drop_ins.items())),
    }


def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Replace this process with the program, which so keeps its id and gets its signals."""
    if sys.platform == "win32":
        from armnn.tools.launch.supervisor import run_program

        sys.exit(run_program(command, environment))
    import _signal  # type: ignore[import-not-found]

    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores them, and that is inherited
        _signal.signal(number, _signal.SIG_DFL)
    try:
        os.execve(command[0], list(command), environment)
    except OSError as error:
        error.filename = command[0]
        raise


def _this_python() -> list[str]:
    """Return the interpreter, with the options that stood before `-m armnn`."""
    options = sys.orig_argv[1 : -len(sys.argv)]
    options = options[:-1] if options[-1:] == ["-m"] else []
    return [sys.executable, *(each for each in options if each not in ("-E", "-I"))]


def _is_for_python(path: str) -> bool:
    if not os.path.isfile(path) or path.lower().endswith(_PYTHON_SUFFIXES):
        return True
    with open(path, "rb") as file:
        head = file.read(256)
    if head.startswith(b"#!"):
        return b"python" in head.partition(b"\n")[0]
    return b"\0" not in head and not path.lower().endswith(_SHELL_SUFFIXES)


def _installed_drop_ins() -> Iterator[tuple[str, str]]:
    """Yield each module's name with its function. `importlib.metadata` takes 50 ms for this."""
    for folder in reversed(sys.path):  # the first one wins, as for imports
        for name in (
            os.listdir(folder) if os.access(folder, os.R_OK) and os.path.isdir(folder) else ()
        ):
            if name.endswith((".dist-info", ".egg-info")) and not name.startswith("~"):
                yield from _read_drop_ins(os.path.join(folder, name, "entry_points.txt"))


def _read_drop_ins(path: str) -> Iterator[tuple[str, str]]:
    try:
        with open(path, "rb") as file:
            text = file.read().decode(errors="replace")
    except OSError:  # most distributions have no entry points
        return
    section = text.partition(f"[{ENTRY_POINT_GROUP}]")[2].partition("\n[")[0]
    for line in section.splitlines():
        module, _, function = "".join(line.split()).partition("=")
        names = f"{module}.{function.replace(':', '.')}".split(".")
        if function.count(":") == 1 and all(map(str.isidentifier, names)):
            yield module, function
        elif module and not module.startswith(("#", ";")):
            warning = f"Warning: the drop-in {line!a} in {path} is not `module = module:function`."
            print(warning, file=sys.stderr)
