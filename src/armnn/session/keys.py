"""Sums up all that decides a model's plan, for the keys of the cache and of remembered checks."""

import os
from itertools import islice
from pathlib import Path

from armnn.errors import InvalidArgumentError
from armnn.ir.graph import Graph
from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.plan import Request
from armnn.ir.plan.values import digest_array, encode_request
from armnn.plugins.digests import digest, digest_file, digest_json
from armnn.plugins.registry import CPU_REF
from armnn.plugins.registry.backends import is_built_in
from armnn.plugins.registry.fingerprint import core_fingerprint, digest_files, walk_files
from armnn.runtime import BackendPool
from armnn.runtime.option_files import plain_values_in

_MOST_FILES_OF_AN_OPTION = 10_000


class RequestKey:
    """A request, the files that its options name, and the code that is installed now."""

    def __init__(self, request: Request, pool: BackendPool, cache_folder: Path | None) -> None:
        """Raises `InvalidArgumentError` or `OSError` if a change could go unseen."""
        code = {id: pool.fingerprint(id) for id in request.backends if id in pool}
        if CPU_REF not in code or not is_built_in(pool.registry, CPU_REF):  # else that covers it
            code["armnn-core"] = core_fingerprint()
        for name in (name for name, fingerprint in code.items() if fingerprint is None):
            raise InvalidArgumentError(
                f"a change to the code of {name!r} could not be seen. It is not installed as "
                "a distribution, has kernels from elsewhere, or has changed since its import"
            )
        self._options = {id: dict(sorted(each.items())) for id, each in request.options.items()}
        self._cache_folder = cache_folder
        self._option_files = self._digest_option_files()
        arguments = encode_request(request._replace(options=self._options), digest_array)
        self.digest = digest_json([arguments, code, self._option_files])

    @property
    def is_current(self) -> bool:
        """Whether the files that the options name are still what they were."""
        return self._option_files == self._digest_option_files()

    def _digest_option_files(self) -> dict[str, str]:
        """Return a digest of each file or folder that some text or path in the options names."""
        digests = {}
        for name in (each for each in plain_values_in(self._options) if isinstance(each, str)):
            if os.path.isfile(path := os.path.expanduser(name)):  # noqa: PTH111, PTH113
                digests[name] = digest_file(path)
            elif os.path.isdir(path):  # noqa: PTH112
                files = list(islice(walk_files(path), _MOST_FILES_OF_AN_OPTION + 1))
                if len(files) > _MOST_FILES_OF_AN_OPTION:
                    raise InvalidArgumentError(
                        f"an option names the folder {name!r}, "
                        f"which has over {_MOST_FILES_OF_AN_OPTION:,} files"
                    )
                digests[name] = digest_files(
                    [f for f in files if Path(f).absolute().parent != self._cache_folder]
                )
        return digests


def digest_graph(graph: Graph) -> str:
    """Return a digest of a graph's layers, weights and interface."""
    nodes = list(with_inner_nodes(graph.nodes))
    graphs = [graph, *(body for node in nodes for body in node.bodies.values())]
    weights = {name: weight for each in graphs for name, weight in each.constants.items()}
    files = {id(node.source.file): node.source.file for node in nodes if node.source}
    described = [
        [repr(tensor) for tensor in (*graph.inputs, *graph.outputs)],
        sorted(graph.opsets.items()),
        [(name, digest_array(weight)) for name, weight in weights.items()],
        [digest_array(file) for file in files.values()],
        digest(b"".join(node.encoded for node in nodes)),
    ]
    return digest_json(described)
