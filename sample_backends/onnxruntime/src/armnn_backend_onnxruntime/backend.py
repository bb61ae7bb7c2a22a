"""The backend, which ties the parts together."""

from functools import cached_property
from types import MappingProxyType

import armnn

from .compiler import compile_subgraph
from .engine import Engine
from .settings import DEFAULT_OPTIONS, read_settings
from .support import OnnxRuntimeLayerSupport


class OnnxRuntimeBackend(armnn.Backend):
    id = "OnnxRuntime"
    default_options = MappingProxyType(DEFAULT_OPTIONS)

    def get_layer_support(self) -> armnn.LayerSupport:
        return OnnxRuntimeLayerSupport(self._engine)

    def optimize_subgraph_view(self, subgraph: armnn.SubgraphView) -> armnn.OptimizationViews:
        return compile_subgraph(subgraph, self._engine)

    @cached_property
    def _engine(self) -> Engine:
        return Engine(read_settings({**self.default_options, **self.options}))
