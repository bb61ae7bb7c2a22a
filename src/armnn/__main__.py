"""The `armnn` command."""

import sys

from armnn.errors import ArmNNError, MissingPackageError, needing_packages


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["exec"]:
        _start_without_flags(arguments[1:])
    try:
        with needing_packages("This command"):
            from armnn.tools import cli

            # On Windows, click would expand `*`, `~` and `%NAME%` in names, options and paths.
            cli.main(windows_expand_args=False)
    except MissingPackageError as error:
        sys.exit(f"Error: {error}")


def _start_without_flags(arguments: list[str]) -> None:
    """Spare the program the import of click. This returns if click has something to do or say."""
    from armnn.tools.launch.environment import become, find_command, hooked_environment

    is_module = arguments[:1] == ["-m"]
    program, *rest = arguments[is_module:] or ["-"]
    if not program.startswith("-"):
        try:
            become(find_command(program, rest, is_module), hooked_environment({}))
        except (ArmNNError, OSError):
            return


if __name__ == "__main__":
    main()
