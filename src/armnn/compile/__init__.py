"""Turns a model file into a plan: reading, placing layers on backends, and compiling."""
