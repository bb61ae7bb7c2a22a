"""Keeps the ONNX values that stand for the tensors of one subgraph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..origins import FILE_FORM, Form, Port
from ..tflite.reading import Array, Model, damaged
from ..tflite.tensors import Shape, Tensor
from .builder import Builder, Provenance, Value
from .quantizing import change_sign


def to_channels_first(rank: int) -> list[int]:
    return [0, rank - 1, *range(1, rank - 1)]


def to_channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


class Computed(NamedTuple):
    """Weights that operators of the file compute from constants, such as float32 from float16."""

    values: Array
    operators: list[int]


@dataclass(eq=False)
class Conversion:
    """What all subgraphs of one model share."""

    model: Model
    folds_weights: bool  # whether quantized weights of float operators are stored as floats
    convert_operators: Callable[["Scope"], None]
    operators_left: int  # a bound on the work, since a subgraph is converted anew for each call
    weights: dict[Any, Value] = field(default_factory=dict)  # so that readers share them


class Scope:
    """One subgraph while it is converted.

    A tensor is made in one form. Readers that want another get it from an adapter, which they
    share. So a chain of convolutions stays channels-first from its start to its end.
    """

    def __init__(
        self, conversion: Conversion, index: int, build: Builder, is_inlined: bool = False
    ) -> None:
        """With `is_inlined`, the nodes belong to the operator that calls this subgraph."""
        self.conversion = conversion
        self.index = index
        self.subgraph = conversion.model.subgraphs[index]
        self.build = build
        self.is_inlined = is_inlined
        self.computed: dict[int, Computed] = {}
        self._tensors: dict[int, Tensor] = {}
        self._forms: dict[int, dict[Form, Value]] = {}  # the first is the one that it is made in

    def tensor(self, index: int) -> Tensor:
        if index not in self._tensors:
            self._tensors[index] = Tensor(self.conversion.model, self.subgraph, index)
        return self._tensors[index]

    def has_values(self, index: int) -> bool:
        """Tell whether a tensor is a constant or has been made. Scratch memory is neither."""
        return index in self._forms or index in self.computed or self.tensor(index).is_constant

    def constant(self, index: int) -> Array | None:
        if not self.has_values(index):
            raise damaged(f"it reads {self.tensor(index)}, which is no constant and is not made")
        if index in self._forms:
            return None
        return self.computed[index].values if index in self.computed else self.tensor(index).values

    def define(self, index: int, value: Value, form: Form = FILE_FORM) -> None:
        self._forms[index] = {form: value}
        value.name = value.name or self._name(index, form)

    def home_form(self, index: int) -> Form:
        return next(iter(self._forms[index])) if index in self._forms else FILE_FORM

    def shape(self, index: int) -> Shape | None:
        """Return what is known of a tensor's shape, in the file's order."""
        if (constant := self.constant(index)) is not None:
            return tuple(constant.shape)
        form, value = next(iter(self._forms[index].items()))
        if form.channels_first:
            return tuple(value.sizes[axis] for axis in to_channels_last(value.rank))
        return value.shape

    def value(self, index: int, form: Form = FILE_FORM) -> Value:
        """Return a tensor that is no constant."""
        forms = self._forms[index]
        if form not in forms:
            old = self.home_form(index)
            build = self.build.child()
            if old.channels_first != form.channels_first and old.unsigned != form.unsigned:
                old = Form(old.channels_first if form.unsigned else form.channels_first, True)
            source = self.value(index, old)
            if old.unsigned != form.unsigned:
                new = change_sign(build, source, self.tensor(index).quantization)
            else:
                order = to_channels_first if form.channels_first else to_channels_last
                new = build("Transpose", source, perm=order(source.rank))
            new.name = self._name(index, form)
            self._add_adapter(build, {Port(index, old): source}, {Port(index, form): new})
            forms[form] = new
        return forms[form]

    def convert(self, outputs: Sequence[int]) -> list[Value]:
        """Convert all operators, once the inputs are defined, and return these tensors."""
        self.conversion.convert_operators(self)
        results = self.results(outputs)
        if not self.is_inlined:  # an adapter is left unread where a converter gave up
            self.build.drop_unneeded(
                results, lambda node: node.provenance is not None and not node.provenance.operators
            )
        return results

    def results(self, indices: Sequence[int]) -> list[Value]:
        """Return tensors in the file's form, each as a value of its own that a node makes."""
        made: list[Value] = []
        for index in indices:
            constant = self.constant(index)
            value = self.value(index) if constant is None else self.build.constant(constant)
            if value in made or not any(
                value in node.outputs for node in reversed(self.build.nodes)
            ):
                build, port = self.build.child(), Port(index, FILE_FORM)
                source, value = value, build("Identity", value)
                self._add_adapter(build, {port: source}, {port: value})
            made.append(value)
        return made

    def adopt(self, build: Builder, provenance: Provenance) -> None:
        """Add the nodes of one operator or adapter."""
        for node in build.nodes:
            node.provenance = None if self.is_inlined else provenance
        self.build.nodes += build.nodes

    def _add_adapter(
        self, build: Builder, read: dict[Port, Value], made: dict[Port, Value]
    ) -> None:
        label = f"tensor_{next(iter(made)).tensor}"
        self.adopt(build, Provenance("", label, self.index, [], read, made))

    def _name(self, index: int, form: Form) -> str:
        name = self.tensor(index).name or f"tensor_{index}"
        return name + ".channels_first" * form.channels_first + ".uint8" * form.unsigned
