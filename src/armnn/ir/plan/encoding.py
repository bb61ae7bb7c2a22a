"""Writes a plan as a saved network. docs/saved-networks.md describes the format."""

from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import numpy as np

from armnn.ir.graph import Array, Graph, LayerSource, ModelDescription, Node, TensorInfo
from armnn.ir.plan.container import ALIGNMENT, ContainerWriter, to_json
from armnn.ir.plan.records import Plan, Schedule
from armnn.ir.plan.values import encode_request, encode_tensor, encode_value

# The coarsest unit in which a system maps files, so that an engine can map its part again.
_PART_ALIGNMENT = 65536
_ALIGNED_FROM_BYTES = 4 * _PART_ALIGNMENT


def encode_plan(plan: Plan, file: BinaryIO, cache_notes: Mapping[str, Any] | None = None) -> None:
    """Write the plan to a seekable file. `cache_notes` is JSON for the cache's own use."""
    container = ContainerWriter(file)
    graphs = _GraphEncoder(container)
    graph = plan.graph
    header = {
        "notes": dict(plan.notes),
        "cache": cache_notes,
        "has_versions": plan.has_versions,
        "description": _encode_description(plan.description),
        "request": encode_request(plan.request, graphs.array),
        "targets": dict(plan.targets),
        "skipped": plan.skipped,
        "exclusions": [[each.backend, each.reason, each.layers] for each in plan.exclusions],
        "warnings": plan.warnings,
        "opsets": dict(graph.opsets),
        "ir_version": graph.ir_version,
        "inputs": _encode_tensors(graph.inputs),
        "outputs": _encode_tensors(graph.outputs),
        "steps": _encode_steps(plan.schedule, container),
    }
    placement = [(p.layer, p.op, p.backend, p.declined, p.within) for p in plan.placement]
    header["graph"] = container.add_structure(to_json(graphs.whole(graph)))
    header["nodes"] = container.add_structure(b"".join(graphs.encoded_nodes) or b"\0")
    header["placement"] = container.add_structure(to_json(placement))
    container.finish(header)


def _encode_description(description: ModelDescription) -> dict[str, Any]:
    tensors = {
        name: _encode_tensors(getattr(description, name).values())
        for name in ("inputs", "outputs", "overridable")
    }
    fields = {**description._asdict(), **tensors, "metadata": dict(description.metadata)}
    del fields["origin"]
    return fields


def _encode_tensors(tensors: Iterable[TensorInfo | None]) -> list[Any]:
    return [encode_tensor(tensor) for tensor in tensors]


def _encode_steps(schedule: Schedule, container: ContainerWriter) -> list[Any]:
    positions, rows = schedule.graph.positions, []
    for step in schedule.steps:
        row: dict[str, Any] = {
            "backend": step.backend,
            "kind": step.kind,
            "origins": [positions[node] for node in step.origins],
            "inputs": _encode_tensors(step.inputs),
            "outputs": _encode_tensors(step.outputs),
            "label": step.label,
        }
        if step.compiled is not None:
            alignment = (
                _PART_ALIGNMENT if step.compiled.nbytes >= _ALIGNED_FROM_BYTES else ALIGNMENT
            )
            row["compiled"] = container.add_data(step.compiled, alignment)
        if step.bodies is not None:
            row["bodies"] = {n: _encode_steps(body, container) for n, body in step.bodies.items()}
        rows.append(row)
    return rows


class _GraphEncoder:
    """Turns a graph into tables, in which what is shared stands once."""

    def __init__(self, container: ContainerWriter) -> None:
        self._container = container
        self._tensors: dict[int, tuple[int, TensorInfo]] = {}  # by identity
        self._schemas: dict[tuple[str, str], Any] = {}
        self._arrays: dict[int, tuple[Any, Array]] = {}  # by identity, which the array keeps taken
        self._sources: dict[LayerSource, tuple[int, list[Any]]] = {}
        self._encoded_size = 0
        self.encoded_nodes: list[bytes] = []

    def whole(self, graph: Graph) -> dict[str, Any]:
        main = self._graph(graph)
        return {
            "main": main,
            "tensors": _encode_tensors(tensor for _, tensor in self._tensors.values()),
            "schemas": [[*operator, schema] for operator, schema in self._schemas.items()],
            "sources": [row for _, row in self._sources.values()],
        }

    def array(self, array: Array) -> Any:
        if id(array) not in self._arrays:
            flat = np.ascontiguousarray(array).reshape(-1)
            content: Any
            if array.dtype.hasobject:
                content = encode_value(tuple(flat), self.array)
            else:
                content = self._container.add_data(flat.view(np.uint8))
            self._arrays[id(array)] = [str(array.dtype), array.shape, content], array
        return self._arrays[id(array)][0]

    def _graph(self, graph: Graph) -> dict[str, Any]:
        return {
            "nodes": [self._node(node) for node in graph.nodes],
            "inputs": self._indices(graph.inputs),
            "outputs": self._indices(graph.outputs),
            "constants": {name: self.array(value) for name, value in graph.constants.items()},
        }

    def _node(self, node: Node) -> list[Any]:
        if (schema := node.schema) and (node.domain, node.op) not in self._schemas:
            self._schemas[node.domain, node.op] = schema._replace(
                attribute_names=sorted(schema.attribute_names),  # type: ignore[arg-type]
                defaults=self._attributes(schema.defaults),
                optional_outputs=sorted(schema.optional_outputs),  # type: ignore[arg-type]
            )._asdict()
        span = self._encoded_size, self._encoded_size + len(node.encoded)
        self._encoded_size = span[1]
        self.encoded_nodes.append(node.encoded)
        return [
            node.name,
            node.op,
            node.domain,
            *map(self._indices, (node.inputs, node.outputs, node.captured, node.reads)),
            {name: self._graph(body) for name, body in node.bodies.items()},
            self._attributes(node.attributes),
            span,
            *([self._source(node.source)] if node.source else []),
        ]

    def _source(self, source: LayerSource) -> int:
        if source not in self._sources:
            fields = source.format, source.operator, source.details
            self._sources[source] = (
                len(self._sources),
                [*fields, self.array(source.file), source.input_error],
            )
        return self._sources[source][0]

    def _attributes(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        return {name: encode_value(value, self.array) for name, value in attributes.items()}

    def _indices(self, tensors: Iterable[TensorInfo | None]) -> list[int | None]:
        known = self._tensors
        return [known.setdefault(id(t), (len(known), t))[0] if t else None for t in tensors]
