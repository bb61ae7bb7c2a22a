"""Bundles the subcommands, which the command imports by name, if an application uses it."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

hiddenimports = collect_submodules("armnn.cli")
datas = collect_data_files("armnn.cli")
