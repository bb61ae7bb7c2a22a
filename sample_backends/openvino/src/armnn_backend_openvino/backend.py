"""The backend, which ties the parts together."""

from functools import cached_property
from types import MappingProxyType

import armnn

from .compiler import compile_subgraph
from .engine import DEFAULT_OPTIONS, Engine
from .support import OpenVinoLayerSupport


class OpenVinoBackend(armnn.Backend):
    id = "OpenVino"
    default_options = MappingProxyType(DEFAULT_OPTIONS)

    def get_layer_support(self) -> armnn.LayerSupport:
        self._engine.check_device()
        return OpenVinoLayerSupport()

    def optimize_subgraph_view(self, subgraph: armnn.SubgraphView) -> armnn.OptimizationViews:
        return compile_subgraph(subgraph, self._engine)

    @cached_property
    def _engine(self) -> Engine:
        return Engine({**self.default_options, **self.options})
