"""ONNX Runtime as one network sees it: with its settings, and what is known of its types."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import armnn

from .optimizers import faulty_optimizers
from .sessions import RefusedError, trial_session, working_session
from .settings import CPU, Settings
from .versions import identity_model, relabel

# ONNX Runtime does not share out work on tensors of this size, so they need no threads.
_SMALL_ELEMENTS = 1024


class Engine:
    """Tries out and compiles subgraphs. It keeps no layer, so that the weights can be freed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cpu_only = all(name == CPU for name, _ in settings.providers)
        # ONNX cannot infer a type after an operator that it does not know; ONNX Runtime often can.
        self.found_dtypes: dict[str, np.dtype[Any]] = {}
        if not self._cpu_only:
            self._check_providers_start()

    def dtype_of(self, tensor: armnn.TensorInfo) -> np.dtype[Any] | None:
        return self.found_dtypes.get(tensor.name) if tensor.dtype is None else tensor.dtype

    def try_layer(self, layer: armnn.Layer) -> None:
        """Load the layer alone and note the types that it makes, or raise `RefusedError`."""
        alone = layer.to_subgraph()
        model = self._export(alone, "inputs")
        try:
            session = trial_session(model)  # other providers are slow to start
        except RefusedError:
            if self._cpu_only:
                raise
            session = trial_session(model, self._settings.providers)
        for tensor, found in zip(alone.outputs, session.get_outputs(), strict=True):
            if tensor.dtype is None and found.type.startswith("tensor("):
                name = found.type.removeprefix("tensor(").removesuffix(")").upper()
                element_type = onnx.TensorProto.DataType.Value(name)
                self.found_dtypes[tensor.name] = helper.tensor_dtype_to_np_dtype(element_type)

    def compile(self, part: armnn.SubgraphView) -> onnxruntime.InferenceSession:
        """Return the session that runs the part, or raise `RefusedError`."""
        disabled = self._settings.disabled_optimizers | faulty_optimizers(part)
        settings = replace(self._settings, disabled_optimizers=disabled)
        if all(map(_is_small, part)):
            settings = replace(settings, threads=1)
        return working_session(self._export(part, "external"), part.constants, settings)

    def _export(
        self, part: armnn.SubgraphView, weights: Literal["inputs", "external"]
    ) -> onnx.ModelProto:
        try:
            model = part.to_onnx(weights=weights)
        except armnn.InvalidArgumentError as error:  # over 2 GiB of weights that must be inline
            raise RefusedError(str(error)) from error
        relabel(model)
        for value in model.graph.input:
            if value.name in self.found_dtypes:
                dtype = self.found_dtypes[value.name]
                value.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(dtype)
        return model

    def _check_providers_start(self) -> None:
        """ONNX Runtime goes on without a provider whose libraries are missing."""
        providers = self._settings.providers
        try:
            started = trial_session(identity_model(), providers=providers).get_providers()
        except RefusedError as error:
            raise armnn.BackendUnavailableError(f"its providers do not start: {error}") from error
        for name, _ in providers:
            if name not in started:
                raise armnn.BackendUnavailableError(
                    f"ONNX Runtime cannot start {name}. Check that provider's options, and "
                    "install the driver and the libraries that it needs"
                )


def _is_small(layer: armnn.Layer) -> bool:
    shapes = (tensor.fixed_shape for tensor in (*layer.inputs, *layer.outputs) if tensor)
    return not layer.bodies and all(
        shape is not None and math.prod(shape) <= _SMALL_ELEMENTS for shape in shapes
    )
