"""Finds the original operators behind some layers, and writes a .tflite model of just those."""

from collections.abc import Callable, Mapping

from ai_edge_litert import schema_py_generated as schema

import armnn

from .origins import Origin, Port
from .program import Feed, Fetch, Program
from .tflite.reading import Array, as_list
from .tflite.writing import Extract

_DETECTION = "TFLite_Detection_PostProcess"


def compile_part(part: armnn.SubgraphView) -> Program:
    """If the part is the whole model, the result holds the file itself."""
    sources = {layer.source.details: layer.source for layer in part if layer.source}
    origins = {details: Origin.decode(details) for details in sources}
    wiring = _Wiring(part, list(origins.values()))
    fetches = [wiring.fetch(tensor.name) for tensor in part.outputs]
    for details, origin in origins.items():
        if sources[details].operator == _DETECTION and len(origin.outputs) == 4:
            *padded, count = (port.tensor for _, port in origin.outputs)
            fetches = [
                each._replace(row_count=count) if each.port.tensor in padded else each
                for each in fetches
            ]
    feeds = list(wiring.feeds.values())
    if not wiring.operators:
        return Program(b"", feeds, fetches)

    file, subgraph = next(iter(sources.values())).file, next(iter(origins.values())).subgraph
    fetched = [each.port.tensor for each in fetches if each.copied_from is None]
    fetched += [each.row_count for each in fetches if each.row_count is not None]
    if subgraph == 0 and _is_whole_model(file, wiring, fetched):
        return Program(_as_bytes(file), feeds, fetches)

    extract = Extract(file.data, subgraph)
    extract.add_operators(sorted(wiring.operators))
    for tensor, values in wiring.constants.items():
        extract.set_values(tensor, values)
    shapes = {feed.port.tensor: feed.fixed_shape(part.inputs) for feed in feeds}
    model = extract.write(shapes, fetched)
    return Program(
        model,
        [feed._replace(port=_renumbered(feed.port, extract.index_of)) for feed in feeds],
        [_renumbered_fetch(fetch, extract.index_of) for fetch in fetches],
    )


class _Wiring:
    """Follows the part's values through its adapters, which have no counterpart in LiteRT."""

    def __init__(self, part: armnn.SubgraphView, origins: list[Origin]) -> None:
        self.operators = {index for origin in origins for index in origin.operators}
        self.feeds: dict[int, Feed] = {}  # by tensor
        self.constants: dict[int, Array | None] = {}  # those that are no constants in the file
        self._positions = {tensor.name: place for place, tensor in enumerate(part.inputs)}
        self._made = {name: port for origin in origins for name, port in origin.outputs}
        self._adapted = {o.outputs[0][0]: o.inputs[0] for o in origins if not o.operators}
        self._connect_operators(origins, part.constants)

    def fetch(self, name: str) -> Fetch:
        port = self._made[name]
        source, source_port = self._before_adapters(name, port)
        if source in self._positions:
            return Fetch(port, copied_from=Feed(self._positions[source], source_port))
        return Fetch(port)

    def _connect_operators(self, origins: list[Origin], constants: Mapping[str, Array]) -> None:
        inside = set()
        for origin in (origin for origin in origins if origin.operators):
            inside |= {port.tensor for _, port in origin.outputs}
            for name, port in (self._before_adapters(*each) for each in origin.inputs):
                if name in self._positions:
                    self.feeds.setdefault(port.tensor, Feed(self._positions[name], port))
                elif name in constants:
                    self.constants[port.tensor] = port.form.to_file(constants[name])
        for tensor in {tensor for origin in origins for tensor in origin.unread}:
            if tensor not in inside and tensor not in self.feeds:
                self.constants.setdefault(tensor, None)

    def _before_adapters(self, name: str, port: Port) -> tuple[str, Port]:
        while name in self._adapted:
            name, port = self._adapted[name]
        return name, port


def _is_whole_model(file: Array, wiring: _Wiring, fetched: list[int]) -> bool:
    main = schema.Model.GetRootAs(file.data).Subgraphs(0)
    if len(wiring.operators) < main.OperatorsLength() or wiring.constants:
        return False
    inner = set(fetched) - set(as_list(main.OutputsAsNumpy()))
    return all(main.Tensors(index).IsVariable() for index in inner)


def _as_bytes(file: Array) -> bytes:
    """LiteRT takes only `bytes`. Unless the network was saved, the array is a view of some."""
    owner: object = file.base
    return owner if isinstance(owner, bytes) and len(owner) == file.size else file.tobytes()


def _renumbered(port: Port, new_index: Callable[[int], int]) -> Port:
    return port._replace(tensor=new_index(port.tensor))


def _renumbered_fetch(fetch: Fetch, new_index: Callable[[int], int]) -> Fetch:
    if fetch.copied_from:
        return fetch
    row_count = None if fetch.row_count is None else new_index(fetch.row_count)
    return Fetch(_renumbered(fetch.port, new_index), None, row_count)
