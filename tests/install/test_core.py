"""The core and a backend, installed by real pip outside the checkout."""

import compileall
import re
import zipfile

import pytest

from tests.support.venvs import (
    REPOSITORY,
    Environment,
    committed_copy,
    core_wheel,
    environment_with_the_wheel,
    run,
)


def assert_the_sample_comes_and_goes(environment):
    imported = environment.run("python", "-c", "import armnn; print(armnn.__file__)").stdout
    assert imported.startswith(str(environment.folder))
    assert environment.statuses() == {}

    environment.install(REPOSITORY / "sample_backends" / "sample")
    assert environment.statuses() == {"SampleDynamic": "loaded"}
    assert re.search(r"\bAdd +SampleDynamic\b", environment.run("armnn", "demo").stdout)

    environment.uninstall("armnn-backend-sample")
    assert environment.statuses() == {}
    assert "SampleDynamic" not in environment.run("armnn", "demo").stdout


def test_from_a_wheel(tmp_path_factory):
    with environment_with_the_wheel(tmp_path_factory) as environment:
        assert_the_sample_comes_and_goes(environment)


def test_exec_reaches_a_child_whose_pythonpath_a_script_has_replaced(tmp_path_factory):
    with environment_with_the_wheel(tmp_path_factory) as environment:
        script = "PYTHONPATH=elsewhere python -c 'import onnxruntime as o; print(o.__name__)'"
        assert environment.run("armnn", "exec", "sh", "-c", script).stdout == "armnn.ort\n"
        assert environment.run("python", "-c", "import onnxruntime", check=False).returncode == 1


@pytest.mark.slow
def test_from_a_git_url(tmp_path):
    repository = committed_copy(tmp_path / "repository")
    commit = run("git", "-C", repository, "rev-parse", "HEAD").stdout.strip()
    url = f"git+{repository.as_uri()}"
    environment = Environment.create(tmp_path / "venv")
    environment.install("--no-compile", url)

    assert_the_sample_comes_and_goes(environment)

    # The advice for a missing extra works, and leaves the core as it came from git.
    refusal = environment.run("armnn", "new", "Foo", check=False)
    assert refusal.returncode == 1
    run("sh", "-c", refusal.stderr.partition("Install it with: ")[2])
    environment.run("armnn", "new", "Foo", "--output-dir", tmp_path)
    assert f" @ {url}@{commit}\n" in (tmp_path / "armnn-backend-foo" / "tox.ini").read_text()


def test_the_wheel_has_the_whole_template_and_only_python_that_compiles(tmp_path_factory, tmp_path):
    def template_files(package):
        paths = (package / "template").rglob("*")
        files = (path for path in paths if path.is_file() and "__pycache__" not in path.parts)
        return {path.relative_to(package) for path in files}

    with zipfile.ZipFile(core_wheel(tmp_path_factory)) as wheel:
        wheel.extractall(tmp_path)
    package = tmp_path / "armnn"

    assert template_files(package) == template_files(REPOSITORY / "src" / "armnn")
    assert (package / "py.typed").exists()
    assert compileall.compile_dir(package, quiet=1)
    # Cookiecutter would copy byte code into every new project.
    assert not list(package.glob("template/*/**/__pycache__"))
