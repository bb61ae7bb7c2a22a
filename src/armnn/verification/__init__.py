"""Checks what backends compute against `CpuRef`: in sessions, `armnn compare`, tuning and the kit.

`recording` copies a step's inputs and outputs during a run. `comparing` has the `referee` judge
those samples, and `narrowing` finds the layers to blame. For a session, `checker` decides which
steps need that, and keeps the results in a `ledger`.
"""
