"""PyInstaller's hooks for this package. It finds them through the `pyinstaller40` entry point."""

from pathlib import Path


def get_hook_dirs() -> list[str]:
    return [str(Path(__file__).parent)]
