"""`load_model`: from what the user has to a model that is ready to be optimized."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from types import MappingProxyType
from typing import TypeAlias

import onnx

from armnn.compile.formats import files
from armnn.compile.formats.blame import blaming
from armnn.compile.formats.build import build_graph
from armnn.compile.formats.convert import convert_to_baseline
from armnn.compile.formats.limits import check_limits
from armnn.compile.formats.repair import repair
from armnn.compile.formats.skeleton import split_weights
from armnn.compile.formats.types import forget_doubtful_shapes, infer_types
from armnn.compile.formats.values import read_value
from armnn.errors import InvalidArgumentError
from armnn.ir.graph import Array, Graph, ModelDescription, TensorInfo
from armnn.ir.graph.description import Origin
from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.graph.tensor import open_dimensions
from armnn.ir.plan import Plan
from armnn.ir.plan.file import is_saved_network, read_plan
from armnn.ir.plan.values import digest_array
from armnn.ir.protobuf.export import export_model
from armnn.plugins.digests import digest
from armnn.plugins.signals import passing_signal_errors


class Model:
    """A checked model with its weights in memory. It never changes, and can be pickled."""

    def __init__(self, file: files.ModelFile, path: Path | None, label: str) -> None:
        check_limits(file.proto)
        origin = files.find_origin(path, file.proto) if path else Origin()
        skeleton, self._weights = split_weights(file.proto, path, file.weights)
        self._label = label
        self._description = _describe(file, skeleton, self._weights)._replace(origin=origin)
        self._format, self._sources = file.format, dict(file.sources)
        repair(skeleton)
        forget_doubtful_shapes(skeleton)
        self._skeleton = convert_to_baseline(skeleton)

    @property
    def format(self) -> str | None:
        """The id of the parser that read the model, or `None` for an ONNX model."""
        return self._format

    @property
    def inputs(self) -> Mapping[str, TensorInfo]:
        """What a run needs, as the file declares it. Weights are not among them."""
        return MappingProxyType(self._description.inputs)

    @property
    def outputs(self) -> Mapping[str, TensorInfo]:
        """What a run gives, as the file declares it."""
        return MappingProxyType(self._description.outputs)


ModelSource: TypeAlias = str | os.PathLike[str] | bytes | onnx.ModelProto | Model


@passing_signal_errors()
def load_model(source: ModelSource) -> Model:
    """Read and check a model, given as a path, as bytes or as a `ModelProto`.

    A file is ONNX, or in the format of an installed parser. For a saved network, the result is the
    model inside.
    """
    if isinstance(source, Model):
        return source
    if is_saved_network(source):
        return model_of(read_plan(source))  # type: ignore[arg-type]
    if isinstance(source, str | os.PathLike):
        label = repr(os.fspath(source))
        with blaming(label):
            return Model(files.read_file(Path(source)), Path(source), label)
    label = "The model"
    with blaming(label):
        if isinstance(source, onnx.ModelProto):
            return Model(files.ModelFile(source, {}), None, label)
        if isinstance(source, bytes | bytearray | memoryview):
            return Model(files.parse(bytes(source)), None, label)
    raise InvalidArgumentError(
        f"A model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}"
    )


def model_of(plan: Plan, label: str = "The model") -> Model:
    """Return the model that a plan was made of, as far as the plan's outputs need it."""
    graph = plan.graph
    with blaming(label):
        proto = export_model(graph, graph.nodes, graph.inputs, graph.outputs, "inputs")
        weights = {v.name: graph.constants[v.name] for v in proto.graph.input[len(graph.inputs) :]}
        sources = {node.name: node.source for node in with_inner_nodes(graph.nodes) if node.source}
        format = next((source.format for source in sources.values()), None)
        model = Model(files.ModelFile(proto, weights, format, sources), None, label)
    model._description = plan.description
    return model


def description_of(model: Model) -> ModelDescription:
    return model._description


def digest_model(model: Model) -> str:
    """Return a digest of the model's content, which does not depend on where it was read from."""
    weights = {name: digest_array(weight) for name, weight in model._weights.items()}
    source_files = {id(source.file): source.file for source in model._sources.values()}
    weights |= {
        f"source {place}": digest_array(file) for place, file in enumerate(source_files.values())
    }
    described = repr((model._description._replace(origin=Origin()), weights))
    return digest(model._skeleton.SerializeToString(deterministic=True) + described.encode())


def graph_of(model: Model, dims: Mapping[str, int]) -> Graph:
    """Return the model's graph, with these symbolic dimensions fixed."""
    symbols = {name for each in model.inputs.values() for name in open_dimensions(each).values()}
    for name, size in dims.items():
        if name not in symbols:
            raise InvalidArgumentError(
                f"dims names {name!r}, and the inputs' symbolic dimensions are: "
                f"{', '.join(sorted(symbols)) or 'none'}"
            )
        if not isinstance(size, Integral) or not 0 <= int(size) < 2**63:
            raise InvalidArgumentError(f"dims[{name!r}] is a size of 0 or more, not {size!r}")
    weights: dict[str, Array] = model._weights
    for weight in weights.values():
        weight.flags.writeable = False  # pickle does not keep this
    with blaming(model._label):
        inferred = infer_types(model._skeleton, {name: int(size) for name, size in dims.items()})
        graph = build_graph(inferred, weights)
    for node in with_inner_nodes(graph.nodes) if model._sources else ():
        node.source = model._sources.get(node.name)
    return graph


def _describe(
    file: files.ModelFile, skeleton: onnx.ModelProto, weights: Mapping[str, Array]
) -> ModelDescription:
    model = file.proto
    inputs = _by_name(value for value in skeleton.graph.input if value.name not in weights)
    outputs = _by_name(iter(skeleton.graph.output))
    for name, (scale, zero_point) in file.quantization.items():
        for side in (side for side in (inputs, outputs) if name in side):
            side[name] = replace(side[name], scale=scale, zero_point=zero_point)
    return ModelDescription(
        inputs=inputs,
        outputs=outputs,
        overridable=_by_name(value for value in model.graph.input if value.name not in inputs),
        metadata={_text(entry.key): _text(entry.value) for entry in model.metadata_props},
        producer_name=_text(model.producer_name),
        domain=_text(model.domain),
        version=model.model_version if model.HasField("model_version") else None,
        doc_string=_text(model.doc_string),
        graph_name=_text(model.graph.name),
        graph_doc_string=_text(model.graph.doc_string),
        listed_outputs=[_text(value.name) for value in skeleton.graph.output],
    )


def _text(field: str | bytes) -> str:
    """protobuf gives bytes for what is not UTF-8, which is no reason to refuse a model."""
    return field if isinstance(field, str) else field.decode(errors="replace")


def _by_name(values: Iterator[onnx.ValueInfoProto]) -> dict[str, TensorInfo]:
    return {value.name: read_value(value) for value in values}
