"""ONNX's standard backend interface, as in `onnx.backend.test.BackendTest(armnn.onnx_backend)`.

Further keywords, such as `backends=["Foo", "CpuRef"]`, go to `armnn.Session`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import BackendRep, namedtupledict

from armnn.compile.formats import ModelSource, load_model
from armnn.errors import InvalidArgumentError, ModelError, UnsupportedLayerError
from armnn.session import Session, description_of

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class _PreparedModel(BackendRep):
    def __init__(self, session: Session, output_names: Sequence[str]) -> None:
        self.session = session
        self._output_names = output_names
        self._outputs = namedtupledict("Outputs", list(output_names))

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Take a dict, a list in the model's order or one array. Outputs go by index or name."""
        outputs = self.session.run(_by_name(inputs, list(self.session.inputs)))
        return self._outputs(*(outputs[name] for name in self._output_names))


def supports_device(device: str) -> bool:
    """Only "CPU": tensors come and go in host memory, whichever backends run the layers."""
    return device.partition(":")[0] == "CPU"


def prepare(model: ModelSource, device: str = "CPU", **kwargs: Any) -> BackendRep:
    """Return the model, ready for its `run` to be called any number of times."""
    if not supports_device(device):
        raise InvalidArgumentError(
            f"The device is 'CPU', not {device!r}. Choose an accelerator with backends=[...]."
        )
    # ONNX's test runner passes a case's tolerances along.
    arguments = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
    session = Session(load_model(model), **arguments)
    return _PreparedModel(session, description_of(session).output_names)


def is_compatible(model: ModelSource, device: str = "CPU", **kwargs: Any) -> bool:
    """Tell whether the model is valid, and some backend takes each of its layers."""
    try:
        return supports_device(device) and prepare(model, device, **kwargs) is not None
    except (ModelError, UnsupportedLayerError):
        return False


def run_model(
    model: ModelSource, inputs: Any, device: str = "CPU", **kwargs: Any
) -> tuple[Any, ...]:
    """Run a model once."""
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: Sequence[tuple[Any, Sequence[int]]] | None = None,
    *,
    opset_version: int | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Run one node on tensors, as `opset_version` defines it, by default the newest.

    `outputs_info` gives each output's dtype and shape, which are otherwise inferred.
    """
    given = _by_name(inputs, [name for name in node.input if name])
    arrays = {name: np.asarray(value) for name, value in given.items()}
    names = [name for name in node.output if name]
    if outputs_info is None:
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
    else:
        outputs = [_declare(name, *info) for name, info in zip(names, outputs_info, strict=True)]
    declared = [_declare(name, array.dtype, array.shape) for name, array in arrays.items()]
    if opset_version is None:
        schemas = onnx.defs.get_all_schemas()
        opset_version = max(
            (s.since_version for s in schemas if s.domain == node.domain), default=1
        )
    model = helper.make_model(
        helper.make_graph([node], "node", declared, outputs),
        opset_imports=[helper.make_opsetid(node.domain, opset_version)],
    )
    return run_model(model, arrays, device, **kwargs)


def _declare(name: str, dtype: Any, shape: Sequence[int]) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)


def _by_name(inputs: Any, names: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise InvalidArgumentError(f"Expected the {len(names)} inputs {names}, got {len(values)}.")
    return dict(zip(names, values, strict=True))
