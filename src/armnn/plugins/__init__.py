"""Finds, tries and registers backends, and manages child processes. Nothing here imports NumPy."""
