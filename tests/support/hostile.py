"""A model and a backend whose names would do harm if they were taken for markup or codes."""

import logging
from contextlib import contextmanager
from unittest.mock import patch

from onnx import TensorProto, helper

import armnn
from tests.support.models import new_backend

NAME = "</script><img src=x onerror=alert(1)>\"'{{7*7}}[bold]\x1b[2J\n\u202e"
SPELLED_OUT = r"""</script><img src=x onerror=alert(1)>"'{{7*7}}[bold]\x1b[2J\n\u202e"""


def hostile_model(layers):
    """Return a chain of Neg and Abs, with the name in each layer, tensor and dimension."""
    nodes = [
        helper.make_node(
            ("Neg", "Abs")[i % 2], [f"{NAME}{i}"], [f"{NAME}{i + 1}"], name=f"{NAME}/{i}"
        )
        for i in range(layers)
    ]
    first, last = (
        helper.make_tensor_value_info(f"{NAME}{i}", TensorProto.FLOAT, [NAME]) for i in (0, layers)
    )
    graph = helper.make_graph(nodes, NAME, [first], [last])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


@contextmanager
def hostile_backend():
    """Register a backend that runs Neg, and declines Abs with the name and a lone surrogate."""
    backend = new_backend()
    backend.id += "<img/src=x>\x1b[31m\udc80"
    armnn.operation("Neg", target=backend.id)(lambda x: -x)
    armnn.operation("Abs", target=backend.id, supports=lambda layer: NAME + "\ud800")(lambda x: x)
    # pytest-xdist dies of a captured log that holds a surrogate.
    uncaptured = patch.object(logging.getLogger("armnn"), "propagate", False)
    with uncaptured, armnn.backend_registry().registered(backend.id, backend):
        yield backend.id
