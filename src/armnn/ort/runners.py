"""What runs an `InferenceSession`'s model: our backends, or for want of them the engine alone."""

import os
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from armnn.backend import Cancellation
from armnn.ir.graph import TensorInfo
from armnn.ort.engine import real_package
from armnn.ort.exceptions import new_exception
from armnn.ort.keywords import Providers, is_engine_provider
from armnn.ort.metadata import ModelMetadata, NodeArg, element_name
from armnn.ort.options import SessionOptions
from armnn.ort.values import OrtValue, unwrap
from armnn.session import Session
from armnn.session.front import description_of, inferred_outputs_of


class _LenientSession(Session):
    _checks_symbols = False


class _Changes(NamedTuple):
    """The inputs for which a run needs another model than the file declares."""

    fed: frozenset[str] = frozenset()  # initializers
    unshaped: frozenset[str] = frozenset()  # scalars, for which the engine takes any shape


class BackendRunner:
    """Runs the model in a `Session`, and in another for each set of changes that a run needs."""

    def __init__(self, source: Path | bytes, options: SessionOptions, keywords: dict[str, Any]):
        self._source, self._options, self._keywords = source, options, keywords
        self.session = self._open(_Changes())
        self._sessions = {_Changes(): self.session}
        self._opening = threading.Lock()

        description = description_of(self.session)
        self.inputs = list(map(NodeArg._of, self.session.inputs.values()))
        inferred = {tensor.name: tensor for tensor in inferred_outputs_of(self.session)}
        self._output_names = description.output_names
        self.outputs = [
            NodeArg._of_output(description.outputs[name], inferred[name])
            for name in self._output_names
        ]
        self.overridable = list(map(NodeArg._of, description.overridable.values()))
        self.metadata = ModelMetadata._of(description)

        self._tensors = {**self.session.inputs, **description.overridable}
        self._usual: list[tuple[str, Any, bool]] = [
            (t.name, t.dtype, t.shape == ()) for t in self.session.inputs.values()
        ]

    def run(
        self, names: Sequence[str] | None, feed: Any, cancellation: Cancellation | None
    ) -> list[Any]:
        session = self.session
        if not self._is_usual(feed):
            session, feed = self._read_unusual(feed)
        results = session.run(feed, cancellation=cancellation)
        if not names:
            if len(results) == len(self._output_names):
                return [*results.values()]
            names = self._output_names
        try:
            return list(map(results.__getitem__, names))
        except KeyError as error:
            raise new_exception("InvalidArgument", f"Invalid output name: {error}") from None

    def _is_usual(self, feed: Any) -> bool:
        if type(feed) is not dict or len(feed) != len(self._usual):
            return False
        for name, dtype, is_scalar in self._usual:
            value = feed.get(name)
            if type(value) is not np.ndarray or value.dtype is not dtype:
                return False
            if dtype.hasobject or (is_scalar and value.ndim):
                return False
        return True

    def _read_unusual(self, feed: Mapping[str, Any]) -> tuple[Session, dict[str, Any]]:
        inputs = self.session.inputs
        check_required_inputs(self.inputs, feed)
        values: dict[str, Any] = dict.fromkeys(
            name for name, t in inputs.items() if t.kind == "optional"
        )
        for name, value in feed.items():
            if name not in self._tensors:
                raise new_exception("InvalidArgument", f"Invalid input name: {name}")
            values[name] = _as_the_engine_reads(unwrap(value), self._tensors[name])
        changes = _Changes(
            fed=frozenset(values.keys() - inputs.keys()),
            unshaped=frozenset(
                name
                for name, value in values.items()
                if self._tensors[name].shape == () and np.ndim(value)
            ),
        )
        with self._opening:
            if changes not in self._sessions:
                self._sessions[changes] = self._open(changes)
        return self._sessions[changes], values

    def _open(self, changes: _Changes) -> Session:
        if not any(changes) and not self._options._changes_the_model():
            return _LenientSession(self._source, **self._keywords)
        from armnn.ort.editing import edited_model

        model = edited_model(self._source, self._options, *changes)
        return _LenientSession(model, **self._keywords)


def check_required_inputs(inputs: Sequence[NodeArg], feed: Mapping[str, Any]) -> None:
    required = (argument.name for argument in inputs if not argument.type.startswith("optional"))
    if missing := [name for name in required if name not in feed]:
        raise ValueError(f"Required inputs ({missing}) are missing from input feed ({list(feed)}).")


def _as_the_engine_reads(value: Any, tensor: TensorInfo) -> Any:
    """Unlike a `Session`, it converts any list and any object, and no array of numbers."""
    expected = tensor.dtype
    if expected is None:
        return value
    if isinstance(value, list):
        value = np.array(value, expected)
    if not isinstance(value, np.ndarray):
        return value
    if expected.hasobject and value.dtype.kind in "OSUT":
        texts = value.astype(str) if value.dtype.kind == "S" else value
        return np.array(list(map(str, texts.flat)), object).reshape(value.shape)
    if value.dtype.name != expected.name:
        raise new_exception(
            "InvalidArgument",
            f"Unexpected input data type for {tensor.name!r}. Actual: "
            f"(tensor({element_name(value.dtype)})) , expected: (tensor({element_name(expected)}))",
        )
    return value


class EngineRunner:
    """Hands the whole file to the real ONNX Runtime."""

    session = None

    def __init__(self, source: Path | bytes, options: SessionOptions, providers: Providers):
        self._package = real_package()
        self._engine = self._package.InferenceSession(
            source if isinstance(source, bytes) else os.fspath(source),
            _for_the_engine(options),
            [(name, given) for name, given in providers.items() if is_engine_provider(name)],
        )
        self.inputs = self._engine.get_inputs()
        self.outputs = self._engine.get_outputs()
        self.overridable = self._engine.get_overridable_initializers()
        self.metadata = self._engine.get_modelmeta()

    def run(self, names: Sequence[str] | None, feed: Any, cancellation: Cancellation | None) -> Any:
        values = {name: self._hand_over(unwrap(value)) for name, value in feed.items()}
        if cancellation is None:
            return self._engine.run(names, values)
        options = self._package.RunOptions()
        with cancellation.calling(partial(setattr, options, "terminate", True)):
            return self._engine.run(names, values, options)

    def _hand_over(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.dtype.isbuiltin != 2:
            return value
        bits, element_type = value.view(f"u{value.itemsize}"), OrtValue(value).element_type()
        return self._package.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, element_type)


def _for_the_engine(options: SessionOptions) -> Any:
    package = real_package()
    real = package.SessionOptions()
    for name, value in options._changed_attributes().items():
        setattr(real, name, type(getattr(real, name))(value))
    for key, text in options._config.items():
        real.add_session_config_entry(key, text)
    for name, size in options._sizes_by_name.items():
        real.add_free_dimension_override_by_name(name, size)
    for denotation, size in options._sizes_by_denotation.items():
        real.add_free_dimension_override_by_denotation(denotation, size)
    for library in options._libraries:
        real.register_custom_ops_library(library)
    if options._initializers or options._external_files:
        raise new_exception(
            "NotImplemented", "armnn.ort cannot pass added initializers to the engine alone."
        )
    return real
