"""Runs a model's first subgraph on our backends, and keeps its variables from run to run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import armnn
import armnn.dropin

from ..tflite.editing import expose_inner_tensors, open_sizes
from ..tflite.names import Names, name_interface
from ..tflite.reading import Array, Model, read_model, text
from ..tflite.tensors import Tensor
from ..tflite.variables import expose_variables, initial_value
from ..tflite.writing import write_model


class Graph:
    def __init__(
        self,
        router: armnn.dropin.Router,
        content: bytes,
        options: Mapping[str, Any],
        session: armnn.Session | None = None,
    ) -> None:
        """Without a `session`, the router's own one runs it, which may be a winner of tuning."""
        self._router, self._content, self._options = router, content, options
        self._session = session
        model = read_model(content)
        main = model.subgraphs[0]
        self.inputs: list[int] = list(main.inputs)
        self.outputs: list[int] = list(main.outputs)
        self.computed = {index for operator in main.operators for index in operator.outputs}
        self._tensors = [Tensor(model, main, index) for index in self.inputs]
        self._shapes = [tensor.declared_shape for tensor in self._tensors]
        interface = expose_variables(model)
        self._names = [name for name, _ in name_interface(interface, Names())[0]]
        self.input_names = [name for name, _ in interface.inputs]
        self.output_names = [name for name, _ in interface.outputs]
        self._initial = [initial_value(model, each) for each in interface.variables]
        self.variables = [each.before for each in interface.variables]
        self.state = [value.copy() for value in self._initial]
        self._are_tensors = [main.tensors[index].isVariable for index in self.variables]
        self._last_feeds: dict[str, Array] = {}
        self._inner_values: dict[int, Array] | None = None
        self._inner_session: tuple[armnn.Session, list[int]] | None = None
        self._litert_session: armnn.Session | None = None

    def reset_variables(self) -> None:
        """As in LiteRT, this resets the state of LSTMs and the like, but no resource variable."""
        each = zip(self._are_tensors, self._initial, self.state, strict=True)
        self.state = [initial.copy() if is_tensor else now for is_tensor, initial, now in each]

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """The caller must not change the inputs afterwards."""
        for tensor, value in zip(self._tensors, inputs, strict=True):
            check_type(value, tensor.dtype, tensor.index, tensor.name)
        feeds = dict(zip(self._names, [*map(_as_text, inputs), *self.state], strict=True))
        if not all(map(_fits, inputs, self._shapes)):
            self._allow_shapes(inputs)
        session = self._session or self._router.session_for(feeds)
        results = _run(session or self._on_litert(), feeds)
        if self._router.is_watched:
            self._router.count(session, None if self._session else feeds)
        self._last_feeds, self._inner_values = feeds, None
        self.state = results[len(self.outputs) :]
        return results[: len(self.outputs)]

    def inner_values(self) -> Mapping[int, Array]:
        """Return each computed tensor of the last run. That run is repeated to get them."""
        if self._inner_values is None and self._last_feeds:
            if self._inner_session is None:
                model = read_model(self._content)
                tensors = expose_inner_tensors(model)
                self._inner_session = self._open(model), tensors
            session, tensors = self._inner_session
            self._inner_values = dict(zip(tensors, _run(session, self._last_feeds), strict=False))
        return self._inner_values or {}

    def _allow_shapes(self, inputs: Sequence[Array]) -> None:
        """LiteRT lets a program resize an input whose sizes the file fixes."""
        model = read_model(self._content)
        open_sizes(model, {i: value.shape for i, value in zip(self.inputs, inputs, strict=True)})
        main = model.subgraphs[0]
        self._session, self._inner_session = self._open(model), None
        self._shapes = [Tensor(model, main, index).declared_shape for index in self.inputs]
        self._content = write_model(model)

    def _open(self, model: Model) -> armnn.Session:
        content = write_model(model)
        try:
            return self._router.open_untuned(lambda: content) or self._open_on_litert(content)
        except armnn.ArmNNError as error:
            raise RuntimeError(str(error)) from error

    def _on_litert(self) -> armnn.Session:
        self._litert_session = self._litert_session or self._open_on_litert(self._content)
        return self._litert_session

    def _open_on_litert(self, content: bytes) -> armnn.Session:
        """Where the router leaves a run to LiteRT, a session keeps the variables in one place."""
        options = {"LiteRt": self._options}
        return armnn.Session(content, ["LiteRt", "CpuRef"], options=options, verify=False)


def check_type(value: Array, dtype: np.dtype[Any], index: int, name: str) -> None:
    if value.dtype != dtype and not (dtype.kind in "OS" and value.dtype.kind in "OSU"):
        raise ValueError(
            f"Cannot set tensor: Got value of type {value.dtype.name.upper()} but expected type "
            f"{dtype.name.upper()} for input {index}, name: {name}"
        )


def _run(session: armnn.Session, feeds: Mapping[str, Array]) -> list[Array]:
    try:
        return [_as_bytes(value) for value in session.run(feeds).values()]
    except armnn.ArmNNError as error:  # programs catch what LiteRT raises
        raise RuntimeError(str(error)) from error


def _fits(value: Array, shape: Sequence[int | None]) -> bool:
    pairs = zip(value.shape, shape, strict=False)
    return value.ndim == len(shape) and all(size in (None, actual) for actual, size in pairs)


def _as_text(value: Array) -> Array:
    return _each(text, value) if value.dtype.kind in "OSU" else value


def _as_bytes(value: Array) -> Array:
    return _each(str.encode, value) if value.dtype.hasobject else value


def _each(function: Callable[[Any], Any], value: Array) -> Array:
    return np.array(list(map(function, value.flat)), object).reshape(value.shape)
