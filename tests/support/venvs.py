"""Real virtual environments outside the checkout, filled by real pip."""

import json
import os
import shutil
import subprocess
import sys
import venv
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

REPOSITORY = Path(__file__).resolve().parents[2]


def run(*command, cwd=None, env=None, check=True):
    """Run a command. If it fails, so does the test, with the command's output."""
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    assert not check or result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result


def plain_variables():
    """Return the process's variables, less those that lead to the checkout or to this test run."""
    return {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTHONPATH", "VIRTUAL_ENV") and not name.startswith(("PYTEST_", "TOX_"))
    }


class Environment:
    """The virtual environment in `folder`. Commands run as if it were activated."""

    def __init__(self, folder):
        self.folder = folder
        self.python = folder / "bin" / "python"

    @classmethod
    def create(cls, folder):
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        return cls(folder)

    def run(self, program, *arguments, cwd=None, check=True):
        """Run one of the environment's own programs, by default in its folder."""
        scripts = self.python.parent
        variables = plain_variables() | {
            "PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}",
            "VIRTUAL_ENV": str(self.folder),
            "PYTHONDONTWRITEBYTECODE": "",  # or an install with --no-compile stays slow
            "ARMNN_CACHE_DIR": str(self.folder / "armnn-cache"),
        }
        return run(
            scripts / program, *arguments, cwd=cwd or self.folder, env=variables, check=check
        )

    def install(self, *arguments):
        return self.run("pip", "install", *arguments)

    def uninstall(self, *distributions):
        return self.run("pip", "uninstall", "--yes", *distributions)

    def statuses(self):
        """Return what `armnn backends` says of each entry point."""
        records = json.loads(self.run("armnn", "backends", "--json").stdout)
        return {record["name"]: record["status"] for record in records}

    def installed_backends(self):
        records = self.folder.glob("lib/*/site-packages/armnn_backend_*.dist-info")
        return [record.name.partition("-")[0] for record in records]


def copy_of_the_working_tree(folder):
    """Copy the files that git does not ignore, committed or not."""
    patterns = (REPOSITORY / ".gitignore").read_text("utf-8").splitlines()
    ignored = shutil.ignore_patterns(".git", *(pattern.strip("/") for pattern in patterns))
    return shutil.copytree(REPOSITORY, folder, ignore=ignored, dirs_exist_ok=True)


def committed_copy(folder):
    """Make a git repository of the working tree, and return its folder."""
    copy_of_the_working_tree(folder)
    git = ("git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.com")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "The working tree")
    return folder


def core_wheel(tmp_path_factory):
    """Return the core's wheel. It is built once in a test run, from the source distribution."""
    folder = _folder_of_this_run(tmp_path_factory) / "core-wheel"
    with FileLock(folder.with_suffix(".lock")):
        if not any(folder.glob("*.whl")):
            run(sys.executable, "-m", "build", "--outdir", folder, REPOSITORY)
    (wheel,) = folder.glob("*.whl")
    return wheel


@contextmanager
def environment_with_the_wheel(tmp_path_factory):
    """Lend an environment that holds `armnn-core[author]`, from the wheel, and no backend.

    Filling one is slow, so the tests of a run take turns with the same, on any xdist worker.
    """
    folder = _folder_of_this_run(tmp_path_factory) / "core-environment"
    filled = folder / "filled"
    with FileLock(folder.with_suffix(".lock")):
        if not filled.exists():
            # Compiling only what gets imported halves the time.
            wheel = core_wheel(tmp_path_factory)
            Environment.create(folder).install("--no-compile", f"{wheel}[author]")
            filled.touch()
        environment = Environment(folder)
        try:
            yield environment
        finally:
            if backends := environment.installed_backends():
                environment.uninstall(*backends)


def _folder_of_this_run(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
