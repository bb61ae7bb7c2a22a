"""Code that makes a new interpreter miss `onnxruntime`, as if it were not installed."""

HIDE_THE_ENGINE = """
import importlib.machinery as machinery
find_spec = machinery.PathFinder.find_spec
machinery.PathFinder.find_spec = classmethod(
    lambda _, name, *rest: None if name == "onnxruntime" else find_spec(name, *rest)
)
"""
