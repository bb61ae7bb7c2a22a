"""`armnn new`: a backend project from the template."""

import json
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from armnn.errors import ArmNNError, InvalidArgumentError
from armnn.plugins.shell import format_command
from armnn.tools.cli.terminal import printable

_TEMPLATE = Path(__file__).parents[2] / "template"


@click.command()
@click.argument("name")
@click.option(
    "--kind",
    type=click.Choice(["kernels", "compiler", "native", "accelerator", "operator"]),
    default="kernels",
    show_default=True,
    help="NumPy functions, a compiler of whole subgraphs, a kernel in C, an int8 device, "
    "or a custom operator.",
)
@click.option(
    "--output-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="Where the project's folder is made.  [default: the current folder]",
)
@click.option("--author", default="", help="The name for the project's metadata.")
@click.option(
    "--core-source",
    metavar="PATH_OR_URL",
    help="Where its tox and CI install armnn-core from.  [default: where this one came from]",
)
def command(name: str, kind: str, output_dir: Path, author: str, core_source: str | None) -> None:
    """Start a backend project. NAME becomes the backend's id."""
    if find_spec("cookiecutter") is None:
        # Only this interpreter's pip is sure to have the core, and so to ask no index for it.
        raise ArmNNError(
            "`armnn new` needs the author extra. This adds it to the installed core: "
            f'{format_command([sys.executable])} -m pip install "armnn-core[author]"'
        )
    core_source = core_source or _installed_source()
    project = _generate(output_dir, name=name, kind=kind, author=author, core_source=core_source)

    click.echo(f"Created {printable(project)}. Next:\n")
    click.echo(f"  pip install -e {printable(format_command([str(project.absolute())]))}")
    if kind == "operator":  # the kit needs the project's own cases
        click.echo(f"  pytest {printable(format_command([str(project.absolute())]))}\n")
    else:
        click.echo(f"  armnn check {name}\n")
    if not core_source:
        click.echo(
            "Warning: armnn-core has no record of where it was installed from. "
            "Put its path or URL into tox.ini before you run tox.",
            err=True,
        )
    elif "://" not in core_source or "file://" in core_source:
        click.echo("tox.ini takes armnn-core from this machine. Put a URL there for CI elsewhere.")


def _installed_source() -> str:
    """Return the URL that the installer recorded for the core, or nothing."""
    from importlib.metadata import distribution

    text = distribution("armnn-core").read_text("direct_url.json")
    if text is None:
        return ""
    record = json.loads(text)
    url: str = record["url"]
    if "vcs_info" in record:
        url = f"{record['vcs_info']['vcs']}+{url}@{record['vcs_info']['commit_id']}"
    if "subdirectory" in record:
        url += f"#subdirectory={record['subdirectory']}"
    return url


def _generate(output_dir: Path, **variables: str) -> Path:
    """Run the template in a scratch folder, so that a failure leaves nothing behind."""
    from cookiecutter.main import cookiecutter

    # Cookiecutter renders every value but a choice as Jinja; a string literal renders as itself.
    context = {key: f"{{{{ {value!a} }}}}" for key, value in variables.items()}
    context["kind"] = variables["kind"]
    with TemporaryDirectory() as scratch:
        generated = cookiecutter(
            str(_TEMPLATE),
            no_input=True,
            extra_context=context,
            output_dir=scratch,
            # Given a dict, it neither reads the user's settings nor writes to the home folder.
            default_config={"replay_dir": scratch},
        )
        project = output_dir / Path(generated).name
        if project.exists():
            raise InvalidArgumentError(
                f"{project} already exists, and was left as it is. "
                "Choose another name or --output-dir."
            )
        # Without the template's file modes: the core may be installed read-only.
        shutil.copytree(generated, project, copy_function=shutil.copyfile)
    return project
