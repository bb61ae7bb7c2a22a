"""Decides whether an answer is close enough to the answer of `CpuRef`."""
