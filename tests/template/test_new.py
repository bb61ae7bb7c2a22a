"""What `armnn new` and plain cookiecutter write, and what they refuse."""

import json
import shutil
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

import armnn
from armnn.template.armnn_template import LONGEST_NAME
from tests.support.venvs import REPOSITORY, plain_variables, run

KINDS = ["kernels", "compiler", "native", "accelerator", "operator"]


def metadata_of(project):
    return tomllib.loads((project / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def core_url_of(project):
    lines = (project / "tox.ini").read_text(encoding="utf-8").splitlines()
    (line,) = (line for line in lines if line.startswith("requirement = "))
    return Requirement(line.removeprefix("requirement = ").replace(r"\#", "#")).url


def files_of(project):
    files = (path for path in project.rglob("*") if path.is_file())
    return {path.relative_to(project).as_posix(): path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("kind", "own_files"),
    [
        ("kernels", []),
        ("operator", ["example.py"]),
        (
            "compiler",
            ["{src}/fusion.py", "{src}/operators.py", "{src}/program.py", "tests/test_fusion.py"],
        ),
        ("native", ["{src}/_kernels.c", "{src}/_kernels.pyi", "setup.py"]),
        (
            "accelerator",
            [
                "{src}/_device.c",
                "{src}/_device.pyi",
                "{src}/compiler.py",
                "{src}/limits.py",
                "{src}/memory.py",
                "setup.py",
                "tests/test_device.py",
            ],
        ),
    ],
)
def test_each_kind_has_its_files_and_no_others(generate, kind, own_files):
    expected = [
        *(".github/workflows/ci.yml", ".gitignore", "README.md", "pyproject.toml", "tox.ini"),
        *("{src}/__init__.py", "{src}/backend.py", "{src}/py.typed", "tests/test_conformance.py"),
        *own_files,
    ]
    files = files_of(generate("Foo", "--kind", kind))
    assert set(files) == {path.format(src="src/armnn_backend_foo") for path in expected}
    assert not [path for path, content in files.items() if b"cookiecutter" in content]


def test_the_default_kind_is_at_most_30_lines_and_pins_the_api_version(generate):
    source = "".join(path.read_text() for path in generate("Foo").glob("src/**/*.py"))
    assert len(source.splitlines()) <= 30
    assert f"return {tuple(armnn.BACKEND_API_VERSION)}" in source


@pytest.mark.parametrize("kind", KINDS)
def test_projects_pass_ruff_with_the_shortest_and_the_longest_name(generate, kind):
    projects = [generate(name, "--kind", kind) for name in ("x", "L" * LONGEST_NAME)]
    run(sys.executable, "-m", "ruff", "check", "--no-cache", *projects)
    run(sys.executable, "-m", "ruff", "format", "--no-cache", "--check", *projects)


@pytest.mark.parametrize(
    ("name", "suffix"),
    [("MyNpu", "mynpu"), ("my-npu", "my-npu"), ("My_npu2", "my-npu2"), ("class", "class")],
)
def test_the_name_is_the_id_and_gives_the_distribution(generate, name, suffix):
    project = generate(name)
    package = f"armnn_backend_{suffix.replace('-', '_')}"
    assert project.name == metadata_of(project)["name"] == f"armnn-backend-{suffix}"
    assert metadata_of(project)["entry-points"] == {"armnn.backends": {name: package}}
    code = f"import {package} as entry; print(entry.get_backend_id(), entry.backend_factory().id)"
    assert run(sys.executable, "-c", code, cwd=project / "src").stdout.split() == [name, name]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *(
            (name, "Start with a letter")
            for name in ["", "3d", "a b", "a,b", "a.b", "a-", "a__b", "../up", "Fü", "Foo\n"]
        ),
        ("{{ 'Foo' }}", "Start with a letter"),
        ("\x1b[2J", "Start with a letter"),
        ("CpuRef", "reserves CpuRef"),
        ("unknown", "reserves Unknown"),
        ("L" * (LONGEST_NAME + 1), f"the most allowed is {LONGEST_NAME}"),
    ],
)
def test_a_bad_name_is_refused_in_one_line(armnn_new, tmp_path, name, cause):
    result = armnn_new(name)
    assert result.exit_code == 1
    assert cause in result.stderr
    assert result.stderr.removesuffix("\n").isprintable()
    assert not list(tmp_path.iterdir())


def test_an_existing_folder_is_left_as_it_is(generate, armnn_new):
    project = generate("Foo")
    (project / "README.md").write_text("A day's work")
    before = files_of(project)

    result = armnn_new("FOO", "--kind", "native")

    assert result.exit_code == 1
    assert f"{project} already exists" in result.stderr
    assert files_of(project) == before


def test_the_output_folder_is_no_template(armnn_new, tmp_path):
    folder = tmp_path / "{{ new }} földer"
    assert armnn_new("Foo", "--output-dir", str(folder)).exit_code == 0
    assert (folder / "armnn-backend-foo" / "tests" / "test_conformance.py").exists()


@pytest.mark.parametrize(
    "author", ['Zoë "Z" O\'Neil', "李\u00a0雷 🙂", "a\\n\\", '" }] #', "{{ 6 * 7 }} {% raw %} {#"]
)
def test_an_authors_name_stays_text(generate, author):
    assert metadata_of(generate("Foo", "--author", author))["authors"] == [{"name": author}]


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--author", "two\nlines", "one line of text"),
        ("--author", "undecodable \udcff", "one line of text"),
        ("--core-source", "armnn-core-1.0.whl", "no URL, file or folder"),
        ("--core-source", "https://[broken", "no valid URL"),
    ],
)
def test_a_bad_option_is_refused(armnn_new, tmp_path, option, value, cause):
    result = armnn_new("Foo", option, value)
    assert result.exit_code == 1
    assert cause in result.stderr
    assert not list(tmp_path.iterdir())


def test_without_the_extra_it_says_what_to_install(armnn_new, monkeypatch):
    monkeypatch.setitem(sys.modules, "cookiecutter", None)
    result = armnn_new("Foo")
    assert result.exit_code == 1
    assert 'pip install "armnn-core[author]"' in result.stderr


def test_it_neither_reads_nor_writes_the_home_folder(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    settings = home / ".cookiecutterrc"
    settings.write_text("default_context: [not even valid")
    variables = plain_variables() | {"HOME": str(home), "COOKIECUTTER_CONFIG": str(settings)}

    run(sys.executable, "-m", "armnn", "new", "Foo", cwd=tmp_path, env=variables)

    assert (tmp_path / "armnn-backend-foo" / "pyproject.toml").exists()
    assert list(home.iterdir()) == [settings]


@pytest.fixture
def core_record(tmp_path, monkeypatch):
    """The folder of an installation record for the core, which hides the real one."""
    record = tmp_path / "site" / "armnn_core-1.0.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: armnn-core\nVersion: 1.0.0\n")
    monkeypatch.syspath_prepend(record.parent)
    return record


GIT = {"vcs_info": {"vcs": "git", "commit_id": "0a1b2c", "requested_revision": "main"}}


@pytest.mark.parametrize(
    ("recorded", "details", "expected"),
    [
        ("file:///w/core.whl", {"archive_info": {}}, "file:///w/core.whl"),
        ("file:///my%20core", {"dir_info": {}}, "file:///my%20core"),
        ("file:///core", {"dir_info": {"editable": True}}, "file:///core"),
        ("https://example.com/core", GIT, "git+https://example.com/core@0a1b2c"),
        (
            "https://example.com/all",
            GIT | {"subdirectory": "core"},
            "git+https://example.com/all@0a1b2c#subdirectory=core",
        ),
        ("ssh://git@example.com:22/core", GIT, "git+ssh://git@example.com:22/core@0a1b2c"),
        ("ssh://git:secret@example.com/core", GIT, "git+ssh://git@example.com/core@0a1b2c"),
        ("https://me:secret@example.com/core", GIT, "git+https://example.com/core@0a1b2c"),
        ("https://secret@example.com/core", GIT, "git+https://example.com/core@0a1b2c"),
        ("https://example.com/c.whl?key=secret", {"archive_info": {}}, "https://example.com/c.whl"),
    ],
)
def test_tox_gets_the_core_from_where_it_was_installed(
    generate, core_record, recorded, details, expected
):
    (core_record / "direct_url.json").write_text(json.dumps({"url": recorded, **details}))
    assert core_url_of(generate("Foo")) == expected


def test_with_no_record_of_that_tox_does_not_ask_an_index(armnn_new, core_record, tmp_path):
    assert "Put its path or URL into tox.ini" in armnn_new("Foo").stderr
    assert core_url_of(tmp_path / "out" / "armnn-backend-foo").startswith("file:///PUT-THE-PATH")


def test_a_given_path_becomes_a_url_without_tox_syntax(generate, tmp_path, monkeypatch):
    (tmp_path / "a {b} #c").mkdir()
    monkeypatch.chdir(tmp_path)
    project = generate("Foo", "--core-source", "a {b} #c")
    assert core_url_of(project) == f"{tmp_path.as_uri()}/a%20%7Bb%7D%20%23c"


def plain_cookiecutter(folder, *variables, check=True):
    command = [sys.executable, "-m", "cookiecutter", "--no-input", "--output-dir", folder / "plain"]
    return run(
        *command,
        *("--directory", "src/armnn/template", REPOSITORY, *variables),
        env=plain_variables() | {"HOME": str(folder)},
        check=check,
    )


def test_plain_cookiecutter_makes_the_same_project(generate, tmp_path):
    plain_cookiecutter(tmp_path, "name=Bar", "kind=native", 'author=Zoë "Z"')
    ours = generate(
        "Bar", "--kind", "native", "--author", 'Zoë "Z"', "--core-source", str(REPOSITORY)
    )
    assert files_of(tmp_path / "plain" / "armnn-backend-bar") == files_of(ours)


def test_a_template_from_a_git_url_writes_that_url(tmp_path):
    origin = tmp_path / "core.git"
    shutil.copytree(REPOSITORY / "src/armnn/template", origin / "src/armnn/template")
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com")
    for command in ("init", "add .", "commit -m Template"):
        run(*git, *command.split(), cwd=origin)
    run(
        *(sys.executable, "-m", "cookiecutter", "--no-input", "--output-dir", tmp_path),
        *("--directory", "src/armnn/template", f"git+{origin.as_uri()}"),
        env=plain_variables() | {"HOME": str(tmp_path)},
    )
    commit = run("git", "rev-parse", "HEAD", cwd=origin).stdout.strip()
    assert core_url_of(tmp_path / "armnn-backend-foo") == f"git+{origin.as_uri()}@{commit}"


def test_the_templates_paths_leave_room_under_the_limit_of_windows():
    paths = (REPOSITORY / "src/armnn/template").rglob("*")
    assert max(len(str(path.relative_to(REPOSITORY / "src"))) for path in paths) <= 90


def test_plain_cookiecutter_refuses_a_bad_name(tmp_path):
    result = plain_cookiecutter(tmp_path, "name=../up", check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: '../up' cannot name a backend.")
    assert not (tmp_path / "plain").exists()
