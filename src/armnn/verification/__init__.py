"""Checks what backends computed against `CpuRef`: for `verify=`, `armnn compare` and the kit."""
