"""Reads a plan from a saved network.

The graph and the placement are parsed when they are first used. A network that consists of
compiled parts never needs them.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from armnn.ir.graph import Array, Graph, LayerSource, ModelDescription, Node, Schema, TensorInfo
from armnn.ir.graph.description import Origin
from armnn.ir.plan.constraints import Exclusion
from armnn.ir.plan.container import ContainerReader
from armnn.ir.plan.records import Placement, Plan, Request, Schedule, Step
from armnn.ir.plan.values import decode_dtype, decode_tensor, decode_value
from armnn.plugins.locks import fork_safe_lock

_T = TypeVar("_T")


def decode_plan(container: ContainerReader, origin: Origin | None = None) -> Plan:
    """Return the plan. Unknown fields are ignored, so that later releases can add some."""
    header = container.header
    decoder = _GraphDecoder(container)
    main = _Lazy(decoder.main)
    graph = Graph(
        nodes=_LazySequence(lambda: main.made().nodes),
        inputs=tuple(map(decode_tensor, header["inputs"])),
        outputs=tuple(map(decode_tensor, header["outputs"])),
        constants=_LazyMapping(lambda: main.made().constants),
        opsets=header["opsets"],
        ir_version=header["ir_version"],
    )
    # The request and the placement outlive a closed session, so they must not keep the file.
    request = {
        name: decode_value(value, lambda encoded: decoder.array(encoded).copy())
        for name, value in _known(header["request"], Request._fields).items()
    }
    placement = bytes(container.structure(header["placement"]))
    return Plan(
        description=_decode_description(header["description"], origin or Origin()),
        request=Request(**request),
        schedule=_decode_schedule(graph, header["steps"], container),
        placement=_LazySequence(partial(_decode_placement, placement)),
        targets=header["targets"],
        skipped=tuple(header["skipped"]),
        warnings=tuple(header["warnings"]),
        exclusions=_decode_exclusions(header),
        is_mapped=True,
        notes=header["notes"] if container.version > 1 else {},
        digest=container.digest,
        has_versions=header.get("has_versions", False),
    )


def _decode_exclusions(header: Mapping[str, Any]) -> tuple[Exclusion, ...]:
    rows = list(header.get("exclusions", ()))
    if "refusals" in header["request"]:  # format 1 has them there, by layer and backend
        refusals = decode_value(header["request"]["refusals"], np.asarray)
        rows += [(id, why, [name]) for name, each in refusals.items() for id, why in each.items()]
    return tuple(Exclusion(id, reason, tuple(layers)) for id, reason, layers in rows)


def _known(fields: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name in names}


def _decode_description(fields: dict[str, Any], origin: Origin) -> ModelDescription:
    tensors: dict[str, Any] = {
        name: {tensor.name: tensor for tensor in map(decode_tensor, fields[name])}
        for name in ("inputs", "outputs", "overridable")
    }
    return ModelDescription(
        **_known(fields | tensors | {"origin": origin}, ModelDescription._fields)
    )


def _decode_placement(block: bytes) -> list[Placement]:
    return [
        Placement(layer, op, backend, declined, tuple(map(tuple, within)))
        for layer, op, backend, declined, within in json.loads(block)
    ]


def _decode_schedule(graph: Graph, rows: list[Any], container: ContainerReader) -> Schedule:
    def nodes_at(positions: list[int]) -> list[Node]:
        return [graph.nodes[position] for position in positions]

    steps = []
    for row in rows:
        origins = _LazySequence(partial(nodes_at, row["origins"]))
        bodies = None
        if "bodies" in row:
            bodies = {
                name: _decode_schedule(origins[0].bodies[name], inner, container)
                for name, inner in row["bodies"].items()
            }
        steps.append(
            Step(
                backend=row["backend"],
                kind=row["kind"],
                origins=origins,
                inputs=tuple([tensor and decode_tensor(tensor) for tensor in row["inputs"]]),
                outputs=tuple([tensor and decode_tensor(tensor) for tensor in row["outputs"]]),
                label=row["label"],
                compiled=container.data(row["compiled"]) if "compiled" in row else None,
                bodies=bodies,
            )
        )
    return Schedule(graph, steps)


class _GraphDecoder:
    def __init__(self, container: ContainerReader) -> None:
        self._container = container
        self._tables = container.structure(container.header["graph"])
        self._encoded_nodes = container.structure(container.header["nodes"])
        self._opsets: dict[str, int] = container.header["opsets"]
        self._tensors: list[TensorInfo] = []
        self._schemas: dict[tuple[str, str], Schema] = {}
        self._sources: list[LayerSource] = []

    def main(self) -> Graph:
        tables = json.loads(bytes(self._tables))
        self._tensors = list(map(decode_tensor, tables["tensors"]))
        for domain, op, facts in tables["schemas"]:
            facts["attribute_names"] = frozenset(facts["attribute_names"])
            facts["optional_outputs"] = frozenset(facts["optional_outputs"])
            facts["defaults"] = self._attributes(facts["defaults"])
            self._schemas[domain, op] = Schema(**_known(facts, Schema._fields))
        files: dict[str, Array] = {}  # so that the sources share one array, as when they were saved
        for format, operator, details, file, input_error in tables.get("sources", ()):
            shared = files.setdefault(str(file), self.array(file))
            self._sources.append(LayerSource(format, operator, details, shared, input_error))
        return self._graph(tables["main"])

    def array(self, encoded: list[Any]) -> Array:
        """Return a read-only array, which for numbers is a view of the file."""
        name, shape, content = encoded
        dtype = decode_dtype(name)
        if not dtype.hasobject:
            return np.ndarray(shape, dtype, self._container.data(content))
        array = np.array(decode_value(content, self.array), object).reshape(shape)
        array.flags.writeable = False
        return array

    def _graph(self, fields: dict[str, Any]) -> Graph:
        return Graph(
            nodes=[self._node(row) for row in fields["nodes"]],
            inputs=self._tensors_at(fields["inputs"]),
            outputs=self._tensors_at(fields["outputs"]),
            constants={name: self.array(value) for name, value in fields["constants"].items()},
            opsets=self._opsets,
            ir_version=self._container.header["ir_version"],
        )

    def _node(self, row: list[Any]) -> Node:
        name, op, domain, inputs, outputs, captured, reads, bodies, attributes, span, *source = row
        return Node(
            name=name,
            op=op,
            domain=domain,
            opset=self._opsets[domain],
            inputs=self._tensors_at(inputs),
            outputs=self._tensors_at(outputs),
            captured=self._tensors_at(captured),
            reads=self._tensors_at(reads),
            bodies={name: self._graph(body) for name, body in bodies.items()},
            attributes=self._attributes(attributes),
            schema=self._schemas.get((domain, op)),
            encoded=bytes(self._encoded_nodes[slice(*span)]),
            source=self._sources[source[0]] if source else None,
        )

    def _attributes(self, encoded: dict[str, Any]) -> dict[str, Any]:
        return {name: decode_value(value, self.array) for name, value in encoded.items()}

    def _tensors_at(self, indices: list[int | None]) -> tuple[Any, ...]:
        return tuple([None if index is None else self._tensors[index] for index in indices])


class _Lazy(Generic[_T]):
    """A value that is made once, whichever threads ask: nodes are compared by identity."""

    def __init__(self, make: Callable[[], _T]) -> None:
        self._make = make
        self._values: list[_T] = []
        self._lock = fork_safe_lock()

    def made(self) -> _T:
        if not self._values:
            with self._lock:
                self._values = self._values or [self._make()]
        return self._values[0]


class _LazySequence(_Lazy[Sequence[_T]], Sequence[_T]):
    def __getitem__(self, index: Any) -> Any:
        return self.made()[index]

    def __iter__(self) -> Iterator[_T]:
        return iter(self.made())

    def __len__(self) -> int:
        return len(self.made())


class _LazyMapping(_Lazy[Mapping[str, _T]], Mapping[str, _T]):
    def __getitem__(self, key: str) -> _T:
        return self.made()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.made())

    def __len__(self) -> int:
        return len(self.made())
