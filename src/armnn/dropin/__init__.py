"""What a drop-in for an engine's Python interface is built on.

A drop-in makes a `Router` for each model that a program opens. The router decides between the
engine's own object and a `Session`, and gives the drop-in `--report`, `--tune` and the stored
winners. Importing this package costs neither NumPy nor onnx.
"""

from armnn.dropin.backends import default_backends, is_backend
from armnn.dropin.router import Router, called_by_core
from armnn.dropin.settings import configure

__all__ = ["Router", "called_by_core", "configure", "default_backends", "is_backend"]
