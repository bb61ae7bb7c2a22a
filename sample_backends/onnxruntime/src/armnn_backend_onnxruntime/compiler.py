"""Turns a part into one of ONNX Runtime's sessions, or into bytes that load as one."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import onnx
from onnx import external_data_helper, helper, shape_inference

import armnn

from . import saved
from .errors import RefusedError
from .group_norms import center_group_norms
from .native import OrtValue
from .optimizers import faulty_optimizers
from .providers import CPU
from .saturation import without_saturation
from .sessions import Session, create_session, trial_session
from .settings import Settings
from .versions import relabel

_COPIED_AT_ONCE = 2**24
# ONNX Runtime does not share out work on tensors of this size.
_SMALL_ELEMENTS = 1024


class Compiler:
    """Tries out and compiles parts. It keeps no layer, so that the weights can be freed."""

    def __init__(self, settings: Settings, trusted: bool) -> None:
        self._settings = settings
        self._trusted = trusted
        # ONNX cannot infer a type after an operator that it does not know; ONNX Runtime often can.
        self.found_dtypes: dict[str, np.dtype[Any]] = {}

    def dtype_of(self, tensor: armnn.TensorInfo) -> np.dtype[Any] | None:
        return self.found_dtypes.get(tensor.name) if tensor.dtype is None else tensor.dtype

    def try_layer(self, layer: armnn.Layer) -> None:
        """Load the layer alone and note the types that it makes, or raise `RefusedError`."""
        alone = layer.to_subgraph()
        message = self._export(alone, "inputs").SerializeToString()
        try:  # other providers are slow to start
            session = trial_session(message, self._settings._replace(providers={CPU: {}}))
        except RefusedError:
            if self._settings.is_cpu_only:
                raise
            session = trial_session(message, self._settings)
        for tensor, found in zip(alone.outputs, session.outputs_meta, strict=True):
            if tensor.dtype is None and found.type.startswith("tensor("):
                name = found.type.removeprefix("tensor(").removesuffix(")").upper()
                element_type = onnx.TensorProto.DataType.Value(name)
                self.found_dtypes[tensor.name] = helper.tensor_dtype_to_np_dtype(element_type)

    def compile_to_session(self, part: armnn.SubgraphView) -> Session:
        model, settings = self._prepare(part)
        if not _needs_threads(part):
            settings = settings._replace(threads=1)
        return _create_session(model, part, settings)

    def compile_to_bytes(self, part: armnn.SubgraphView) -> bytearray:
        """Return the graph as optimized for this CPU, or else ONNX to optimize at each load."""
        model, settings = self._prepare(part)
        if settings.saves_optimized_graph:
            optimized = _save_optimized(model, part, settings)
            if not _has_bodies(part) or _loads(optimized, settings):
                return optimized
        pieces = _lay_out_weights(model, part)
        data = saved.pack(model.SerializeToString(), pieces, settings, _needs_threads(part))
        if settings.is_portable:  # a refusal must come now: the board may be unable to compile
            saved.load(data, self._settings._replace(threads=1))
        return data

    def _prepare(self, part: armnn.SubgraphView) -> tuple[onnx.ModelProto, Settings]:
        settings = without_saturation(self._settings)
        self._refuse_narrow_types_at_the_edge(part)
        model = self._export(part, "external")
        if not self._trusted:
            disabled = settings.disabled_optimizers | faulty_optimizers(part)
            settings = settings._replace(disabled_optimizers=disabled)
            if any(layer.bodies or layer.op == "GroupNormalization" for layer in part):
                center_group_norms(model.graph)
        _name_open_sizes(model, part)
        return model, settings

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

    def _refuse_narrow_types_at_the_edge(self, part: armnn.SubgraphView) -> None:
        """Refuse the layers that would need bfloat16, float8 or int4 to enter or leave the part."""

        def is_narrow(tensor: armnn.TensorInfo) -> bool:
            dtype = self.dtype_of(tensor)
            return dtype is not None and dtype.isbuiltin == 2  # added to NumPy by another package

        first = next(filter(is_narrow, (*part.inputs, *part.outputs)), None)
        if first is None:
            return
        users: dict[str, list[armnn.Layer]] = {}
        for layer in part:
            for tensor in _values_of(layer):
                if is_narrow(tensor) and tensor.name not in part.constants:
                    users.setdefault(tensor.name, []).append(layer)
        waiting, refused = [first], []
        while waiting:
            for layer in users.pop(waiting.pop().name, ()):
                refused.append(layer)
                waiting += _values_of(layer)
        raise armnn.UnsupportedLayerError(
            f"ONNX Runtime cannot exchange {self.dtype_of(first)} ({first.name!r}) with NumPy",
            layers=list(dict.fromkeys(refused)),
        )


def _name_open_sizes(model: onnx.ModelProto, part: armnn.SubgraphView) -> None:
    """Declare which open sizes are equal in the sums before a norm, as exporters do in a file.

    The engine fuses such a sum with its norm only if the operands' sizes have the same names.
    """
    norms = (layer for layer in part if layer.op == "LayerNormalization")
    sums = [producer for norm in norms if (producer := norm.producers[0]) and producer.op == "Add"]
    sums += [
        producer for add in sums for producer in add.producers if producer and producer.op == "Add"
    ]
    operands = {t.name for add in sums for t in add.inputs if t and t.shape and None in t.shape}
    if operands:
        inferred = shape_inference.infer_shapes(model).graph.value_info
        types = {value.name: value.type for value in inferred if value.name in operands}
        for value in model.graph.value_info:
            if value.name in types:
                value.type.CopyFrom(types[value.name])


def _create_session(
    model: onnx.ModelProto, part: armnn.SubgraphView, settings: Settings
) -> Session:
    names = [tensor.name for tensor in model.graph.initializer if tensor.external_data]
    # These are copied while the session is made, so they need not outlive this call.
    arrays = [np.ascontiguousarray(part.constants[name]) for name in names]
    weights = [OrtValue.ortvalue_from_numpy(array) for array in arrays]

    def add_weights(options: Any) -> None:
        options.add_external_initializers(names, weights)

    return create_session(model.SerializeToString(), settings, add_weights if names else None)


def _save_optimized(
    model: onnx.ModelProto, part: armnn.SubgraphView, settings: Settings
) -> bytearray:
    with TemporaryDirectory(prefix="armnn-") as folder:
        path = Path(folder, "part.onnx")
        saving = {
            **settings.session_options,
            "optimized_model_filepath": str(path),
            "session.optimized_model_external_initializers_file_name": saved.WEIGHTS_FILE,
            "session.disable_prepacking": 1,
        }
        _create_session(model, part, settings._replace(threads=1, session_options=saving))
        return saved.pack(
            _with_weights_of_bodies(path) if _has_bodies(part) else path.read_bytes(),
            _read_in_pieces(path.with_name(saved.WEIGHTS_FILE)),
            settings._replace(optimization_level=0),
            _needs_threads(part),
        )


def _loads(data: bytearray, settings: Settings) -> bool:
    """ONNX Runtime may write an optimized body that it then refuses to load."""
    try:
        saved.load(data, settings)
    except RefusedError:
        return False
    return True


def _lay_out_weights(model: onnx.ModelProto, part: armnn.SubgraphView) -> list[Any]:
    """Point the model's large weights at their places in one file, and return its pieces."""
    pieces: list[Any] = []
    offset = 0
    for tensor in model.graph.initializer:
        if tensor.external_data:
            value = np.ascontiguousarray(part.constants[tensor.name])
            place = {"location": saved.WEIGHTS_FILE, "offset": offset, "length": value.nbytes}
            del tensor.external_data[:]
            for key, text in place.items():
                tensor.external_data.add(key=key, value=str(text))
            padding = bytes(-value.nbytes % 64)
            pieces += [value.data.cast("B"), padding]
            offset += value.nbytes + len(padding)
    return pieces


def _with_weights_of_bodies(path: Path) -> bytes:
    """ONNX Runtime takes only the main graph's weights from memory."""
    model = onnx.load(path, load_external_data=False)
    graphs = [model.graph]
    for graph in graphs:
        graphs += [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    for tensor in (tensor for body in graphs[1:] for tensor in body.initializer):
        if tensor.external_data:
            external_data_helper.load_external_data_for_tensor(tensor, str(path.parent))
            tensor.data_location = onnx.TensorProto.DEFAULT
            del tensor.external_data[:]
    message: bytes = model.SerializeToString()
    return message


def _read_in_pieces(path: Path) -> Iterator[bytes]:
    if path.exists():
        with path.open("rb") as file:
            yield from iter(partial(file.read, _COPIED_AT_ONCE), b"")


def _has_bodies(part: armnn.SubgraphView) -> bool:
    return any(layer.bodies for layer in part)


def _needs_threads(part: armnn.SubgraphView) -> bool:
    shapes = (tensor.fixed_shape for layer in part for tensor in _values_of(layer))
    return any(layer.bodies or layer.domain for layer in part) or any(
        shape is None or math.prod(shape) > _SMALL_ELEMENTS for shape in shapes
    )


def _values_of(layer: armnn.Layer) -> list[armnn.TensorInfo]:
    return [tensor for tensor in (*layer.inputs, *layer.captured, *layer.outputs) if tensor]
