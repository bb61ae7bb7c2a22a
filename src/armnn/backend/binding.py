"""Matches a kernel's signature against a layer, so that nothing is silently ignored."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from armnn.backend.workloads import Workload
from armnn.errors import InvalidArgumentError
from armnn.ir.graph import Layer, Schema, TensorInfo
from armnn.ir.graph.views import node_of

# Patterns are kept among the kernels, under a name that no operator has. So the loader delays
# their registration, like that of kernels, until it accepts their backend.
PATTERN_ENTRY = "<pattern>"

_SUPPLIED = frozenset({"backend", "layer", "allocate"})


class Constraints(NamedTuple):
    """The arguments of `@operation` that limit a kernel."""

    dtypes: tuple[str, ...] | None = None
    opsets: range | None = None
    domain: str = ""
    supports: Callable[[Layer], str | None] | None = None
    optional_outputs: bool = False
    infer: Callable[[Layer], Any] | None = None


def read_dtypes(dtypes: Iterable[DTypeLike] | None) -> tuple[str, ...] | None:
    if dtypes is None:
        return None
    # Text stays as it is: NumPy knows "bfloat16" only once ml_dtypes has been imported.
    listed = [dtypes] if isinstance(dtypes, str) else dtypes
    return tuple(dtype if isinstance(dtype, str) else np.dtype(dtype).name for dtype in listed)


def read_opsets(opsets: object) -> range | None:
    if opsets is not None and not isinstance(opsets, range):
        raise InvalidArgumentError(f"opsets is a range, such as range(13, 22), not {opsets!r}")
    return opsets


class Parameters(NamedTuple):
    """A kernel's signature."""

    positional: tuple[str, ...]
    nameable: frozenset[str]
    keyword_only: frozenset[str]
    required: frozenset[str]
    any_inputs: bool
    any_attributes: bool

    def input_names(self, layer: Layer, schema: Schema | None) -> tuple[str, ...]:
        """Return the positional parameters up to the first that is named after an attribute."""
        attributes = schema.attribute_names if schema else layer.attributes
        for index, name in enumerate(self.positional):
            if name in attributes and name in self.nameable:
                return self.positional[:index]
        return self.positional


def read_parameters(kernel: Workload) -> Parameters:
    read = _read_parameters if inspect.isfunction(kernel) else _read_parameters.__wrapped__
    return read(kernel)  # other callables need not be hashable


@lru_cache(maxsize=1024)
def _read_parameters(kernel: Workload) -> Parameters:
    if isinstance(kernel, np.ufunc):
        # A ufunc's further parameters, such as `out`, are not inputs.
        names = tuple(f"x{index}" for index in range(kernel.nin))
        return Parameters(names, frozenset(), frozenset(), frozenset(names), False, False)
    try:
        parameters = inspect.signature(kernel).parameters.values()
    except ValueError:  # a function written in C may have no signature: it gets only the inputs
        return Parameters((), frozenset(), frozenset(), frozenset(), True, False)
    kind = inspect.Parameter

    def named(*kinds: object) -> list[str]:
        return [parameter.name for parameter in parameters if parameter.kind in kinds]

    ordinary = named(kind.POSITIONAL_ONLY, kind.POSITIONAL_OR_KEYWORD, kind.KEYWORD_ONLY)
    return Parameters(
        positional=tuple(named(kind.POSITIONAL_ONLY, kind.POSITIONAL_OR_KEYWORD)),
        nameable=frozenset(named(kind.POSITIONAL_OR_KEYWORD, kind.KEYWORD_ONLY)),
        keyword_only=frozenset(named(kind.KEYWORD_ONLY)),
        required=frozenset(
            p.name for p in parameters if p.name in ordinary and p.default is kind.empty
        ),
        any_inputs=bool(named(kind.VAR_POSITIONAL)),
        any_attributes=bool(named(kind.VAR_KEYWORD)),
    )


def find_refusal(parameters: Parameters, constraints: Constraints, layer: Layer) -> str | None:
    """Return why the kernel cannot run the layer, or `None` if it can."""
    if layer.domain != constraints.domain:
        return f"its kernel is for {layer.op} of domain {constraints.domain or 'ai.onnx'!r}"
    schema = node_of(layer).schema
    refusal = (
        find_opset_refusal(constraints, layer)
        or find_type_refusal(constraints, layer.inputs, layer.outputs)
        or _signature_refusal(parameters, layer, schema)
    )
    if refusal:
        return refusal
    if schema and not constraints.optional_outputs:
        for index in sorted(schema.optional_outputs):
            if index < len(layer.outputs) and layer.outputs[index]:
                return f"its kernel does not make the optional output {index}"
    return read_supports(constraints.supports(layer)) if constraints.supports else None


def read_supports(reason: object) -> str | None:
    """Return the refusal in what a `supports=` function returned."""
    if reason is None or (isinstance(reason, str) and reason):
        return reason
    return f"its supports= function returned {reason!r}; it must return None or a reason"


def find_opset_refusal(constraints: Constraints, layer: Layer) -> str | None:
    opsets = constraints.opsets
    if opsets is None:
        schema = node_of(layer).schema
        changed_in = schema.changed_in if schema else None
        if changed_in is not None:
            return (
                f"{layer.op} changed its meaning in opset {changed_in}, and its kernel does not "
                f"declare opset {layer.opset} with opsets="
            )
    elif layer.opset not in opsets:
        return f"its kernel is for opsets {opsets.start} to {opsets.stop - 1}, not {layer.opset}"
    return None


def find_type_refusal(
    constraints: Constraints,
    inputs: Sequence[TensorInfo | None],
    outputs: Sequence[TensorInfo | None],
) -> str | None:
    for tensor in (*inputs, *outputs):
        if tensor and tensor.kind != "tensor":
            return f"its kernel takes tensors, not a value of kind {tensor.kind}"
    if constraints.dtypes is None or not inputs or inputs[0] is None:
        return None
    dtype = inputs[0].dtype
    if dtype is not None and dtype in map(np.dtype, constraints.dtypes):
        return None
    found = "a type that the model does not declare" if dtype is None else dtype
    return f"its kernel takes {', '.join(constraints.dtypes)}, not {found}"


def _signature_refusal(parameters: Parameters, layer: Layer, schema: Schema | None) -> str | None:
    input_names = parameters.input_names(layer, schema)
    if not parameters.any_inputs:
        for index, tensor in enumerate((*layer.inputs, *layer.captured)):
            if tensor and index >= len(input_names):
                return f"its kernel does not take input {index}"
    if not parameters.any_attributes:
        defaults = schema.defaults if schema else {}
        for name, value in layer.attributes.items():
            at_default = name in defaults and np.array_equal(value, defaults[name])
            if name not in parameters.nameable and not at_default:
                return f"its kernel does not take the attribute {name!r}"
    supplied = _SUPPLIED & parameters.keyword_only
    missing = parameters.required.difference(input_names, layer.attributes, supplied)
    if missing:
        return f"its kernel needs the attribute {min(missing)!r}, which the layer does not have"
    return None


def bind_kernel(
    kernel: Workload, constraints: Constraints, layer: Layer, backend: object
) -> Workload:
    """Return the kernel with everything filled in but the layer's inputs."""
    parameters = read_parameters(kernel)
    keywords = {
        name: value
        for name, value in {"backend": backend, "layer": layer}.items()
        if name in parameters.keyword_only
    }
    keywords |= {
        name: value
        for name, value in layer.attributes.items()
        if parameters.any_attributes or name in parameters.nameable
    }

    input_names = parameters.input_names(layer, node_of(layer).schema)
    given = len(layer.inputs) + len(layer.captured)
    wanted = max(
        sum(name in parameters.required for name in input_names),
        given if parameters.any_inputs else min(given, len(input_names)),
    )
    if wanted == given and not constraints.optional_outputs:
        return partial(kernel, **keywords) if keywords else kernel

    padding = (None,) * (wanted - given)
    kept_outputs = len(layer.outputs) if constraints.optional_outputs else None

    def fitted(*inputs: Any, **supplied: Any) -> Any:
        outputs = kernel(*inputs[:wanted], *padding, **keywords, **supplied)
        return outputs[:kept_outputs] if isinstance(outputs, tuple) else outputs

    if "allocate" not in parameters.keyword_only:
        return fitted
    return lambda *inputs, allocate: fitted(*inputs, allocate=allocate)


def takes_keyword(workload: Workload, name: str) -> bool:
    """Tell whether a workload has this keyword-only parameter."""
    while isinstance(workload, partial):
        if name in workload.keywords:
            return False
        workload = workload.func
    if inspect.isfunction(workload) and not hasattr(workload, "__wrapped__"):
        # Faster than a signature, and keeps closures over weights out of the cache.
        code = workload.__code__
        return name in code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    return name in _read_parameters.__wrapped__(workload).keyword_only
