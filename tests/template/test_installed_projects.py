"""Generated projects, unedited, in real virtual environments outside the checkout."""

import sys

import pytest
import yaml

from tests.support.venvs import Environment, core_wheel, environment_with_the_wheel, run

AUTHOR = 'Zoë "Z" O\'Neil'
KINDS = ("kernels", "compiler", "native", "accelerator", "operator")
slow = pytest.mark.slow


@pytest.fixture
def environment(tmp_path_factory):
    with environment_with_the_wheel(tmp_path_factory) as environment:
        yield environment


def new_project(environment, folder, name, kind):
    options = ("--kind", kind, "--output-dir", folder, "--author", AUTHOR)
    environment.run("armnn", "new", name, *options)
    return folder / f"armnn-backend-{name.lower()}"


@pytest.mark.parametrize(
    "kind", ["kernels", pytest.param("compiler", marks=slow), pytest.param("native", marks=slow)]
)
def test_it_installs_loads_and_passes_its_own_tests(environment, tmp_path, kind):
    project = new_project(environment, tmp_path, "My-Npu", kind)

    environment.install(project)

    assert environment.statuses() == {"My-Npu": "loaded"}
    assert f"Author: {AUTHOR}\n" in environment.run("pip", "show", project.name).stdout
    environment.run("pytest", cwd=project)


@slow
@pytest.mark.parametrize("kind", ["compiler", "native"])  # the tutorials do this with the others
def test_an_editable_install_passes_armnn_check(environment, tmp_path, kind):
    environment.install("--editable", new_project(environment, tmp_path, "Foo", kind))
    checked = environment.run("armnn", "check", "Foo", "--operators", "LeakyRelu,Relu")
    assert "Foo passes" in checked.stdout


@slow
def test_every_kind_passes_strict_mypy_against_the_installed_core(environment, tmp_path):
    mypy = (sys.executable, "-m", "mypy", "--python-executable", environment.python)
    mypy += ("--cache-dir", tmp_path / "mypy-cache")
    for kind in KINDS:
        project = new_project(environment, tmp_path, kind, kind)
        run(*mypy, cwd=project)

    # The core's types are really seen, and not taken as Any.
    (project / "tests" / "misuse.py").write_text("import armnn\narmnn.operation(1, target='')\n")
    assert "[arg-type]" in run(*mypy, cwd=project, check=False).stdout


@slow
def test_the_workflows_commands_pass_with_the_core_from_its_wheel(tmp_path_factory, tmp_path):
    with environment_with_the_wheel(tmp_path_factory) as environment:
        # The kind whose build can go wrong in most ways: tox builds it from a source distribution.
        project = new_project(environment, tmp_path, "Foo", "accelerator")
    workflow = yaml.safe_load((project / ".github" / "workflows" / "ci.yml").read_text())
    commands = [step["run"] for step in workflow["jobs"]["tox"]["steps"] if "run" in step]

    runner = Environment.create(tmp_path / "runner")
    for command in commands:
        runner.run(*command.split(), cwd=project)

    records = list(project.glob(".tox/*/lib/*/site-packages/armnn_core-*/direct_url.json"))
    assert len(records) == 2  # for the tests and for the linters
    assert all(core_wheel(tmp_path_factory).as_uri() in record.read_text() for record in records)
